"""Strategies for JSON Schemas that have one keyword, with its usual companions."""

from typing import Any

from hypothesis import strategies as st

from ..core.constraint.pattern import Sequence, source
from ..core.constraint.schema import TYPE_OF, TYPED
from . import content
from .patterns import patterns
from .string_formats import FORMATS

Keywords = dict[str, Any]
Schemas = st.SearchStrategy[Keywords]

SCALARS = ["null", "boolean", "integer", "string"]

keys = st.one_of(*[st.sampled_from(["a", "b", "ab"])] * 5, content.words)
_scalars = st.one_of(content.words, content.numbers, st.sampled_from([None, True, False, ""]))
constants = st.one_of(
    _scalars,
    _scalars,
    st.lists(_scalars, max_size=2),
    st.dictionaries(keys, _scalars, max_size=2),
)
_sizes = st.integers(0, 3)


@st.composite
def sources(draw: st.DrawFn, depth: int = 1) -> str:
    """The text of a `pattern`, anchored at either end or not."""
    start, end = draw(st.sampled_from([("^", "$"), ("^", "$"), ("", ""), ("^", ""), ("", "$")]))
    return start + source(Sequence((draw(patterns(depth)),))) + end


key_patterns = st.sampled_from(["^a", "^[ab]+$", "b$", "^.$", "^x"])


def _dict(**keywords: st.SearchStrategy[Any]) -> Schemas:
    return st.fixed_dictionaries(keywords)


# Small schemas that overlap, so that those which meet at one value narrow each other.
_NARROWED: list[Keywords] = [
    {},
    {"minimum": 2},
    {"maximum": 3},
    {"minimum": -2, "maximum": 7},
    {"enum": [1, 4]},
]
integers: Schemas = st.sampled_from([{"type": "integer", **more} for more in _NARROWED])
_plain_leaves: Schemas = st.one_of(
    st.sampled_from(["integer", "boolean", "null", "string"]).map(lambda kind: {"type": kind}),
    _dict(
        enum=st.lists(st.sampled_from([0, 1, "a", "b", None]), min_size=1, max_size=3, unique=True)
    ),
)
leaves: Schemas = _plain_leaves | integers


def _values(inner: Schemas) -> dict[str, Schemas]:
    """For each type-specific keyword, a strategy for it and its usual companions."""
    branches = st.lists(inner, min_size=1, max_size=2)
    properties = st.dictionaries(keys, inner, min_size=1, max_size=3)
    patterned = st.dictionaries(key_patterns, inner, min_size=1, max_size=2)
    rest = st.just(False) | inner
    boolean, one_boolean = st.just({"type": "boolean"}), _dict(const=st.booleans())
    bounds = {name: _dict(**{name: content.numbers}) for name in TYPED["number"][:4]}
    return bounds | {
        "multipleOf": _dict(multipleOf=st.sampled_from([2, 3, 7, 10, 0.5, 0.1, 1.5])),
        "minLength": _dict(minLength=st.integers(1, 3)),
        "maxLength": _dict(maxLength=_sizes),
        "pattern": _dict(pattern=sources()),
        "format": _dict(format=st.sampled_from([*FORMATS, "made-up"])),
        "items": _dict(items=inner),
        "prefixItems": _dict(prefixItems=branches) | _dict(prefixItems=branches, items=rest),
        "minItems": _dict(items=inner, minItems=st.integers(1, 3)),
        "maxItems": _dict(items=inner, maxItems=_sizes),
        "uniqueItems": _dict(items=boolean, uniqueItems=st.just(True)),
        "contains": _dict(items=boolean, contains=one_boolean),
        "minContains": _dict(items=boolean, contains=one_boolean, minContains=st.just(2)),
        "maxContains": _dict(items=boolean, contains=one_boolean, maxContains=st.just(1)),
        "properties": _dict(properties=properties),
        "required": properties.flatmap(
            lambda named: _dict(
                properties=st.just(named),
                required=st.lists(st.sampled_from(list(named)), min_size=1, unique=True),
            )
        ),
        "additionalProperties": _dict(properties=properties, additionalProperties=rest)
        | _dict(additionalProperties=inner),
        "patternProperties": _dict(patternProperties=patterned)
        | _dict(patternProperties=patterned, additionalProperties=st.just({"type": "null"})),
        "propertyNames": _dict(
            additionalProperties=st.just({"type": "null"}),
            propertyNames=st.sampled_from(
                [{"pattern": "^[ab]$"}, {"maxLength": 1}, {"enum": ["a", "b"]}]
            ),
        ),
        "minProperties": _dict(properties=_two_keys, minProperties=st.integers(1, 2)),
        "maxProperties": _dict(properties=_two_keys, maxProperties=st.integers(0, 1)),
        "dependentRequired": _dict(properties=_two_keys, dependentRequired=st.just({"a": ["b"]})),
        "dependentSchemas": _dict(
            properties=_two_keys, dependentSchemas=st.just({"a": {"required": ["b"]}})
        ),
    }


_two_keys = st.just({"a": {"type": "null"}, "b": {"type": "boolean"}})


def _typed(keyword: str, keywords: Schemas) -> Schemas:
    kinds = ["integer", "number"] if TYPE_OF[keyword] == "number" else [TYPE_OF[keyword]]
    return st.builds(lambda kind, more: {"type": kind, **more}, st.sampled_from(kinds), keywords)


def by_keyword(inner: Schemas) -> dict[str, Schemas]:
    branches = st.lists(inner, min_size=2, max_size=3)
    general = {
        "type": _dict(
            type=st.sampled_from([*SCALARS, "number"])
            | st.lists(st.sampled_from([*SCALARS, "number"]), min_size=1, max_size=3, unique=True)
        ),
        "enum": _dict(enum=st.lists(constants, min_size=1, max_size=4, unique_by=repr)),
        "const": _dict(const=constants),
        "anyOf": _dict(anyOf=branches),
        "oneOf": _dict(oneOf=branches | st.lists(integers, min_size=2, max_size=2)),
        "allOf": _dict(
            allOf=st.lists(integers, min_size=1, max_size=3)
            | st.lists(inner, min_size=1, max_size=2)
        ),
        "not": _dict(type=st.just(SCALARS), **{"not": inner}),
        "if": _dict(
            type=st.just("integer"), **{"if": integers, "then": integers, "else": integers}
        ),
        "$ref": inner.map(lambda target: {"$defs": {"x": target}, "$ref": "#/$defs/x"}),
    }
    return general | {name: _typed(name, each) for name, each in _values(inner).items()}


ALONE = by_keyword(leaves)
PLAIN = by_keyword(_plain_leaves)  # subschemas too plain for a backend to ignore them instead
alone: Schemas = st.one_of(*ALONE.values())
