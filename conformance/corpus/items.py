"""Finds the schemas in a document, and the instances that come with them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ..constraint import Schema
from ..constraint.schema import DEFINITIONS, KEYWORDS
from ..errors import UsageError
from ..results import Problem
from .documents import documents
from .instances import compact
from .references import reachable

MOST_SCHEMA_BYTES, MOST_INSTANCE_BYTES = 1 << 20, 100_000

_SIGNS_OF_A_SCHEMA = {*KEYWORDS, *DEFINITIONS, "$schema", "$id"}
_NOTES = {"$comment", "title", "description", "default", "examples"}
_REQUEST_FIELDS = ("tools", "functions", "response_format")


class Instance(NamedTuple):
    text: bytes
    valid: bool  # by its label


@dataclass
class Item:
    name: str
    schema: Schema
    instances: list[Instance] = field(default_factory=list)


class _Found(NamedTuple):
    label: str
    schema: Any
    tests: Any = ()
    wrapped: bool = True  # in something that says it is a schema


def items(path: Path) -> Iterator[Item | Problem]:
    """Each named by its file, and by its line, place or own name where the file has several."""
    read, names = list(documents(path)), set[str]()
    for number, document in enumerate(read, 1):
        if isinstance(document, Problem):
            yield document
            continue
        found = list(_find(document.value))
        if not found:
            yield Problem(str(path), document.line, "it holds no schema")
        for index, each in enumerate(found, 1):
            place = index if found[1:] else number if read[1:] and not document.line else ""
            label = each.label or str(place)
            name = f"{path}:{document.line}" if document.line else str(path)
            name += f"#{label}" if label else ""
            name += f" ({len(names) + 1})" if name in names else ""
            names.add(name)
            try:
                yield Item(name, _schema(each.schema, each.wrapped), _instances(each.tests))
            except UsageError as error:
                yield Problem(
                    str(path), document.line, f"{label}: {error}" if label else str(error)
                )


def _find(value: Any) -> Iterator[_Found]:
    match value:
        case list():
            yield from (found for each in value for found in _find(each))
        case {"schema": schema, "tests": tests}:
            yield _Found(
                str(value.get("description", "")) if "meta" not in value else "", schema, tests
            )
        case {"type": "function", "function": dict(inner)} | {
            "type": "json_schema",
            "json_schema": dict(inner),
        }:
            yield from _find({"type": value["type"], **inner})
        case {"type": "function"} | {"name": str(), "parameters": _}:
            no_arguments = {"type": "object", "properties": {}}
            yield _Found(str(value.get("name", "")), value.get("parameters") or no_arguments)
        case (
            {"type": "json_schema", "schema": schema}
            | {"name": str(), "schema": schema}
            | {"name": str(), "input_schema": schema}
        ):
            yield _Found(str(value.get("name", "")), schema)
        case {"type": "json_schema"}:
            yield _Found(str(value.get("name", "")), None)
        case {"type": "json_object"}:
            yield _Found("json_object", {"type": "object"})
        case {"type": "text"}:
            return
        case dict() if "type" not in value and any(name in value for name in _REQUEST_FIELDS):
            tools = [each for name in ("tools", "functions") for each in _listed(value.get(name))]
            # A provider's built-in tools have no schema.
            own = [
                t
                for t in tools
                if not isinstance(t, dict) or t.get("type", "function") == "function"
            ]
            own = [
                {"type": "function", **t} if isinstance(t, dict) and "input_schema" not in t else t
                for t in own
            ]
            yield from _find([*own, *_listed(value.get("response_format"))])
        case _:
            yield _Found("", value, wrapped=False)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _schema(schema: Any, wrapped: bool) -> Schema:
    if schema is None and wrapped:
        raise UsageError("it has no `schema`")
    keys = set(schema) if isinstance(schema, dict) else set()
    if not isinstance(schema, dict | bool) or (
        keys - _NOTES and not keys & _SIGNS_OF_A_SCHEMA and not wrapped
    ):
        raise UsageError("it is not a schema, a tool, a `response_format` or a schema with tests")
    try:
        size = len(json.dumps(schema, ensure_ascii=False).encode())
    except UnicodeEncodeError as error:
        raise UsageError("the schema has half of a surrogate pair") from error
    if size > MOST_SCHEMA_BYTES:
        raise UsageError(f"the schema is larger than the limit of {MOST_SCHEMA_BYTES >> 20} MiB")
    reachable(schema)
    return schema


def _instances(tests: Any) -> list[Instance]:
    if not isinstance(tests, list | tuple) or not all(
        isinstance(test, dict) and "data" in test and isinstance(test.get("valid"), bool)
        for test in tests
    ):
        raise UsageError("`tests` must be a list, each with `data` and a boolean `valid`")
    instances = [Instance(compact(test["data"]), test["valid"]) for test in tests]
    if any(len(each.text) > MOST_INSTANCE_BYTES for each in instances):
        raise UsageError(f"an instance is larger than the limit of {MOST_INSTANCE_BYTES:,} bytes")
    return instances
