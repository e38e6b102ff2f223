"""A strategy for each pair of keywords that can constrain the same value."""

from collections.abc import Iterator
from itertools import combinations

from hypothesis import strategies as st

from ..core.constraint import Constraint, Json
from ..core.constraint.schema import TYPE_OF, TYPED
from . import content
from .keywords import ALONE, Keywords, Schemas, leaves

# Values that the keywords of their type tell apart.
_small = st.sampled_from([None, True, False, 1, "a"])
_VALUES = {
    "number": content.numbers,
    "string": content.plain_words | st.just(""),
    "array": st.lists(_small, max_size=3),
    "object": st.dictionaries(st.sampled_from(["a", "b", "ab"]), _small, max_size=2),
}


def _typed(kind: str) -> dict[str, Schemas]:
    rest = st.just(False) | leaves
    names = ("unevaluatedItems", "unevaluatedProperties")
    unevaluated = {name: st.fixed_dictionaries({name: rest}) for name in names}
    return {name: each for name, each in (ALONE | unevaluated).items() if TYPE_OF.get(name) == kind}


def _wrapped(part: Schemas, condition: Schemas) -> dict[str, Schemas]:
    parts = st.lists(part, min_size=1, max_size=2)
    return {
        **{name: st.fixed_dictionaries({name: parts}) for name in ("anyOf", "oneOf", "allOf")},
        "if": st.fixed_dictionaries({"if": condition, "then": part}, optional={"else": part}),
        "$ref": part.map(lambda v: {"$defs": {"x": v}, "$ref": "#/$defs/x"}),
    }


def _general(kind: str) -> dict[str, Schemas]:
    """The keywords of any type, as they narrow values of this one."""
    bare, value = st.one_of(*_typed(kind).values()), _VALUES[kind]
    part = bare | bare.map(lambda keywords: {"type": kind, **keywords})
    return _wrapped(part, part) | {
        "type": st.sampled_from([[kind, "null"], ["boolean", kind]]).map(lambda v: {"type": v}),
        "enum": st.lists(value, min_size=2, max_size=5, unique_by=repr).map(lambda v: {"enum": v}),
        "const": value.map(lambda v: {"const": v}),
        "not": part.map(lambda v: {"not": v}),
    }


def _together(kind: str, one: Schemas, other: Schemas) -> st.SearchStrategy[Constraint]:
    def merged(first: Keywords, second: Keywords) -> Constraint:
        return Json({"type": kind, **second, **first})

    return st.builds(merged, one, other)


def _pairs() -> dict[str, st.SearchStrategy[Constraint]]:
    ways: dict[str, list[st.SearchStrategy[Constraint]]] = {}
    for kind in TYPED:
        keywords = _general(kind) | _typed(kind)
        for (one, first), (other, second) in combinations(keywords.items(), 2):
            ways.setdefault(f"{one} {other}", []).append(_together(kind, first, second))
    return {name: st.one_of(each) for name, each in ways.items()}


def _applied(kind: str, contents: Schemas) -> Iterator[Schemas]:
    """A container whose contents are described inside an applicator, or only beside it."""
    plain, described = st.just({"type": kind}), contents.map(lambda each: {"type": kind, **each})
    for outer, inner in ((plain, described), (described, plain)):
        for wrapping in _wrapped(inner, plain).values():
            yield st.builds(dict.__or__, outer, wrapping)


PAIRS = _pairs()
APPLIED: dict[str, st.SearchStrategy[Constraint]] = {
    f"{keyword} {number}": st.builds(Json, each)
    for keyword in ("items", "properties")
    for number, each in enumerate(_applied(TYPE_OF[keyword], ALONE[keyword]))
}
