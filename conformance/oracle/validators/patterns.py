"""Regexes, with no verdict where engines read a class differently."""

from functools import lru_cache

import regex
from msgspec.structs import replace

from ...core.constraint import Regex
from ...core.constraint.pattern import Chars, Text
from ...core.constraint.tree import Node, rewrite

SECONDS = 2  # for a pattern that backtracks without end

_SHORTHAND = regex.compile(r"\\[dDwWsSbB]")
_BEYOND_ASCII = regex.compile("[\x0b\x1c-\x1f\x80-\U0010ffff]")
# Escapes and classes are passed over, to find the `$` and `.` that are operators.
_PIECE = regex.compile(r"\\c[A-Za-z]|\\.|\[\^?(?:\\.|[^\]\\])*\]|[$.]", regex.DOTALL)
_DOTS = "[^\n\r\u2028\u2029]", r"[\s\S]"


class UnspecifiedError(Exception):
    """The contract does not say whether this output is valid."""


def matches_whole(constraint: Regex, text: str) -> bool:
    return matches(_plain_text(constraint), text, whole=True)


@lru_cache(maxsize=256)
def _plain_text(constraint: Regex) -> str:
    """Without the spellings that only ECMA-262 has."""

    def plain(node: Node) -> Node:
        return replace(node, spelling="") if isinstance(node, Text | Chars) else node

    return rewrite(constraint, plain).text


def matches(pattern: str, text: str, whole: bool = False, partial: bool = False) -> bool:
    """With `partial`, the start of a match counts."""
    verdicts = {
        _matches(pattern, text, whole, partial, dot, width)
        for dot in (_DOTS if "." in pattern else _DOTS[:1])
        for width in ((regex.ASCII, regex.UNICODE) if "\\" in pattern else (regex.ASCII,))
    }
    # Two readings that refuse it do not rule out a third, with some classes wide and others not.
    disputed = _SHORTHAND.search(pattern) and _BEYOND_ASCII.search(text)
    if len(verdicts) > 1 or (disputed and verdicts == {False}):
        raise UnspecifiedError
    return verdicts.pop()


def _matches(pattern: str, text: str, whole: bool, partial: bool, dot: str, width: int) -> bool:
    def as_ecma(piece: regex.Match[str]) -> str:
        if piece[0].startswith(r"\c") and piece[0][2:]:
            return f"\\x{ord(piece[0][2]) % 32:02x}"
        return {"$": r"\Z", ".": dot, "[]": "(?!)", "[^]": _DOTS[1]}.get(piece[0], piece[0])

    try:
        compiled = regex.compile(_PIECE.sub(as_ecma, pattern), width)
        find = compiled.fullmatch if whole else compiled.search
        return bool(find(text, partial=partial, timeout=SECONDS))
    except (regex.error, TimeoutError) as error:
        raise UnspecifiedError from error
