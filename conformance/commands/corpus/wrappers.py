"""Finds the schemas in tools, formats and requests, and reports any leftover constraint."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ...core.constraint.schema import DEFINITIONS, KEYWORDS, REFERENCES

_NO_ARGUMENTS = {"type": "object", "properties": {}}
_TOOL_SCHEMAS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema")
_TOOL_LISTS = ("tools", "functions", "functionDeclarations", "function_declarations")
# Where a request has a `response_format` or its like, and where it has a bare schema.
_FORMATS = (("response_format",), ("text", "format"))
_SCHEMAS = (("guided_json",), ("json_schema",), ("structured_outputs", "json"))
_SIGNS_OF_A_REQUEST = {*_TOOL_LISTS, "response_format", "guided_json", "structured_outputs"}
_PROMPTS = {"messages", "prompt", "input", "contents"}

# The fields in which servers take a constraint, and the words in the names of others.
_CONSTRAINTS = {"regex", "ebnf", "lark", "choice", "json", "json_object", "format"}
_CONSTRAINT_WORDS = ("schema", "grammar", "guided_", "structural_tag", "parameters")
_SIGNS_OF_A_SCHEMA = {"$schema", "properties", "anyOf", "oneOf", "allOf", "enum", *REFERENCES}
_TYPES = ("object", "array", "string", "number", "integer", "boolean")


class Found(NamedTuple):
    label: str
    schema: Any
    tests: Any = ()
    wrapped: bool = True  # whether a wrapper around it says that it is a schema


class Unread(NamedTuple):
    message: str


def find(value: Any) -> Iterator[Found | Unread]:
    match value:
        case list():
            yield from (found for each in value for found in find(each))
        case {"schema": schema, "tests": tests}:
            label = str(value.get("description", "")) if "meta" not in value else ""
            yield Found(label, schema, tests)
        case {"type": "function", "function": dict(inner)}:
            yield from _function(inner)
        case {"type": "json_schema", "json_schema": dict(inner)}:
            yield from find({"type": "json_schema", **inner})
        case {"type": "function"}:
            yield from _function(value)
        case {"name": str()} if any(name in value for name in _TOOL_SCHEMAS):
            yield from _function(value)
        case {"type": "json_schema"} | {"name": str(), "schema": _}:
            yield Found(str(value.get("name", "")), value.get("schema"))
        case {"type": "json_object"}:  # llama.cpp takes a schema with it
            yield Found("json_object", value.get("schema") or {"type": "object"})
        case {"type": "text"}:
            return
        case dict() if _is_request(value):
            yield from _request(value)
        case dict() if value.keys() & {*DEFINITIONS} and value.keys().isdisjoint(KEYWORDS):
            yield Unread("it has only definitions, which nothing refers to: add a `$ref` to one")
        case _:
            yield Found("", value, wrapped=False)


def _is_request(value: dict[str, Any]) -> bool:
    signs = _SIGNS_OF_A_REQUEST | (_PROMPTS if "properties" not in value else set())
    return "type" not in value and not signs.isdisjoint(value)


def _request(request: dict[str, Any]) -> Iterator[Found | Unread]:
    rest = dict(request)
    for name in _TOOL_LISTS:
        tools = rest.pop(name, None) or []
        for index, tool in enumerate(tools if isinstance(tools, list) else [tools]):
            yield from _tool(tool, f"{name}[{index}]")
    for path in _FORMATS:
        match _take(rest, path):
            case {"type": "json_schema" | "json_object" | "text"} as known:
                yield from find(known)
            case None:
                pass
            case _:
                yield _unread(".".join(path))
    for path in _SCHEMAS:
        if (schema := _take(rest, path)) is not None:
            if isinstance(schema, str):  # vLLM and SGLang take it as text too
                with suppress(ValueError, RecursionError):
                    schema = json.loads(schema)
            yield Found(".".join(path), schema)
    yield from _left_over(rest, "")


def _tool(tool: Any, where: str) -> Iterator[Found | Unread]:
    match tool:
        case {"type": "function"}:
            yield from find(tool)
        case dict() if not tool.keys().isdisjoint(_TOOL_LISTS):
            yield from _request(tool)
        case {"name": str()} if "type" not in tool or not tool.keys().isdisjoint(_TOOL_SCHEMAS):
            yield from _function(tool)
        case {"type": str()}:  # a provider's built-in tools have no schema
            yield from _left_over(tool, f"{where}.")
        case _:
            yield Unread(f"`{where}` is a tool of an unknown shape, and was not checked")


def _function(tool: dict[str, Any]) -> Iterator[Found | Unread]:
    """A tool's output schema is skipped, since it constrains no model."""
    name = str(tool.get("name", ""))
    schemas = [tool[field] for field in _TOOL_SCHEMAS if tool.get(field) not in (None, {})]
    done = (*_TOOL_SCHEMAS, "outputSchema", "output_schema", "input_examples")
    unread = list(_left_over({k: v for k, v in tool.items() if k not in done}, f"{name}."))
    yield from (Found(name, each) for each in schemas or ([] if unread else [_NO_ARGUMENTS]))
    yield from unread


def _take(request: dict[str, Any], path: tuple[str, ...]) -> Any:
    """Removes a field, and leaves the caller's inner objects as they are."""
    if not path[1:]:
        return request.pop(path[0], None)
    if not isinstance(request.get(path[0]), dict):
        return None
    request[path[0]] = inner = dict(request[path[0]])
    return _take(inner, path[1:])


def _left_over(fields: dict[str, Any], where: str) -> Iterator[Unread]:
    """Reports fields that have the name or the look of a constraint. Prompts are only data."""
    for name, value in fields.items():
        if not value or (name in _PROMPTS and not _holds_tools(value)):
            continue
        named = name in _CONSTRAINTS or any(word in name.lower() for word in _CONSTRAINT_WORDS)
        harmless = value == {"type": "text"} or (name == "format" and _is_media_type(value))
        if (named and not harmless) or _looks_like_a_schema(value):
            yield _unread(where + name)
        elif isinstance(value, dict):
            yield from _left_over(value, f"{where}{name}.")
        elif isinstance(value, list):
            yield from _left_over({f"{name}[{n}]": each for n, each in enumerate(value)}, where)


def _holds_tools(prompt: Any) -> bool:
    return isinstance(prompt, list) and any(
        isinstance(each, dict) and "tools" in each for each in prompt
    )


def _is_media_type(value: Any) -> bool:
    """Whether a `format` is a media type such as `wav`, and not Ollama's `json`."""
    return isinstance(value, str) and value != "json"


def _looks_like_a_schema(value: Any) -> bool:
    return isinstance(value, dict) and (
        value.get("type") in _TYPES or not _SIGNS_OF_A_SCHEMA.isdisjoint(value)
    )


def _unread(where: str) -> Unread:
    return Unread(f"`{where}` holds a constraint that is not read, so it was not checked")
