"""Reads the `pattern` of a schema, the one place where a regex arrives as text."""

import re
import warnings
from functools import lru_cache
from re import _parser
from typing import Any, NamedTuple

from .pattern import Chars, Dot, Either, Pattern, Repeat, Sequence, Text

# Syntax that Python's parser accepts, but reads differently from ECMA-262.
_MISREAD = re.compile(r"\\[AZaNU0-9]|\{,|\(\?[^:]|\[\^?\]|\[:|[*+?}]\+")
_SHORTHANDS = {"DIGIT": "d", "WORD": "w", "SPACE": "s"}


class Branch(NamedTuple):
    """One alternative of a pattern, and whether `^` and `$` tie it to each end."""

    starts: bool
    pattern: Pattern
    ends: bool


@lru_cache(maxsize=1024)
def read(text: str) -> tuple[Branch, ...] | None:
    """None for lookarounds, back-references, inner anchors and whatever else is not modelled."""
    if _MISREAD.search(re.sub(r"\\[^A-Za-z0-9]", "_", text)):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return tuple(_branches(list(_parser.parse(text)), False, False))
    except (re.error, ValueError, OverflowError):
        return None


def _branches(items: list[Any], starts: bool, ends: bool) -> list[Branch]:
    while items and str(items[0][1]) == "AT_BEGINNING":
        items, starts = items[1:], True
    while items and str(items[-1][1]) == "AT_END":
        items, ends = items[:-1], True
    match [(str(kind), value) for kind, value in items]:
        case [("SUBPATTERN", (_, _, _, inner))]:
            return _branches(list(inner), starts, ends)
        case [("BRANCH", (_, options))]:
            return [each for option in options for each in _branches(list(option), starts, ends)]
    return [Branch(starts, _sequence(items), ends)]


def _sequence(items: Any) -> Pattern:
    parts = tuple(_item(str(kind), value) for kind, value in items)
    return Sequence(parts) if len(parts) > 1 else parts[0] if parts else Text("")


def _item(kind: str, value: Any) -> Pattern:
    match kind:
        case "LITERAL":
            return Text(_char(value))
        case "NOT_LITERAL":
            return Chars((_char(value) * 2,), negated=True)
        case "ANY":
            return Dot()
        case "IN":
            return _class([(str(name), each) for name, each in value])
        case "BRANCH":
            return Either(tuple(map(_sequence, value[1])))
        case "SUBPATTERN":
            return _sequence(value[3])
        case "MAX_REPEAT" | "MIN_REPEAT":
            most = None if value[1] is _parser.MAXREPEAT else value[1]
            return Repeat(_sequence(value[2]), value[0], most, lazy=kind == "MIN_REPEAT")
    raise ValueError(kind)


def _class(members: list[tuple[str, Any]]) -> Chars:
    spans = [v if k == "RANGE" else (v, v) for k, v in members if k in ("RANGE", "LITERAL")]
    names = (str(value).split("_") for kind, value in members if kind == "CATEGORY")
    letters = (_SHORTHANDS[n[-1]].upper() if "NOT" in n else _SHORTHANDS[n[-1]] for n in names)
    ranges = tuple(_char(low) + _char(high) for low, high in spans)
    return Chars(ranges, members[0][0] == "NEGATE", "".join(letters))


def _char(point: int) -> str:
    if 0xD800 <= point <= 0xDFFF:
        raise ValueError("half of a surrogate pair")
    return chr(point)
