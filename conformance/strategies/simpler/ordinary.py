"""Everyday values for a reduced constraint, so that a common fault does not look exotic.

Each step gives alternatives, the most ordinary first. Each comes with outputs to try on it.
"""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ...core.constraint import Constraint, Json, Regex, ecma
from ...core.constraint.schema import Path, put, subschemas

Alternative = tuple[Constraint, list[bytes]]
Step = Callable[[Constraint, bytes], Iterator[Alternative]]

PATTERNS = "^[a-z]+$", "^.+$", "^[^,]+$", r"^\S+$", "^[ -~]+$", r"^[\w^]+$", "^.$", "^[^,]$"
MOST_PLACES = 12  # a schema that reduction leaves larger is not worth the checks
KEYS = "name", "age", "city"
_VALUES: dict[str, list[dict[str, Any]]] = {
    "multipleOf": [{"multipleOf": 5}, {"multipleOf": 5, "type": "number"}],
    "pattern": [{"pattern": each} for each in PATTERNS],
    "maxLength": [{"maxLength": 10}, {"maxLength": 2}],
    "minLength": [{"minLength": 3}, {"minLength": 1}],
    **{keyword: [{keyword: 100}, {keyword: 10}] for keyword in ("maximum", "exclusiveMaximum")},
    **{keyword: [{keyword: 1}] for keyword in ("maxItems", "maxProperties")},
}
_STRINGS = (
    *(b"ab", b"hello world", b"a\tb", rb"say \"hi\"", rb"a\nb", rb"a\"b", b'a"b', "café".encode()),
    *(b"unquestionably", b"2026-01-31", b"12:00:00Z", rb"\"", rb"\\", b"\t"),
)
_NUMBERS = b"7", b"12", b"101", b"-10", b"0", b"0.5", b"0.25"
_FIRST_STRING = re.compile(rb'\A".*"\Z|"(?:\\.|[^"\\])*"', re.DOTALL)


def steps(constraint: Constraint) -> Iterator[Step]:
    if isinstance(constraint, Regex):
        yield _regexes
    if not isinstance(constraint, Json) or len(subschemas(constraint.schema)) > MOST_PLACES:
        return
    places = [
        (path, each) for path, each in subschemas(constraint.schema) if isinstance(each, dict)
    ]
    for path, each in places:
        yield from (partial(_values, path, keyword) for keyword in each if keyword in _VALUES)
    names = (key for _, each in places for key in _keys_of(each))
    yield from (partial(_renamed, *pair) for pair in zip(dict.fromkeys(names), KEYS, strict=False))
    yield partial(_changed, _with_a_string, b"null", b'"a"')
    yield partial(_changed, _with_a_colour, b'""', b'"red"')


def _outputs(output: bytes) -> list[bytes]:
    """Everyday values in place of its first string, or of a number. The output itself is last."""
    if re.fullmatch(rb"-?[\d.]+", output):
        return [*_NUMBERS, output]
    found = _FIRST_STRING.search(output)
    around = (output[: found.start()] + b'"', b'"' + output[found.end() :]) if found else None
    return [*(each.join(around) for each in _STRINGS if around), output]


def _regexes(constraint: Constraint, output: bytes) -> Iterator[Alternative]:
    for branches in map(ecma.read, PATTERNS):
        assert branches
        yield Regex(branches[0].pattern), [*_STRINGS[:2], output]


def _values(
    path: Path, keyword: str, constraint: Constraint, output: bytes
) -> Iterator[Alternative]:
    assert isinstance(constraint, Json)
    schema = dict(subschemas(constraint.schema))[path]
    assert isinstance(schema, dict)
    for values in _VALUES[keyword]:
        yield Json(put(constraint.schema, path, schema | values)), _outputs(output)


def _keys_of(schema: dict[str, Any]) -> list[str]:
    required = schema.get("required")
    return [*schema.get("properties", ()), *(required if isinstance(required, list) else ())]


def _renamed(old: str, new: str, constraint: Constraint, output: bytes) -> Iterator[Alternative]:
    for name in (new, "café", "été", "a\tb", 'a"b') if old not in KEYS else ():
        before, after = (json.dumps(each, ensure_ascii=False).encode() for each in (old, name))
        yield from _changed(partial(_with_key, old, name), before, after, constraint, output)


def _with_key(old: str, new: str, schema: dict[str, Any]) -> dict[str, Any]:
    def renamed(value: Any, levels: int) -> Any:
        if isinstance(value, dict) and levels:
            return {renamed(key, 0): renamed(each, levels - 1) for key, each in value.items()}
        if isinstance(value, list):
            return [renamed(each, 0) for each in value]
        return new if value == old else value

    named = "properties", "required", "dependencies", "dependentRequired", "dependentSchemas"
    return schema | {keyword: renamed(schema[keyword], 1) for keyword in named if keyword in schema}


def _with_a_string(schema: dict[str, Any]) -> dict[str, Any]:
    return {"type": "string"} if schema == {"type": "null"} else schema


def _with_a_colour(schema: dict[str, Any]) -> dict[str, Any]:
    values = schema.get("enum", ())
    return schema | {"enum": ["red" if e == "" else e for e in values]} if "" in values else schema


def _changed(
    change: Callable[[dict[str, Any]], dict[str, Any]],
    written: bytes,
    instead: bytes,
    constraint: Constraint,
    output: bytes,
) -> Iterator[Alternative]:
    """With each subschema changed, innermost first, and one piece of the output to suit."""
    assert isinstance(constraint, Json)
    schema = constraint.schema
    for path, _ in reversed(subschemas(schema)):
        if isinstance(each := dict(subschemas(schema)).get(path), dict):
            schema = put(schema, path, change(each))
    if schema != constraint.schema:
        yield Json(schema), [output.replace(written, instead), output]
