"""Simpler versions of a JSON Schema."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from ...core.constraint import Regex, ecma
from ...core.constraint.pattern import Either, Sequence, source
from ...core.constraint.schema import (
    DEFINITIONS,
    KEYWORDS,
    MAPS,
    Path,
    Schema,
    children,
    implied_types,
    put,
    subschemas,
    without,
)
from .trees import cuts, simpler_nodes

NULL = {"type": "null"}


def simpler_schemas(schema: Schema) -> Iterator[Schema]:
    return filter(is_well_formed, _candidates(schema))


def inner_schemas(schema: Schema) -> Iterator[tuple[Path, Schema]]:
    """Each subschema on its own, with what its references need."""
    root = schema if isinstance(schema, dict) else {}
    shared = {key: root[key] for key in ("$schema", *DEFINITIONS) if key in root}
    for path, each in subschemas(schema)[1:]:
        if isinstance(each, dict):
            kept = shared if "$ref" in json.dumps(each) else without(shared, *DEFINITIONS)
            yield path, {**kept, **each}


def only_for(schema: Schema, output: bytes) -> Schema:
    """The schema without annotations, keys that the output lacks, or unused definitions."""

    def pruned(each: Schema) -> Schema:
        for path, child in children(each):
            each = put(each, path, pruned(child))
        if isinstance(each, dict) and "properties" in each:
            optional = (key for key in each["properties"] if key not in each.get("required", ()))
            spelled = {key: json.dumps(key, ensure_ascii=False).encode() for key in optional}
            unused = [key for key in spelled if spelled[key] not in output]
            return {**each, "properties": without(each["properties"], *unused)}
        return each

    schema = pruned(_bare(schema))
    if isinstance(schema, bool):
        return schema
    for folder in DEFINITIONS:
        defined, used = schema.get(folder, {}), dict[str, Schema]()
        text = json.dumps(without(schema, folder))
        while more := {k: v for k, v in defined.items() if k not in used and f"/{k}" in text}:
            used |= more
            text += json.dumps(more)
        schema = without(schema, folder) | ({folder: used} if used else {})
    return schema


def is_well_formed(schema: Schema) -> bool:
    """Checks only what simplifying can break: local `$ref`s, `multipleOf` and draft 4 bounds."""
    places = dict(subschemas(schema))
    pointers = {"#" + "".join(f"/{step}" for step in path) for path in places}
    for each in (each for each in places.values() if isinstance(each, dict)):
        target = each.get("$ref", "#")
        dangling = re.fullmatch(r"#[\w$/-]*", target) and "/" in target and target not in pointers
        absent = (bound for bound in ("minimum", "maximum") if bound not in each)
        stray_flag = any(each.get(f"exclusive{bound.title()}") is True for bound in absent)
        if dangling or stray_flag or each.get("multipleOf") == 0:
            return False
    return True


def _candidates(schema: Schema) -> Iterator[Schema]:
    if isinstance(schema, bool):
        return
    places = [(path, each) for path, each in subschemas(schema) if isinstance(each, dict)]
    if (bare := _bare(schema)) != schema:
        yield bare
    yield from (each for _, each in islice(inner_schemas(schema), 12))
    for path, each in places:
        yield from (put(schema, path, simpler) for simpler in _one_step(each, schema, bool(path)))


def _bare(schema: Schema) -> Schema:
    """The schema without annotations such as descriptions."""
    for path, child in children(schema):
        schema = put(schema, path, _bare(child))
    kept = {*KEYWORDS, *DEFINITIONS, "$id", "id", "$anchor", "$dynamicAnchor", "$schema"}
    return without(schema, *set(schema) - kept) if isinstance(schema, dict) else schema


def _one_step(schema: dict[str, Any], root: dict[str, Any], nested: bool) -> Iterator[Schema]:
    if nested and schema != NULL:
        yield NULL
    yield from (without(schema, keyword) for keyword in schema)
    yield from ({**schema, "type": kind} for kind in sorted(implied_types(schema)))
    yield from _inlined(schema, root)
    for keyword, value in schema.items():
        yield from ({**schema, keyword: each} for each in _values(keyword, value))
    for name in schema.get("properties", ()):
        required = [key for key in schema.get("required", ()) if key != name]
        rest = {**schema, "properties": without(schema["properties"], name), "required": required}
        yield rest if required else without(rest, "required")


def _inlined(schema: dict[str, Any], root: Any) -> Iterator[Schema]:
    """The schema with a branch, or what a `$ref` points to, in place of the keyword."""
    for keyword in ("anyOf", "oneOf", "allOf"):
        branches = (each for each in schema.get(keyword, ()) if isinstance(each, dict))
        yield from ({**without(schema, keyword), **branch} for branch in branches)
    folder, _, name = str(schema.get("$ref")).removeprefix("#/").partition("/")
    target = root[folder].get(name) if folder in DEFINITIONS and folder in root else None
    if isinstance(target, dict) and schema["$ref"] + '"' not in json.dumps(target):
        yield {**without(schema, "$ref"), **target}


def _values(keyword: str, value: Any) -> Iterator[Any]:
    if keyword == "type" and isinstance(value, list):
        yield from value
    if keyword == "type" and value == "number":
        yield "integer"
    if keyword == "pattern":
        yield from _patterns(value)
    elif keyword in ("const", "enum"):
        yield from (each for each in _constants(value) if each != [] or keyword == "const")
    elif isinstance(value, list):
        yield from (list(kept) for kept in cuts(tuple(value)) if kept)
    elif keyword in (*MAPS, *DEFINITIONS, "dependentRequired"):
        yield from (dict(kept) for kept in cuts(tuple(value.items())) if kept)
    elif type(value) in (int, float):
        yield from _constants(value)


def _constants(value: Any) -> Iterator[Any]:
    if isinstance(value, str):
        yield from ("".join(kept) for kept in cuts(tuple(value)))
    elif isinstance(value, list | dict):
        items = tuple(value.items() if isinstance(value, dict) else enumerate(value))
        for kept in cuts(items):
            yield dict(kept) if isinstance(value, dict) else [item for _, item in kept]
        yield from (
            put(value, (key,), each) for key, item in items[:4] for each in _constants(item)
        )
    elif type(value) in (int, float):
        plainer = dict.fromkeys([0, 1, 2, abs(value), int(value), int(value / 2)])
        yield from (n for n in plainer if abs(n) <= abs(value) and repr(n) != repr(value))


def _patterns(text: str) -> Iterator[str]:
    branches = ecma.read(text) or ()
    anchors = {("^" if each.starts else "", "$" if each.ends else "") for each in branches}
    if len(anchors) == 1:
        start, end = anchors.pop()
        parts = tuple(branch.pattern for branch in branches)
        whole = Regex(Either(parts) if parts[1:] else parts[0])
        for each in simpler_nodes(whole, simpler_schemas):
            yield start + source(Sequence((each.pattern,))) + end
