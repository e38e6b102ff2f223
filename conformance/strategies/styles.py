"""Strategies for JSON under each compile option. The schemas are plain, and nested."""

from hypothesis import strategies as st

from ..core.constraint import Constraint, Json, Structure, Styled
from .keywords import Keywords, Schemas

_leaves: Schemas = st.sampled_from(
    [
        *({"type": kind} for kind in ("boolean", "integer", "string")),
        *({"enum": values} for values in (["ab", "b"], ["a, b: [c]", 1], ["cab", None])),
    ]
)


@st.composite
def _objects(draw: st.DrawFn, values: Schemas) -> Keywords:
    properties = {key: draw(values) for key in ["a", "c", "cab"][: draw(st.integers(1, 3))]}
    required = [key for key in "ac" if key in properties and draw(st.booleans())]
    rest = draw(st.sampled_from([False, False, {"type": "null"}]))
    schema = {"type": "object", "properties": properties, "required": required}
    return schema | {"additionalProperties": rest}


@st.composite
def _arrays(draw: st.DrawFn, items: Schemas) -> Keywords:
    extras: list[Keywords] = [
        {},
        {"minItems": 1},
        {"maxItems": 2},
        {"prefixItems": [draw(items)], "minItems": 1},
    ]
    return {"type": "array", "items": draw(items), **draw(st.sampled_from(extras))}


_maps = _leaves.map(lambda each: {"type": "object", "additionalProperties": each})
_flat = _objects(_leaves) | _arrays(_leaves) | _maps
_SHAPES: dict[str, Schemas] = {
    "object": _objects(_leaves),
    "array": _arrays(_leaves),
    "map": _maps,
    "nested object": _objects(_flat),
    "nested array": _arrays(_flat),
}
_separators = st.sampled_from([(",", ":"), (", ", ": "), (",", ": "), (",  ", ":")])
_OPTIONS: dict[str, dict[str, st.SearchStrategy[object]]] = {
    "separators": {"separators": _separators},
    "indent": {"separators": _separators, "indent": st.sampled_from([1, 2, 4])},
    "most_spaces": {"most_spaces": st.integers(1, 3)},
    "any_order": {"any_order": st.just(True)},
    "excludes": {"excludes": st.sampled_from([("ab",), ("bb", "ca")])},
}


def _styled(schemas: Schemas, option: str) -> st.SearchStrategy[Constraint]:
    """As an option of the compiler, or of one schema in a structural tag."""
    styles = st.builds(Styled, schemas.map(Json), **_OPTIONS[option])
    if option == "excludes":
        return styles.map(Structure)
    return (
        styles
        if "separators" in _OPTIONS[option]
        else st.one_of(styles, styles, styles.map(Structure))
    )


STYLED = {
    f"{option} on {shape}": _styled(schemas, option)
    for option in _OPTIONS
    for shape, schemas in _SHAPES.items()
}
