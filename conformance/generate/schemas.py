"""Strategies for JSON Schemas: each keyword alone, with siblings, and without its companions."""

from collections.abc import Callable
from typing import Any

from hypothesis import strategies as st

from ..constraint import AnyJson, Constraint, Json, Schema
from ..constraint.pattern import Sequence, source
from ..constraint.schema import TYPE_OF, TYPED, types, without
from . import content
from .patterns import patterns

Keywords = dict[str, Any]
Schemas = st.SearchStrategy[Keywords]

FORMATS = (
    "date",
    "time",
    "date-time",
    "duration",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "uri",
    "uuid",
)
SCALARS = ["null", "boolean", "integer", "string"]

_keys = st.one_of(*[st.sampled_from(["a", "b", "ab"])] * 5, content.words)
_scalars = st.one_of(content.words, content.numbers, st.sampled_from([None, True, False, ""]))
_constants = st.one_of(
    _scalars,
    _scalars,
    st.lists(_scalars, max_size=2),
    st.dictionaries(_keys, _scalars, max_size=2),
)
_sizes = st.integers(0, 3)


@st.composite
def _patterns(draw: st.DrawFn) -> str:
    start, end = draw(st.sampled_from([("^", "$"), ("^", "$"), ("", ""), ("^", ""), ("", "$")]))
    return start + source(Sequence((draw(patterns(1)),))) + end


_key_patterns = st.sampled_from(["^a", "^[ab]+$", "b$", "^.$", "^x"])


def _own(**keywords: st.SearchStrategy[Any]) -> Schemas:
    return st.fixed_dictionaries(keywords)


# Small schemas that overlap, so that those which meet at one value narrow each other.
_NARROWED: list[Keywords] = [
    {},
    {"minimum": 2},
    {"maximum": 3},
    {"minimum": -2, "maximum": 7},
    {"enum": [1, 4]},
]
_integers: Schemas = st.sampled_from([{"type": "integer", **more} for more in _NARROWED])
_plain_leaves: Schemas = st.one_of(
    st.sampled_from(["integer", "boolean", "null", "string"]).map(lambda kind: {"type": kind}),
    _own(
        enum=st.lists(st.sampled_from([0, 1, "a", "b", None]), min_size=1, max_size=3, unique=True)
    ),
)
leaves: Schemas = _plain_leaves | _integers


def _values(inner: Schemas) -> dict[str, Schemas]:
    """For each keyword of one type, itself and what it is seldom seen without."""
    branches = st.lists(inner, min_size=1, max_size=2)
    properties = st.dictionaries(_keys, inner, min_size=1, max_size=3)
    patterned = st.dictionaries(_key_patterns, inner, min_size=1, max_size=2)
    rest = st.just(False) | inner
    bounds = {name: _own(**{name: content.numbers}) for name in TYPED["number"][:4]}
    return bounds | {
        "multipleOf": _own(multipleOf=st.sampled_from([2, 3, 7, 10, 0.5, 0.1, 1.5])),
        "minLength": _own(minLength=st.integers(1, 3)),
        "maxLength": _own(maxLength=_sizes),
        "pattern": _own(pattern=_patterns()),
        "format": _own(format=st.sampled_from([*FORMATS, "made-up"])),
        "items": _own(items=inner),
        "prefixItems": _own(prefixItems=branches) | _own(prefixItems=branches, items=rest),
        "minItems": _own(items=inner, minItems=st.integers(1, 3)),
        "maxItems": _own(items=inner, maxItems=_sizes),
        "uniqueItems": _own(items=st.just({"type": "boolean"}), uniqueItems=st.just(True)),
        "contains": _own(items=st.just({"type": "boolean"}), contains=_own(const=st.booleans())),
        "minContains": _own(
            items=st.just({"type": "boolean"}),
            contains=_own(const=st.booleans()),
            minContains=st.just(2),
        ),
        "maxContains": _own(
            items=st.just({"type": "boolean"}),
            contains=_own(const=st.booleans()),
            maxContains=st.just(1),
        ),
        "properties": _own(properties=properties),
        "required": properties.flatmap(
            lambda named: _own(
                properties=st.just(named),
                required=st.lists(st.sampled_from(list(named)), min_size=1, unique=True),
            )
        ),
        "additionalProperties": _own(properties=properties, additionalProperties=rest)
        | _own(additionalProperties=inner),
        "patternProperties": _own(patternProperties=patterned)
        | _own(patternProperties=patterned, additionalProperties=st.just({"type": "null"})),
        "propertyNames": _own(
            additionalProperties=st.just({"type": "null"}),
            propertyNames=st.sampled_from(
                [{"pattern": "^[ab]$"}, {"maxLength": 1}, {"enum": ["a", "b"]}]
            ),
        ),
        "minProperties": _own(properties=_two_keys, minProperties=st.integers(1, 2)),
        "maxProperties": _own(properties=_two_keys, maxProperties=st.integers(0, 1)),
        "dependentRequired": _own(properties=_two_keys, dependentRequired=st.just({"a": ["b"]})),
        "dependentSchemas": _own(
            properties=_two_keys, dependentSchemas=st.just({"a": {"required": ["b"]}})
        ),
    }


