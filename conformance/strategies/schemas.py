"""Strategies for JSON Schemas in which several keywords interact."""

from itertools import combinations

from hypothesis import strategies as st

from ..core.constraint import AnyJson, Constraint, Json
from ..core.constraint.schema import TYPE_OF, TYPED, types, without
from . import authored, content
from .keywords import (
    ALONE,
    SCALARS,
    Keywords,
    Schemas,
    alone,
    by_keyword,
    constants,
    integers,
    key_patterns,
    keys,
    leaves,
    sources,
)


@st.composite
def _with_siblings(draw: st.DrawFn) -> Keywords:
    """Keywords of one type together."""
    kind = draw(st.sampled_from(list(TYPED)))
    names = [name for name in ALONE if TYPE_OF.get(name) == kind]
    schema: Keywords = {}
    for name in draw(st.lists(st.sampled_from(names), min_size=2, max_size=3, unique=True)):
        schema = draw(ALONE[name]) | schema
    return schema


_ENDS = (
    st.sampled_from(["minimum", "exclusiveMinimum"]),
    st.sampled_from(["maximum", "exclusiveMaximum"]),
)


@st.composite
def _ranges(draw: st.DrawFn) -> Keywords:
    low, high = sorted(draw(st.tuples(content.numbers, content.numbers)))
    names = tuple(map(draw, _ENDS))
    return {"type": draw(st.sampled_from(["number", "integer"])), names[0]: low, names[1]: high}


@st.composite
def _long_ranges(draw: st.DrawFn) -> Keywords:
    """A range is spelled digit by digit, so its ends often begin alike or differ in length."""
    low = draw(content.long_numbers)
    near = st.sampled_from([1, 2, 9, 11, 90, 1001]).map(lambda width: round(low + width, 6))
    ends = sorted([low, draw(near | content.long_numbers)])
    bounds = list(zip(map(draw, _ENDS), ends, strict=True))
    kept = draw(st.sampled_from([bounds, bounds, bounds[:1], bounds[1:]]))
    return {"type": draw(st.sampled_from(["integer", "number"])), **dict(kept)}


@st.composite
def _narrow_ranges(draw: st.DrawFn) -> Keywords:
    """Both ends lie between two whole numbers, or on them."""
    whole = draw(st.sampled_from([0, -1, 1, 9, -10]))
    parts = draw(st.sampled_from(list(combinations([0, 0.25, 0.5, 1], 2))))
    bounds = {draw(name): whole + part for name, part in zip(_ENDS, parts, strict=True)}
    return {"type": "number", **bounds}


# Integer and fractional steps, each for both integers and numbers.
_multiples = st.fixed_dictionaries(
    {
        "type": st.sampled_from(["integer", "number"]),
        "multipleOf": st.sampled_from([1, 3, 5, 12, 100, 0.01, 0.25, 0.3, 1.25, 2.5, 2.0]),
    }
)


@st.composite
def _counts(draw: st.DrawFn, what: str) -> Keywords:
    least = draw(st.integers(0, 3))
    bounds = [(f"min{what}", least), (f"max{what}", least + draw(st.integers(0, 2)))]
    return dict(draw(st.sampled_from([bounds, bounds[:1], bounds[1:]])))


_rest = st.sampled_from([False, {"type": "boolean"}, None])


@st.composite
def _counted_objects(draw: st.DrawFn) -> Keywords:
    """Required, optional and further keys, under a bound on how many there are."""
    names = "abcd"[: draw(st.integers(0, 4))]
    schema: Keywords = {"type": "object", "properties": {key: {"type": "null"} for key in names}}
    schema |= {"required": [key for key in names if draw(st.integers(0, 2)) == 2]}
    if (rest := draw(_rest)) is not None:
        schema["additionalProperties"] = rest
    return schema | draw(_counts("Properties"))


@st.composite
def _counted_arrays(draw: st.DrawFn) -> Keywords:
    """Leading and further items, under a bound on how many there are."""
    schema = {"type": "array", "prefixItems": draw(st.lists(leaves, min_size=1, max_size=3))}
    rest, name = draw(_rest), draw(st.sampled_from(["items", "items", "unevaluatedItems"]))
    return schema | ({} if rest is None else {name: rest}) | draw(_counts("Items"))


@st.composite
def _patterned(draw: st.DrawFn) -> Keywords:
    """A pattern for a value or a key, which a backend has to rewrite for JSON's escapes."""
    pattern = draw(sources(1) | sources(2))
    string, null = {"type": "string", "pattern": pattern}, {"type": "null"}
    holders: list[Keywords] = [
        {"type": "object", "patternProperties": {pattern: null}, "additionalProperties": False},
        {"type": "object", "propertyNames": string, "additionalProperties": null},
    ]
    return draw(st.sampled_from([string] * 6 + holders))


