"""Strategies for a tool's arguments in each model's own markup, with each kind of value."""

from typing import get_args

from hypothesis import strategies as st

from ..core.constraint import Constraint, Structure, formats
from .keywords import Keywords, Schemas

_scalars: Schemas = st.sampled_from(
    [{"type": kind} for kind in ("string", "integer", "number", "boolean", "null")]
)
_values = st.sampled_from(["a", "a b", 'é"', 1, 2.5, True, None])


def _object(properties: Keywords, required: list[str], **more: object) -> Keywords:
    closed = {"additionalProperties": False}
    return {"type": "object", "properties": properties, "required": required, **closed, **more}


@st.composite
def _objects(draw: st.DrawFn, values: Schemas, keys: str = "a") -> Keywords:
    properties = {draw(st.sampled_from(keys)): draw(values), "id": draw(_scalars)}
    return _object(properties, [key for key in properties if draw(st.integers(0, 2))])


@st.composite
def _arrays(draw: st.DrawFn, listed: int) -> Keywords:
    first = [draw(_scalars) for _ in range(listed)]
    items = draw(_scalars | st.just(False) if first else _scalars)
    counts = [{}, {"minItems": 1}, {"maxItems": 2}, {"minItems": listed, "maxItems": 3}]
    schema = {"type": "array", "items": items, **draw(st.sampled_from(counts))}
    return schema | ({"prefixItems": first} if first else {})


def _maps(*keys: Keywords) -> Schemas:
    """Objects with keys that the model chooses."""

    def with_values(value: Keywords, keys: Keywords) -> Keywords:
        if "pattern" in keys:
            return _object({}, [], patternProperties={keys["pattern"]: value})
        return {"type": "object", **keys, "additionalProperties": value}

    return st.builds(with_values, _scalars | st.just({}), st.sampled_from(keys))


_VALUES: dict[str, Schemas] = {
    "constant": _values.map(lambda value: {"const": value}),
    "enum": st.lists(_values, min_size=2, max_size=3, unique_by=repr).map(lambda v: {"enum": v}),
    "constant array": st.just({"const": [1, "a"]}),
    "constant object": st.just({"enum": [{"a": 1, "b": "c"}]}),
    "pattern": st.just({"type": "string", "pattern": "^[a-c]+7$"}),
    "length": st.sampled_from([{"type": "string", each: 2} for each in ("minLength", "maxLength")]),
    "union": st.lists(_scalars, min_size=2, max_size=2).map(lambda parts: {"anyOf": parts}),
    "types": st.sampled_from([{"type": ["string", "null"]}, {"type": ["integer", "boolean"]}]),
    "open value": st.just({}) | _scalars.map(lambda part: {"allOf": [part]}),
    "list": _arrays(0),
    "tuple": st.integers(1, 2).flatmap(_arrays),
    "object": _objects(_scalars | _arrays(0)),
}
_SCHEMAS: dict[str, Schemas] = {name: _objects(each) for name, each in _VALUES.items()} | {
    "awkward key": _objects(_scalars, keys="&é-"),
    "map": _maps({}, {"pattern": "^x[0-9]$"}),
    "further keys": _maps({"properties": {"a": {"type": "null"}}, "required": ["a"]}),
    "named keys": _maps(
        {"propertyNames": {"pattern": "^[a-c]+$"}}, {"propertyNames": {"enum": ["a", "bc"]}}
    ),
    "reference": (_scalars | _VALUES["enum"] | _VALUES["object"]).map(
        lambda each: (
            _object({key: {"$ref": "#/$defs/x"} for key in "ab"}, ["a"]) | {"$defs": {"x": each}}
        )
    ),
}


def _in_style(style: formats.Style, schemas: Schemas) -> st.SearchStrategy[Constraint]:
    return schemas.map(lambda schema: Structure(formats.Arguments(style, schema)))


ARGUMENTS = {
    f"{name} in {style}": _in_style(style, schemas)
    for style in get_args(formats.Style)
    for name, schemas in _SCHEMAS.items()
    if not (name.startswith("constant ") and style == "cohere_xml")  # which is not modelled
}
