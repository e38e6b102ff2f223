"""The features of a chat that a fault might depend on, and what each means."""

import json
from collections.abc import Iterator
from typing import Any

from ...core.constraint.schema import types
from ...targets.http.portable import is_json
from .case import Call, Chat, Turn, calls_of, text_of
from .route import MARKER

MEANINGS = {
    "forced": "a `tool_choice` that forces a call",
    "named": "a named `tool_choice`",
    "none": "`tool_choice: none`",
    "strict": "`strict` tools",
    "one-call": "`parallel_tool_calls: false`",
    "response-format": "a `response_format`",
    "choices": "`n` above 1",
    "several-calls": "several calls",
    "same-tool": "two calls of one tool",
    "prose": "text beside a call",
    "prose-after": "text after a call",
    "json-text": "text that is JSON",
    "marker-like": "text that begins like a marker",
    "odd-name": "a tool's name that is more than letters",
    "odd-key": "an argument's name that is more than letters",
    "no-arguments": "a call with no arguments",
    "several-arguments": "several arguments",
    "not-a-string": "a value that is not a string",
    "null": "a null",
    "fraction": "a number with a fraction",
    "container": "an array or an object",
    "empty": "an empty value",
    "padding": "white space at the edge of a string",
    "escapes": "a character that JSON escapes",
    "non-ascii": "a character beyond ASCII",
    "punctuation": "punctuation in a string",
    "literal-text": "a string that reads as JSON",
    "marker": "a string that holds a marker of the format",
    "marker-token": "a tokenizer in which that marker is a token that is not special",
    "$ref": "a `$ref`",
    "union": "a choice of types",
    "allOf": "an `allOf`",
    "listed": "an `enum` or a `const`",
    "untyped": "a value whose schema has no `type`",
    "undeclared-key": "an argument that `properties` does not list",
    "spacing": "white space that the grammar allows",
    "variant": "another of the grammar's ways to write a call",
    "streamed": "streaming",
    "long-deltas": "deltas of several tokens",
    "split-marker": "a tokenizer that spells a marker in several tokens",
    "cut": "a cut at the token limit",
    "opening:prompt": "a chat template that opens the reasoning",
    "opening:model": "a model that opens the reasoning itself",
    "opening:skipped": "a model that skips the reasoning",
    "opening:closed": "thinking switched off",
    "opening:absent": "thinking switched off, by a template that writes no markers",
    "no-reasoning": "reasoning that is empty",
}
_OF_SCHEMAS = {"$ref": "$ref", "anyOf": "union", "oneOf": "union", "allOf": "allOf"}
_OF_SCHEMAS |= {"enum": "listed", "const": "listed"}


def meaning(trait: str) -> str:
    if trait.startswith("with:"):
        return f"the tool parser {trait.removeprefix('with:')}"
    return MEANINGS[trait]


def traits_of(case: Chat, usual_opening: str | None) -> frozenset[str]:
    """Those of its stream are left to `of_stream`."""
    present = {
        "forced": case.is_forced,
        "named": case.tool_choice == "named",
        "none": case.tool_choice == "none",
        "strict": case.strict,
        "one-call": not case.parallel,
        "response-format": case.response_format,
        "choices": case.turns[1:],
        "spacing": case.spacing,
        "variant": case.variant,
        "marker-token": case.marker_tokens,
        "cut": case.cut,
        "split-marker": case.cut and case.split_markers,
        f"opening:{case.opening}": case.opening not in (None, usual_opening),
        "no-reasoning": case.opening in ("prompt", "model") and not case.reasoning,
        f"with:{case.tool_parser}": case.tool_parser and case.reasoning_parser,
    }
    found = {name for name, value in present.items() if value}
    found.update(_of_text(case.reasoning))
    return frozenset(found.union(*(_of_turn(case, turn) for turn in case.turns)))


def of_stream(case: Chat) -> frozenset[str]:
    present = {"long-deltas": max(case.deltas) > 1, "split-marker": case.split_markers}
    return frozenset(name for name, value in present.items() if value)


def _of_turn(case: Chat, turn: Turn) -> Iterator[str]:
    calls, text = calls_of(turn), text_of(turn)
    if calls[1:]:
        yield "several-calls"
    if len({each.name for each in calls}) < len(calls):
        yield "same-tool"
    if calls and text:
        yield "prose"
    if calls and text_of(turn[turn.index(calls[0]) :]):
        yield "prose-after"
    if case.response_format and is_json(text):
        yield from _of_value(json.loads(text), is_root=True)
    else:
        yield from _of_text(text)
    for call in calls:
        yield from _of_call(case, call)


def _of_text(text: str) -> Iterator[str]:
    if is_json(text):
        yield "json-text"
    elif set(text) & set("<[{`"):
        yield "marker-like"
    if not text.isascii():
        yield "non-ascii"


def _of_call(case: Chat, call: Call) -> Iterator[str]:
    if not call.name.isalpha():
        yield "odd-name"
    if len(call.arguments) != 1:
        yield "several-arguments" if call.arguments else "no-arguments"
    yield from _of_value(call.arguments, is_root=True)
    if (tool := case.tool(call.name)) and tool.parameters:
        declared = tool.parameters.get("properties", {})
        for key in call.arguments:
            yield from _of_schema(declared[key]) if key in declared else ["undeclared-key"]


def _of_schema(schema: dict[str, Any]) -> Iterator[str]:
    yield from (trait for keyword, trait in _OF_SCHEMAS.items() if keyword in schema)
    if "type" in schema and len(types(schema)) > 1:
        yield "union"
    if schema.keys().isdisjoint(["type", "$ref", "anyOf", "oneOf", "allOf"]):
        yield "untyped"


def _of_value(value: Any, is_root: bool = False) -> Iterator[str]:
    if isinstance(value, str):
        yield from _of_string(value)
        return
    is_container = isinstance(value, dict | list)
    present = {
        "not-a-string": True,
        "null": value is None,
        "fraction": isinstance(value, float),
        "container": is_container,
        "empty": is_container and not value,
    }
    yield from (name for name, has in present.items() if has and not is_root)
    if isinstance(value, dict) and not all(key.isascii() and key.isalpha() for key in value):
        yield "odd-key"
    for each in value.values() if isinstance(value, dict) else value if is_container else ():
        yield from _of_value(each)


def _of_string(value: str) -> Iterator[str]:
    if MARKER.fullmatch(value[1:-1]):
        yield "marker"
        return
    present = {
        "empty": not value,
        "padding": value != value.strip(),
        "escapes": json.dumps(value, ensure_ascii=False)[1:-1] != value,
        "non-ascii": not value.isascii(),
        "punctuation": not set(value).isdisjoint("<>&{}[](),:='"),
        "literal-text": is_json(value),
    }
    yield from (name for name, has in present.items() if has)
