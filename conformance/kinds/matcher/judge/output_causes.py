"""Traits for violations that rest on a whole output.

Until its case is reduced, such a violation has every trait that might matter, so that a known cause
can explain it. `essence` then keeps what a maintainer would call the cause.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, get_args

from jsonschema import ValidationError

from ....core.constraint import AnyJson, Constraint, Json, Schema, features, schemas_in
from ....core.constraint.features import GROUPS, OVERRIDING, Traits
from ....core.constraint.schema import DEFINITIONS, REFERENCES, Path, subschemas
from ....core.operations import MatcherCase
from ....core.vocabulary import Generated
from ....core.vocabulary.source import Shape
from ....core.vocabulary.tokens import Tokens, is_utf8
from ....oracle.validators import schemas
from .context import CaseContext

# Situations in which a backend may skip keywords. Which keyword it skipped does not matter.
IGNORING = frozenset(
    [
        "untyped",
        "allOf-of-several",
        "required-undeclared",
        "named-ref",
        "dynamic-ref",
        *(f"beside-{n}" for n in OVERRIDING),
    ]
)
TOKENIZER_TRAITS = {"large-vocabulary", *(f"tokenizer:{each}" for each in get_args(Shape))}
# If a fault needs any of these, they are its whole cause.
DOMINANT = (
    IGNORING
    | TOKENIZER_TRAITS
    | {"ill-formed-utf8", "other-token", "two-readings", "lazy-and-empty"}
)
# These are the whole cause too, if there is no dominant trait and no ignored keyword.
_SUFFICIENT = {"digit-after-escape", "if", "past-2^53", "tag:max_chars", "tag:max_tokens"}
# Without these a keyword has nothing to act on.
_COMPANIONS = {"items", "properties", "type-list", "integer", "number"}

_APPLICATORS = (
    "not",
    "oneOf",
    "then",
    "else",
    "contains",
    "propertyNames",
    "patternProperties",
    "dependentSchemas",
)
# Where one of these holds and a sibling is broken, that is another fault than its being ignored.
BYSTANDERS = {"not", "contains", "propertyNames", "dependentSchemas"}
_OF_PATTERNS = {
    *("class", "negated", "operator-in-class", "shorthand"),
    *("alternation", "counted", "dot", "empty", "repeat"),
}

_IN_ANY_TEXT = {"non-ascii": rb"[\x80-\xff]", "control": rb"[\x00-\x1f\x7f]"}
_IN_JSON = {"escape": rb"\\"}
_UNFINISHED = re.compile(rb"(\\(u[0-9a-fA-F]{0,3})?|-?[\d.]*)\Z")


class Breach(NamedTuple):
    """One way in which an output is invalid."""

    traits: Traits
    message: str = "it does not match the constraint"
    path: Path = ()  # to the keyword that it fails

    @property
    def keyword(self) -> str | None:
        """The keyword that was not enforced: the first applicator on the path, or its end."""
        found = [each for each in self.path if each in _APPLICATORS][:1] or self.path[-1:]
        return str(found[0]) if found else None

    @property
    def gist(self) -> Traits:
        """The essential traits, for when no masks can show which keyword was ignored."""
        keyword = self.keyword
        if keyword not in _APPLICATORS and (dominant := self.traits & (DOMINANT | {"not-json"})):
            return dominant
        return frozenset([GROUPS.get(keyword, keyword)] if keyword else [])


def of_text(constraint: Constraint, text: bytes) -> Traits:
    patterns = _IN_ANY_TEXT | (_IN_JSON if _has_json(constraint) else {})
    return frozenset(name for name, pattern in patterns.items() if re.search(pattern, text))


def of_token(constraint: Constraint, before: bytes, token: bytes | None) -> Traits:
    """For a token that was wrongly masked, or the stop if it is None."""
    whole = features.of_constraint(constraint)
    if token is None:
        return whole | {"at-end"}
    begun = _UNFINISHED.search(before[-40:])
    text = (begun[0] if begun and _has_json(constraint) else b"") + token
    numeric = {"fraction": rb"\d\.", "negative": rb"-"} if _has_json(constraint) else {}
    more = [name for name, pattern in numeric.items() if re.search(pattern, text)]
    if len(token) > 1:
        more.append("long-token")
    return whole.union(of_text(constraint, text), more)


def of_readings(context: CaseContext, tokens: Tokens) -> Traits:
    """`two-readings`, if the constraint matches one of the tokens both by id and by text."""
    reference = context.reference
    steps = enumerate(tokens) if reference.terms.reads_tokens else ()
    readings = (reference.readings(context.at(tokens[:n]).must, token) for n, token in steps)
    return frozenset("two-readings" for each in readings if reference.terms.dead not in each)


def of_tokenizer(case: MatcherCase) -> Traits:
    if not isinstance(source := case.vocabulary, Generated):
        return frozenset()
    shapes = [f"tokenizer:{each}" for each in source.shapes]
    return frozenset([*shapes, "large-vocabulary"] if source.filler else shapes)


def of_vocabulary(case: MatcherCase, traits: Traits) -> Traits:
    """`other-token`, if the reducer had to keep an ordinary token that the output does not use."""
    source, used = case.vocabulary, case.ops[-1].tokens
    if not isinstance(source, Generated) or "long-token" not in traits:
        return frozenset()
    kept = (source.id_at(n) for n, token in enumerate(source.tokens) if token.kind == "ordinary")
    return frozenset("other-token" for token in kept if token not in used)


def breaches(constraint: Constraint, output: bytes) -> list[Breach]:
    """The ways in which an output that is known to be invalid breaks the constraint."""
    text = of_text(constraint, output)
    whole = features.of_constraint(constraint) | text
    if not is_utf8(output):
        return [Breach(whole | {"ill-formed-utf8"}, "it is not well-formed UTF-8")]
    if not isinstance(constraint, Json | AnyJson):
        return [Breach(whole)]
    schema = constraint.schema if isinstance(constraint, Json) else True
    try:
        errors = schemas.breaches(schema, output)
    except ValueError as error:
        return [Breach(whole | {"not-json"}, f"it is not JSON: {error}")]
    found = (_breach(schema, error) for error in errors)
    return list({each.traits: each._replace(traits=each.traits | text) for each in found}.values())


def _breach(schema: Schema, error: ValidationError) -> Breach:
    """Its traits are those of the subschemas that failed, and of all that lead to them."""
    paths = {id(each): path for path, each in subschemas(schemas.validator(schema).schema)}
    places = dict(subschemas(schema))

    def places_of(each: ValidationError) -> list[Path]:
        if each.schema is False:  # which is one object wherever it stands
            return [path for path, there in places.items() if there is False]
        return [paths[id(each.schema)]] if id(each.schema) in paths else []

    failed = [path for each in _with_causes(error) for path in places_of(each)]
    involved = _leading_to(places, failed) if failed else list(places)
    traits = frozenset(trait for path in involved for trait in features.of_subschema(places[path]))
    keyword = (error.validator,) if isinstance(error.validator, str) else ()
    path = next((where + keyword for where in places_of(error)), ())
    kept = (traits & BYSTANDERS).difference(GROUPS.get(str(each), each) for each in path)
    return Breach(traits - kept | {f"with-{name}" for name in kept}, error.message[:200], path)


def _leading_to(places: dict[Path, Schema], ends: list[Path]) -> list[Path]:
    """The subschemas around these, and those that refer to any of them."""
    referring: dict[str, list[Path]] = defaultdict(list)
    for path, each in places.items():
        for name in REFERENCES:
            if isinstance(each, dict) and name in each:
                referring[each[name] if features.is_pointer(each[name]) else ""].append(path)
    found = list(dict.fromkeys(ends))
    for path in found:
        around = [path[:n] for n in range(len(path)) if path[:n] in places]
        pointer = "/".join(["#", *map(str, path)])
        named = referring[""] if path[:1] and path[0] in DEFINITIONS else []
        found += [p for p in dict.fromkeys(around + referring[pointer] + named) if p not in found]
    return found


def _with_causes(error: ValidationError) -> Iterator[ValidationError]:
    yield error
    for cause in error.context or ():
        yield from _with_causes(cause)


def essence(traits: Traits, ignored: str | None = None) -> Traits:
    """The traits that name a reduced case's cause. `ignored` is a keyword that had no effect."""
    if dominant := traits & DOMINANT:
        return dominant
    if ignored in _APPLICATORS:
        return frozenset([GROUPS.get(ignored, ignored)])
    if not ignored and (enough := traits & _SUFFICIENT):
        return enough | traits & {"non-ascii"} if "tag:max_chars" in enough else enough
    grouped = traits - GROUPS.keys()
    if ignored or grouped & {"escape", "not-json"} or {"long-token", "structural-tag"} <= grouped:
        grouped -= _OF_PATTERNS  # any pattern would do
    if {"not-json", "pattern"} <= grouped:  # any character that JSON escapes would do
        grouped -= {*_IN_ANY_TEXT, *_IN_JSON}
    if "patternProperties" in grouped:  # any pattern, and any schema for its keys, would do
        grouped -= _OF_PATTERNS | {"constant"}
    if "long-token" in grouped:  # any two parts of a tag would do
        grouped -= {trait for trait in grouped if trait.startswith("tag:")} | {"token"}
    if ignored and ignored.startswith("tag:"):
        return grouped
    if not ignored or ignored == "type":
        return grouped - {"items"} or grouped
    return grouped - _COMPANIONS - {GROUPS.get(ignored)} | {ignored}


def _has_json(constraint: Constraint) -> bool:
    return isinstance(constraint, AnyJson) or bool(schemas_in(constraint))
