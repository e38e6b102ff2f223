"""Finds the schemas in a document, and the instances that come with them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ...core.constraint import Schema
from ...core.constraint.schema import DEFINITIONS, KEYWORDS
from ...core.errors import UsageError
from ...core.results import Problem
from .documents import documents
from .references import reachable
from .spelling import compact
from .wrappers import Found, Unread, find

MOST_SCHEMA_BYTES, MOST_INSTANCE_BYTES = 1 << 20, 100_000

_SIGNS_OF_A_SCHEMA = {*KEYWORDS, *DEFINITIONS, "$schema", "$id"}
_NOTES = {"$comment", "title", "description", "default", "examples"}


class Instance(NamedTuple):
    text: bytes
    valid: bool  # by its label


@dataclass
class Item:
    name: str
    schema: Schema
    instances: list[Instance] = field(default_factory=list)


def items(path: Path) -> Iterator[Item | Problem]:
    """A file's schemas, each named by the file and, among several, by line, position or name."""
    read, names = list(documents(path)), set[str]()
    if not read:
        yield Problem(str(path), None, "it is empty")
    for number, document in enumerate(read, 1):
        if isinstance(document, Problem):
            yield document
            continue
        parts = list(find(document.value)) or [Unread("it holds no schema")]
        unread = (each.message for each in parts if isinstance(each, Unread))
        yield from (Problem(str(path), document.line, message) for message in unread)
        found = [each for each in parts if isinstance(each, Found)]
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
                message = f"{label}: {error}" if label else str(error)
                yield Problem(str(path), document.line, message)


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