_two_keys = st.just({"a": {"type": "null"}, "b": {"type": "boolean"}})


def _typed(keyword: str, keywords: Schemas) -> Schemas:
    kinds = ["integer", "number"] if TYPE_OF[keyword] == "number" else [TYPE_OF[keyword]]
    return st.builds(lambda kind, more: {"type": kind, **more}, st.sampled_from(kinds), keywords)


def _by_keyword(inner: Schemas) -> dict[str, Schemas]:
    branches = st.lists(inner, min_size=2, max_size=3)
    general = {
        "type": _own(
            type=st.sampled_from([*SCALARS, "number"])
            | st.lists(st.sampled_from([*SCALARS, "number"]), min_size=1, max_size=3, unique=True)
        ),
        "enum": _own(enum=st.lists(_constants, min_size=1, max_size=4, unique_by=repr)),
        "const": _own(const=_constants),
        "anyOf": _own(anyOf=branches),
        "oneOf": _own(oneOf=branches | st.lists(_integers, min_size=2, max_size=2)),
        "allOf": _own(
            allOf=st.lists(_integers, min_size=1, max_size=3)
            | st.lists(inner, min_size=1, max_size=2)
        ),
        "not": _own(type=st.just(SCALARS), **{"not": inner}),
        "if": _own(
            type=st.just("integer"), **{"if": _integers, "then": _integers, "else": _integers}
        ),
        "$ref": inner.map(lambda target: {"$defs": {"x": target}, "$ref": "#/$defs/x"}),
    }
    return general | {name: _typed(name, each) for name, each in _values(inner).items()}


ALONE = _by_keyword(leaves)
PLAIN = _by_keyword(_plain_leaves)  # where nothing inside a keyword is ignored in its stead
_alone: Schemas = st.one_of(*ALONE.values())


def _merged(one: Keywords, other: Keywords) -> Keywords:
    return {**other, **one}


@st.composite
def _with_siblings(draw: st.DrawFn) -> Keywords:
    """Keywords of one type together."""
    kind = draw(st.sampled_from(list(TYPED)))
    names = [name for name in ALONE if TYPE_OF.get(name) == kind]
    schema: Keywords = {}
    for name in draw(st.lists(st.sampled_from(names), min_size=2, max_size=3, unique=True)):
        schema = _merged(schema, draw(ALONE[name]))
    return schema


@st.composite
def _ranges(draw: st.DrawFn) -> Keywords:
    low, high = sorted(draw(st.tuples(content.numbers, content.numbers)))
    names = (
        draw(st.sampled_from(["minimum", "exclusiveMinimum"])),
        draw(st.sampled_from(["maximum", "exclusiveMaximum"])),
    )
    return {"type": draw(st.sampled_from(["number", "integer"])), names[0]: low, names[1]: high}


@st.composite
def _layered_objects(draw: st.DrawFn) -> Keywords:
    """Where more than one keyword speaks about the same key."""
    key = draw(st.sampled_from(["a", "b", "ab"]))
    base = {"type": "object", "properties": {key: draw(_integers)}}
    base |= draw(st.sampled_from([{}, {"required": [key]}]))
    other = {"properties": {key: draw(_integers)}}
    layers: list[Keywords] = [
        {"patternProperties": {draw(_key_patterns): draw(_integers)}},
        {"patternProperties": {f"^{key}$": draw(_integers)}, "additionalProperties": False},
        {"allOf": [other]},
        {"allOf": [{"additionalProperties": draw(_integers)}]},
        {"anyOf": [other, {"required": [draw(_keys)]}]},
        {"required": [draw(_keys)], "additionalProperties": draw(_integers)},
    ]
    return base | draw(st.sampled_from(layers))


