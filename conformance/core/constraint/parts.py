"""The parts of an ordinary constraint: each operator or subschema alone, around plain contents."""

from msgspec.structs import replace

from . import Constraint, Grammar, Json, Regex, features
from .pattern import Chars, Dot, Either, Group, Pattern, Repeat, Rule, Sequence, Text
from .schema import KEYWORDS, TYPED, Schema, children, put, subschemas
from .tree import nodes

_ORDINARY_KEYWORDS = {
    *("type", "enum", "const", "anyOf", "properties", "required", "additionalProperties"),
    *("items", "minItems", "maxItems", "minLength", "maxLength", *TYPED["number"][:4]),
}
_ORDINARY_TRAITS = {
    *("alternation", "anchors", "class", "counted", "dot", "empty", "grammar", "group", "lark"),
    *("lazy", "negated", "recursion", "repeat", "shorthand", "by-number", "operator-in-class"),
}
_A, _B = Text("a"), Text("b")
_RECURSIVE = [Either((Sequence(row), _B)) for row in ((_A, Rule(0)), (Rule(0), _A))]


def parts_of(constraint: Constraint) -> list[Constraint]:
    """None at all, if it is not ordinary."""
    if not isinstance(constraint, Json | Regex | Grammar) or "large" in features.costs(constraint):
        return []
    if isinstance(constraint, Json):
        places = [each for _, each in subschemas(constraint.schema)]
        is_ordinary = places[1:] and all(map(_is_ordinary, places))
        return [Json(_alone(each)) for each in places if is_ordinary and each is not False]
    if not (traits := features.of_constraint(constraint)) <= _ORDINARY_TRAITS:
        return []
    patterns = [_operator(each) for each in nodes(constraint) if isinstance(each, Pattern)]
    patterns += _RECURSIVE if "recursion" in traits else []
    if isinstance(constraint, Regex):
        return [replace(constraint, pattern=each) for each in dict.fromkeys(patterns)]
    return [replace(constraint, rules=(each,)) for each in dict.fromkeys(patterns)]


def _is_ordinary(schema: Schema) -> bool:
    return isinstance(schema, bool) or {*schema}.intersection(KEYWORDS) <= _ORDINARY_KEYWORDS


def _alone(schema: Schema) -> Schema:
    for path, child in children(schema):
        schema = put(schema, path, child and {"type": "null"})
    return schema


def _operator(node: Pattern) -> Pattern:
    match node:
        case Sequence() | Either():
            return replace(node, parts=(_A, _B))
        case Repeat() | Group():
            return replace(node, part=_A)
        case Text() | Chars() | Dot():
            return Sequence((_A, node))
    return _A
