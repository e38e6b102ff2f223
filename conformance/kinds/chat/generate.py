"""Tools and their arguments: each kind of value, under each way to describe it."""

from random import Random
from typing import Any

from hypothesis import strategies as st

from .case import TYPES, Call, Tool, closed

Values = st.SearchStrategy[Any]
Used = tuple[Tool, Call]


def schema_of(value: Any) -> dict[str, Any]:
    """The plainest schema that gives each part of the value a type."""
    if isinstance(value, dict):
        return closed({key: schema_of(each) for key, each in value.items()})
    if isinstance(value, list):
        return {"type": "array", "items": schema_of(value[0] if value else "")}
    return {"type": TYPES[type(value)]}


def _between_letters(characters: str) -> Values:
    return st.text(characters, min_size=1, max_size=3).map("a{}b".format)


_words = st.sampled_from(["Oslo", "two words", "x"])
_integers = st.sampled_from([0, 7, -12, 2**40])
_scalars = _words | _integers | st.booleans()
_objects = st.dictionaries(st.sampled_from(["n", "id", "name"]), _scalars, min_size=1, max_size=2)
_arrays = st.lists(_words, min_size=1, max_size=2) | st.lists(_integers, min_size=1, max_size=2)
_others = _integers | st.booleans() | _objects | _arrays

VALUES: dict[str, Values] = {
    "integer": _integers,
    "number": st.sampled_from([2.5, -0.25, 1234.5]),
    "boolean": st.booleans(),
    "null": st.none(),
    "array": _arrays,
    "object": _objects,
    "nested": st.lists(_objects, min_size=1, max_size=1) | st.fixed_dictionaries({"of": _arrays}),
    "empty": st.sampled_from(["", [], {}]),
    "quotes": _between_letters('"\\'),
    "lines": _between_letters("\n\t"),
    "beyond ASCII": _between_letters("é北🙂"),
    "markup": _between_letters("<>&"),
    "brackets": _between_letters("{}[]"),
    "punctuation": _between_letters("(),:='"),
    "entity": st.sampled_from(["a&amp;b", "a&lt;b", "a\\nb", "a\\u0041b"]),
    "literal text": st.sampled_from(["3", "true", "null", "1.50", "[1]", '{"a": 1}', '"a"']),
    "padded": st.sampled_from([" a", "a ", "  a  ", "\na\n"]),
}


def using(value: Any, schema: dict[str, Any] | None = None, key: str = "v", **more: Any) -> Used:
    """A tool with this one argument, and its call."""
    described = schema_of(value) if schema is None else schema
    return Tool("lookup", closed({key: described}, **more)), Call("lookup", {key: value})


def _by_reference(value: Any) -> Used:
    return using(value, {"$ref": "#/$defs/x"}, "v", **{"$defs": {"x": schema_of(value)}})


def _in_a_union(value: Any, other: str, keyword: str) -> Used:
    own = schema_of(value)
    if keyword == "type":
        return using(value, own | {"type": list(dict.fromkeys([own["type"], other]))})
    return using(value, {"anyOf": [own, {"type": other}]})


def _with_free_keys(value: Any) -> Used:
    schema = {"type": "object", "additionalProperties": schema_of(value)}
    return Tool("lookup", schema), Call("lookup", {"v": value})


def _with_optional(value: Any, is_given: bool) -> Used:
    schema = closed({"u": {"type": "string"}, "v": schema_of(value)}, required=[])
    return Tool("lookup", schema), Call("lookup", {"v": value} if is_given else {})


def _with_several(arguments: dict[str, Any]) -> Used:
    return Tool("lookup", schema_of(arguments)), Call("lookup", arguments)


def _named(name: str) -> Used:
    tool, call = using("a")
    return Tool(name, tool.parameters), Call(name, call.arguments)


_listable = _integers | st.booleans()
_any_value = st.one_of(*VALUES.values())
USES: dict[str, st.SearchStrategy[Used]] = {
    **{name: values.map(using) for name, values in VALUES.items()},
    "reference to a scalar": _listable.map(_by_reference),
    "reference to a container": (_objects | _arrays).map(_by_reference),
    "optional type": st.builds(_in_a_union, _others, st.just("null"), st.just("anyOf")),
    "null in a union": st.builds(
        _in_a_union, st.none(), st.just("string"), st.sampled_from(["type", "anyOf"])
    ),
    "list of types": st.builds(_in_a_union, _others, st.just("null"), st.just("type")),
    "allOf": _others.map(lambda value: using(value, {"allOf": [schema_of(value)]})),
    "constant": _listable.map(lambda value: using(value, {"const": value})),
    "enum": _listable.map(lambda value: using(value, {"enum": [value, "other"]})),
    "enum of strings": (VALUES["padded"] | VALUES["literal text"]).map(
        lambda value: using(value, {"type": "string", "enum": [value, "other"]})
    ),
    "any value": _others.map(lambda value: using(value, {})),
    "free keys": _others.map(_with_free_keys),
    "optional": st.builds(_with_optional, _scalars, st.booleans()),
    "no arguments": st.sampled_from([closed({}), None]).map(
        lambda schema: (Tool("lookup", schema), Call("lookup", {}))
    ),
    "several": st.dictionaries(st.sampled_from("uvw"), _any_value, min_size=2).map(_with_several),
    "odd key": st.sampled_from(["a_b", "a-b", "a.b", "a b", "é", "$a", "1a"]).map(
        lambda key: using("a", key=key)
    ),
    "telling key": st.sampled_from(["name", "arguments", "parameters", "function", "type"]).map(
        lambda key: using("a", key=key)
    ),
    "odd name": st.sampled_from(["get_weather", "get-weather", "files.read", "f2"]).map(_named),
}


def some_deltas(rng: Random) -> tuple[int, ...]:
    """The sizes of a stream's deltas: single tokens, accepted drafts, or a client that lags."""
    most = rng.choice([3, 6, 16, 40])
    return tuple(rng.randint(1, most) for _ in range(5))
