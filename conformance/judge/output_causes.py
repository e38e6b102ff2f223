"""Traits for violations that rest on a whole output.

Until its case is shrunk, such a violation has every trait that might matter, so that a known cause
can explain it. `essence` then keeps what a maintainer would call the cause.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from jsonschema import ValidationError

from ..constraint import AnyJson, Constraint, Json, Schema, schemas_in
from ..constraint.schema import Path, subschemas
from . import features
from .features import GROUPS, OVERRIDING, Traits
from .validity import schemas

# If a fault needs one of these, which keyword it was met with is beside the point.
IGNORING = frozenset(
    ["untyped", "allOf-of-several", "required-undeclared", *(f"beside-{n}" for n in OVERRIDING)]
)
SETTINGS = IGNORING | {"ill-formed-utf8", "other-token"}
_COMPANIONS = {
    "items",
    "properties",
    "type-list",
    "integer",
}  # without which a keyword has nothing to act on

_APPLICATORS = ("not", "oneOf", "then", "else", "contains", "propertyNames", "dependentSchemas")
_OF_PATTERNS = {"alternation", "class", "counted", "dot", "empty", "negated", "repeat", "shorthand"}

_IN_ANY_TEXT = {"non-ascii": rb"[\x80-\xff]", "control": rb"[\x00-\x1f\x7f]"}
_IN_JSON = {"escape": rb"\\"}
_UNFINISHED = re.compile(rb"(\\(u[0-9a-fA-F]{0,3})?|-?[\d.]*)\Z")


class Breach(NamedTuple):
    """One way in which an output is invalid."""

    traits: Traits
    message: str = ""
    path: Path = ()  # to the keyword that it fails


def of_text(constraint: Constraint, text: bytes) -> Traits:
    marks = _IN_ANY_TEXT | (_IN_JSON if _has_json(constraint) else {})
    return frozenset(name for name, pattern in marks.items() if re.search(pattern, text))


def of_token(constraint: Constraint, before: bytes, token: bytes | None) -> Traits:
    """For a token that was wrongly masked, or the stop if it is None."""
    whole = features.of_constraint(constraint)
    if token is None:
        return whole | {"at-end"}
    begun = _UNFINISHED.search(before[-40:])
    text = (begun[0] if begun and _has_json(constraint) else b"") + token
    numeric = {"fraction": rb"\d\.", "negative": rb"-"} if _has_json(constraint) else {}
    more = [name for name, pattern in numeric.items() if re.search(pattern, text)]
    return whole | of_text(constraint, text) | {*more, *["long-token"] * (len(token) > 1)}


def breaches(constraint: Constraint, output: bytes) -> list[Breach]:
    """For an output that is known to be invalid."""
    text = of_text(constraint, output)
    whole = features.of_constraint(constraint) | text
    if output.decode(errors="ignore").encode() != output:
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
    """Its traits are those of the subschemas that failed, and of those around them."""
    paths = {id(each): path for path, each in subschemas(schemas.validator(schema).schema)}
    places = [
        paths.get(id(each.schema)) for each in _with_causes(error) if each.schema is not False
    ]
    traits = {
        trait
        for path, each in subschemas(schema)
        if not places or any(place is None or place[: len(path)] == path for place in places)
        for trait in features.of_subschema(each)
    }
    keyword = error.validator if isinstance(error.validator, str) else None
    where = paths.get(id(error.schema)) if keyword else None
    traits.update(["$ref"] if where and where[0] in ("$defs", "definitions") else [])
    return Breach(
        frozenset(traits),
        error.message[:200],
        () if where is None or not keyword else (*where, keyword),
    )


def _with_causes(error: ValidationError) -> Iterator[ValidationError]:
    yield error
    for cause in error.context or ():
        yield from _with_causes(cause)


def essence(traits: Traits, ignored: str | None = None) -> Traits:
    """Of a shrunk case's traits. `ignored` is a keyword that made no difference to the target."""
    if settings := traits & SETTINGS:
        return settings
    if ignored in _APPLICATORS:
        return frozenset([GROUPS.get(ignored, ignored)])
    grouped = traits - GROUPS.keys()
    if ignored or grouped & {"escape", "not-json"} or {"long-token", "structural-tag"} <= grouped:
        # Then any pattern would do.
        grouped -= _OF_PATTERNS
    if "long-token" in grouped:  # and any two parts of a tag
        grouped -= {trait for trait in grouped if trait.startswith("tag:")} | {"token"}
    if not ignored or ignored == "type":
        return grouped - {"items"} or grouped
    return grouped - _COMPANIONS - {GROUPS.get(ignored)} | {ignored}


def _has_json(constraint: Constraint) -> bool:
    return isinstance(constraint, AnyJson) or bool(schemas_in(constraint))