@st.composite
def _layered_objects(draw: st.DrawFn) -> Keywords:
    """Objects in which several keywords constrain the same key."""
    key = draw(st.sampled_from(["a", "b", "ab"]))
    base = {"type": "object", "properties": {key: draw(integers)}}
    base |= draw(st.sampled_from([{}, {"required": [key]}]))
    other = {"properties": {key: draw(integers)}}
    layers: list[Keywords] = [
        {"patternProperties": {draw(key_patterns): draw(integers)}},
        {"patternProperties": {f"^{key}$": draw(integers)}, "additionalProperties": False},
        {"allOf": [other]},
        {"allOf": [{"additionalProperties": draw(integers)}]},
        {"anyOf": [other, {"required": [draw(keys)]}]},
        {"required": [draw(keys)], "additionalProperties": draw(integers)},
        {"unevaluatedProperties": draw(st.just(False) | integers)},
    ]
    return base | draw(st.sampled_from(layers))


@st.composite
def _maps(draw: st.DrawFn) -> Keywords:
    """Objects whose keys the model chooses, with any keyword on the keys and on the values."""
    names = st.one_of(*(ALONE[name] for name in TYPED["string"]), st.just({"type": "string"}))
    keyed = draw(st.just({}) | st.fixed_dictionaries({"propertyNames": names}))
    rest = draw(st.sampled_from(["additionalProperties"] * 3 + ["unevaluatedProperties"]))
    counts = draw(st.just({}) | _counts("Properties"))
    return {"type": "object", **keyed, rest: draw(leaves | st.just(True)), **counts}


@st.composite
def _unions(draw: st.DrawFn) -> Keywords:
    """`oneOf` over types, constants and tagged objects, which backends try to prove disjoint."""
    values = st.sampled_from([1, 1.0, 2.5, "a", "b", None, True, [1], [2], {"a": 1}, {"a": 2}])
    kinds = st.sampled_from([*SCALARS, "number"])
    finite = values.map(lambda v: {"const": v}) | st.lists(values, min_size=1, max_size=2).map(
        lambda v: {"enum": v}
    )
    typed = (kinds | st.lists(kinds, min_size=1, max_size=2, unique=True)).map(
        lambda v: {"type": v}
    )
    tagged = st.builds(
        lambda tag, leaf: {
            "type": "object",
            "properties": {"a": tag, "b": leaf},
            "required": ["a"],
        },
        finite,
        leaves,
    )
    branches = draw(st.sampled_from([finite, finite | typed, tagged]))
    return {"oneOf": draw(st.lists(branches, min_size=2, max_size=3))}


@st.composite
def _split(draw: st.DrawFn) -> Keywords:
    """A schema with some of its keywords moved into an applicator beside the rest."""
    schema = draw(
        _with_siblings() | alone.filter(lambda each: len(each) > 1 and "$ref" not in each)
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
    schema = draw(alone.filter(lambda each: len(each) > 1 and "$ref" not in each))
    others = [
        {"type": [*types(schema)[:1], "null"]} if schema["type"] != SCALARS else {},
        {"enum": draw(st.lists(constants, min_size=2, max_size=4, unique_by=repr))},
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
    inner = alone.filter(lambda each: "$ref" not in each)
    outer = by_keyword(inner)
    holders = ("required", "items", "prefixItems", "anyOf", "additionalProperties")
    return st.one_of(*(outer[name] for name in holders))


@st.composite
def _large(draw: st.DrawFn) -> Keywords:
    words, count = draw(content.many_words(1000)), draw(st.sampled_from([33, 130]))
    nested = draw(leaves)
    for level, key in enumerate(words[:24]):
        wrapped = {"type": "object", "properties": {key: nested}, "required": [key]}
        nested = wrapped if level % 2 else {"type": "array", "items": nested, "minItems": 1}
    shapes: list[Keywords] = [
        {"enum": words},
        {"type": "string", "minLength": count - 3, "maxLength": count},
        {"type": "array", "items": {"type": "integer"}, "minItems": count - 3, "maxItems": count},
        {"type": "object", "properties": {word: {"type": "null"} for word in words[:40]}},
        nested,
    ]
    return draw(st.sampled_from(shapes))


_SHAPES: dict[str, Schemas] = {
    "siblings": _with_siblings(),
    "ranges": _ranges(),
    "long ranges": _long_ranges(),
    "narrow ranges": _narrow_ranges(),
    "multiples": _multiples,
    "multiples in a range": st.builds(dict.__or__, _long_ranges(), _multiples),
    "maps": _maps(),
    "unions": _unions(),
    "counted": _counted_objects() | _counted_arrays(),
    "patterned": _patterned(),
    "layered": _layered_objects(),
    "split": _split(),
    "no companions": _without_companions(),
    "recursive": _recursive(),
    "nested": _nested(),
    "names": authored.awkward_names(),
    "references": authored.references(),
    "older drafts": authored.older_drafts(),
}
SHAPES = tuple(_SHAPES)


def schemas(shape: str) -> st.SearchStrategy[Constraint]:
    return st.builds(Json, _SHAPES[shape])


def large_schemas() -> st.SearchStrategy[Constraint]:
    return st.builds(Json, _large())


def any_json() -> st.SearchStrategy[Constraint]:
    return st.sampled_from(
        [AnyJson(), Json({}), Json(True), Json({"type": "object"}), Json({"type": "array"})]
    )