@st.composite
def _split(draw: st.DrawFn) -> Keywords:
    """A schema with some of its keywords moved into an applicator beside the rest."""
    schema = draw(
        _with_siblings() | _alone.filter(lambda each: len(each) > 1 and "$ref" not in each)
    )
    moved = draw(st.sampled_from([name for name in schema if name != "type"] or ["type"]))
    part = {moved: schema[moved]} | draw(st.sampled_from([{"type": types(schema)[0]}, {}]))
    wrappers: list[Keywords] = [
        {"anyOf": [part]},
        {"oneOf": [part]},
        {"allOf": [part]},
        {"not": part},
        {"if": part, "then": False},
        {"$defs": {"x": part}, "$ref": "#/$defs/x"},
    ]
    return without(schema, moved) | draw(st.sampled_from(wrappers))


@st.composite
def _without_companions(draw: st.DrawFn) -> Keywords:
    schema = draw(_alone.filter(lambda each: len(each) > 1 and "$ref" not in each))
    others = [
        {"type": [*types(schema)[:1], "null"]} if schema["type"] != SCALARS else {},
        {"enum": draw(st.lists(_constants, min_size=2, max_size=4, unique_by=repr))},
    ]
    dropped = [without(schema, name) for name in schema]
    return draw(st.sampled_from([*dropped, *(schema | other for other in others)]))


@st.composite
def _recursive(draw: st.DrawFn) -> Keywords:
    leaf, again = draw(leaves), {"$ref": draw(st.sampled_from(["#", "#/$defs/x"]))}
    bodies: list[Keywords] = [
        {"type": "object", "properties": {"a": leaf, "b": again}, "additionalProperties": False},
        {"type": "array", "items": {"anyOf": [leaf, again]}, "maxItems": 2},
        {"anyOf": [leaf, {"type": "array", "prefixItems": [again], "minItems": 1, "items": False}]},
    ]
    body = draw(st.sampled_from(bodies))
    return body if again["$ref"] == "#" else {"$defs": {"x": body}, **again}


def _nested() -> Schemas:
    inner = _alone.filter(lambda each: "$ref" not in each)
    outer = _by_keyword(inner)
    return st.one_of(
        *(
            outer[name]
            for name in ("required", "items", "prefixItems", "anyOf", "additionalProperties")
        )
    )


@st.composite
def _large(draw: st.DrawFn) -> Keywords:
    words, count = draw(content.many_words(1000)), draw(st.sampled_from([33, 130]))
    nested: Schema = draw(leaves)
    for level in range(24):
        wrapped = {
            "type": "object",
            "properties": {words[level]: nested},
            "required": [words[level]],
        }
        nested = wrapped if level % 2 else {"type": "array", "items": nested, "minItems": 1}
    assert isinstance(nested, dict)
    return draw(
        st.sampled_from(
            [
                {"enum": words},
                {"type": "string", "minLength": count - 3, "maxLength": count},
                {
                    "type": "array",
                    "items": {"type": "integer"},
                    "minItems": count - 3,
                    "maxItems": count,
                },
                {"type": "object", "properties": {word: {"type": "null"} for word in words[:40]}},
                nested,
            ]
        )
    )


_SHAPES: dict[str, Callable[[], Schemas]] = {
    "siblings": _with_siblings,
    "ranges": _ranges,
    "layered": _layered_objects,
    "split": _split,
    "no companions": _without_companions,
    "recursive": _recursive,
    "nested": _nested,
}
SHAPES = tuple(_SHAPES)


def schemas(shape: str) -> st.SearchStrategy[Constraint]:
    return st.builds(Json, _SHAPES[shape]())


def large_schemas() -> st.SearchStrategy[Constraint]:
    return st.builds(Json, _large())


def any_json() -> st.SearchStrategy[Constraint]:
    return st.sampled_from(
        [AnyJson(), Json({}), Json(True), Json({"type": "object"}), Json({"type": "array"})]
    )
