"""Strategies for JSON Schemas as people and tools write them, and not in their plainest form."""

from collections.abc import Callable
from functools import partial
from urllib.parse import quote

from hypothesis import strategies as st

from ..core.constraint import Constraint, Json, Schema
from .keywords import Keywords, integers, leaves

# Converters name their rules after keys, and look for keywords by name.
_RESERVED = ["type", "properties", "required", "items", "enum", "$ref", "root", "start", "string"]
_ANNOTATIONS: Keywords = {
    "title": "root",
    "description": 'a "b"\n# c \\',
    "default": None,
    "examples": [{"type": "null"}],
    "$comment": "*/",
    "deprecated": True,
    "x-other": {"$ref": "#"},
}
_ALIKE = [("a-b", "a_b"), ("a b", "a.b"), ("a", "A"), ("é", "è"), ("a", "a_1"), ("0", "1")]

_annotations = st.sampled_from(list(_ANNOTATIONS.items())).map(lambda each: dict([each]))
_two_leaves = st.lists(leaves, min_size=2, max_size=2, unique_by=repr)


def _object(properties: dict[str, Schema], required: list[str] | None = None) -> Keywords:
    required = list(properties) if required is None else required
    return {"type": "object", "properties": properties, "required": required}


@st.composite
def awkward_names(draw: st.DrawFn) -> Keywords:
    """Two parts that are spelled almost alike, where a converter may take one for the other."""
    one, other = draw(_two_leaves)
    first, second = draw(st.sampled_from(_ALIKE))
    name = draw(st.sampled_from(list(_ANNOTATIONS)) | st.sampled_from(_RESERVED))
    shapes = [
        _object({first: _object({"a": one}), second: _object({"a": other})}),
        _object({"a": _object({name: one}), "b": _object({name: other})}),
        _object({"a": {"const": {name: 1}}, "b": {"const": {name: 2}}}),
        _object({name: one | draw(_annotations), "a": other}, []),
        {"enum": draw(st.permutations([1, 12, 1.5, "1"]))},
    ]
    return draw(st.sampled_from(shapes)) | draw(st.just({}) | _annotations)


def _pointer(*steps: str) -> Keywords:
    escaped = (quote(step.replace("~", "~0").replace("/", "~1"), "$") for step in steps)
    return {"$ref": "/".join(["#", *escaped])}


@st.composite
def references(draw: st.DrawFn) -> Keywords:
    """Each way to point at a subschema, with another close by that it must not be taken for."""
    one, other = draw(_two_leaves)
    folder = draw(st.sampled_from(["$defs", "definitions"]))
    first, second = draw(st.sampled_from([*_ALIKE, ("a/b", "a~b"), ("root", "$defs")]))
    ways: list[tuple[Keywords, Keywords, Schema]] = [
        ({folder: {first: one, second: other}}, _pointer(folder, first), _pointer(folder, second)),
        ({folder: {"x": _pointer(folder, "y"), "y": one}}, _pointer(folder, "x"), other),
        (
            {folder: {"x": one, "y": {folder: {"x": other}}}},
            _pointer(folder, "x"),
            _pointer(folder, "y", folder, "x"),
        ),
        ({folder: {"x": {"anyOf": [one, other]}}}, _pointer(folder, "x", "anyOf", "1"), one),
        ({}, _pointer("properties", "b"), one),
        ({"$defs": {"x": one | {"$anchor": "y"}, "y": other}}, {"$ref": "#y"}, other),
        ({"$defs": {"x": one | {"$id": "urn:y"}}}, {"$ref": "urn:y"}, other),
        ({"$defs": {"x": one | {"$dynamicAnchor": "y"}}}, {"$dynamicRef": "#y"}, other),
    ]
    around, a, b = draw(st.sampled_from(ways[:1]) | st.sampled_from(ways))
    return around | _object({"a": a, "b": b})


_DRAFTS = {name: f"http://json-schema.org/draft-{name}/schema#" for name in ("04", "06", "07")}
_DRAFTS["2019"] = "https://json-schema.org/draft/2019-09/schema"


@st.composite
def older_drafts(draw: st.DrawFn) -> Keywords:
    """Schemas that use the syntax of an older draft."""
    listed = {"type": "array", "items": draw(st.lists(leaves, min_size=1, max_size=2))}
    optional = _object({"a": {"type": "null"}, "b": {"type": "boolean"}}, [])
    bound = draw(st.sampled_from(["minimum", "maximum"]))
    strict = {bound: draw(st.integers(-2, 12)), f"exclusive{bound.title()}": draw(st.booleans())}
    spellings: list[tuple[str, Keywords]] = [
        ("07", listed),
        ("07", listed | {"additionalItems": draw(st.just(False) | leaves)}),
        ("07", optional | {"dependencies": {"a": ["b"]}}),
        ("07", optional | {"dependencies": {"a": {"required": ["b"]}}}),
        ("2019", {"type": "array", "items": {"$recursiveRef": "#"}, "maxItems": 2}),
        ("06", draw(integers)),
        ("04", {"type": "integer", **strict}),
    ]
    draft, schema = draw(st.sampled_from(spellings))
    return {"$schema": _DRAFTS[draft], **schema}


_NOTHING: list[Schema] = [
    False,
    {"enum": []},
    {"not": {}},
    {"type": "integer", "minimum": 3, "maximum": 2},
    {"type": "integer", "exclusiveMinimum": 1, "exclusiveMaximum": 2},
    {"type": "string", "minLength": 2, "maxLength": 1},
    {"type": "array", "items": False, "minItems": 1},
    {"type": "object", "properties": {"a": False}, "required": ["a"]},
]
_BARELY_ANYTHING: list[Schema] = [
    {"const": ""},
    {"enum": [[], {}]},
    {"type": "string", "maxLength": 0},
    {"type": "string", "pattern": "^$"},
    {"type": "array", "items": False},
    {"type": "array", "items": {"type": "null"}, "maxItems": 0},
    {"type": "object", "properties": {}, "additionalProperties": False},
    _object({"": {"type": "null"}}),
]


_PLACES: list[Callable[[Schema, Schema], Keywords]] = [
    lambda part, leaf: _object({"a": part, "b": leaf}, []),
    lambda part, leaf: _object({"b": leaf, "a": part}, ["b"]),
    lambda part, leaf: {"anyOf": [part, leaf]},
    lambda part, _: {"type": "array", "items": part},
    lambda part, leaf: {"type": "array", "prefixItems": [leaf], "items": part},
    lambda part, leaf: _object({"b": leaf}, []) | {"additionalProperties": part},
]

# A subschema that allows nothing, or only an empty value, in each place where it is optional.
EMPTY_PARTS: dict[str, st.SearchStrategy[Constraint]] = {
    f"{part} {number}": leaves.map(partial(place, part)).map(Json)
    for part in _NOTHING + _BARELY_ANYTHING
    for number, place in enumerate(_PLACES)
}
