"""Smaller chats, for the reducer."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from ...targets.http.portable import is_json
from .case import (
    PLAIN_ANSWER,
    PLAIN_CALL,
    PLAIN_FORMAT,
    PLAIN_REASONING,
    PLAIN_TEXT,
    PLAIN_TOOL,
    Call,
    Chat,
    Opening,
    Tool,
    Turn,
    calls_of,
    closed,
)
from .generate import schema_of


def smaller(case: Chat, usual: Opening | None) -> Iterator[Chat]:
    for changes in _changes(case, usual):
        with suppress(ValueError):  # of a chat that makes no sense
            yield replace(case, **changes)


def _changes(case: Chat, usual: Opening | None) -> Iterator[dict[str, Any]]:
    yield {"deltas": ()}
    yield from ({"turns": (turn,)} for turn in case.turns)
    yield {"cut": None}
    yield {"spacing": "", "variant": 0}
    if not (case.spacing or case.variant):  # only a grammar vouches for those
        yield {"tool_choice": "auto", "strict": False}
        yield {"strict": False}
    yield {"tool_choice": "auto"}
    yield {"tool_choice": "required" if case.is_forced else case.tool_choice}
    yield from _of_turn(case) if len(case.turns) == 1 else ()
    yield from ({"parallel": True}, {"response_format": None}, {"spacing": ""}, {"variant": 0})
    yield from ({"marker_tokens": False}, {"split_markers": False}, {"opening": usual})
    yield {"reasoning": PLAIN_REASONING if case.opening else ""}
    if case.deltas:
        yield from ({"deltas": sizes} for sizes in ((1,), (1000,), (max(case.deltas),)))


def _of_turn(case: Chat) -> Iterator[dict[str, Any]]:
    (turn,) = case.turns
    calls = calls_of(turn)
    if calls:
        plain = tuple(PLAIN_CALL if isinstance(each, Call) else each for each in turn)
        yield {"turns": (plain,), "tools": (PLAIN_TOOL,)} if not calls[1:] else {}
    for place, part in enumerate(turn):
        if turn[1:]:
            yield {"turns": (turn[:place] + turn[place + 1 :],)}
        if isinstance(part, str) and not case.response_format:
            yield {"turns": (_with(turn, place, PLAIN_TEXT),)}
        elif isinstance(part, str) and is_json(part):
            yield {"turns": (_with(turn, place, PLAIN_ANSWER),), "response_format": PLAIN_FORMAT}
    called = {each.name for each in calls}
    yield {"tools": tuple(each for each in case.tools if each.name in called) or case.tools[:1]}
    for place, call in enumerate(turn):
        is_alone = isinstance(call, Call) and [each.name for each in calls].count(call.name) == 1
        if isinstance(call, Call) and is_alone and (tool := case.tool(call.name)):
            for simpler, its in _of_call(call, tool):
                tools = tuple(its if each is tool else each for each in case.tools)
                if len({each.name for each in tools}) == len(tools):
                    yield {"turns": (_with(turn, place, simpler),), "tools": tools}


def _with(turn: Turn, place: int, part: str | Call) -> Turn:
    return *turn[:place], part, *turn[place + 1 :]


def _of_call(call: Call, tool: Tool) -> Iterator[tuple[Call, Tool]]:
    """With its tool, whose schema is kept or else made plain."""
    schema, arguments = tool.parameters or {}, call.arguments
    declared = schema.get("properties", {})
    definitions = {key: schema[key] for key in schema.keys() & {"$defs"}}

    def only(values: dict[str, Any], schemas: dict[str, Any]) -> tuple[Call, Tool]:
        kept = definitions if "$ref" in json.dumps(schemas) else {}
        return Call(call.name, values), Tool(tool.name, closed(schemas, **kept))

    if not call.name.isalpha():
        yield replace(call, name=PLAIN_TOOL.name), replace(tool, name=PLAIN_TOOL.name)
    yield only(PLAIN_CALL.arguments, {"city": {"type": "string"}})
    for key, value in arguments.items() if len(arguments) > 1 else ():
        yield only({key: value}, {key: declared.get(key, schema_of(value))})
    for key, value in arguments.items() if len(arguments) == 1 else ():
        own = declared.get(key, schema_of(value))
        yield only({key: value}, {key: schema_of(value)})
        if not (key.isascii() and key.isalpha()):
            yield only({"v": value}, {"v": own})
        for part in _parts(value) if own == schema_of(value) else ():
            yield only({key: part}, {key: schema_of(part)})


def _parts(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        yield from value.values() if isinstance(value, dict) else value
    if isinstance(value, str):
        odd = (each for each in dict.fromkeys(value) if not (each.isascii() and each.isalnum()))
        yield from (f"a{each}b" for each in odd)
    else:
        yield 1
