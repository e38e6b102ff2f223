"""Reads and spells structural tags with xgrammar, in the environment of an engine under test."""

from __future__ import annotations

import json
from functools import cache
from itertools import product
from typing import Any

import xgrammar

_STOP, _SPACES = 256, b" \n\t\r"
_LONGEST = 4000  # bytes of a call's arguments
_PADDINGS = [bytes(each) for count in range(4) for each in product(_SPACES, repeat=count)]


def built_in_formats() -> list[str]:
    formats = getattr(xgrammar, "builtin_structural_tag", None)
    return list(getattr(formats, "_structural_tag_registry", ()))


def built_in_tag(name: str, tools: list[Any], choice: Any) -> list[str]:
    tag = xgrammar.get_model_structural_tag(name, tools, choice, reasoning=False)
    return ["structural_tag", tag.model_dump_json()]


def admits(part: dict[str, Any], text: str) -> bool:
    """Whether a format of a structural tag lets this text finish."""
    matcher = _matcher(part)
    return bool(matcher.accept_string(text) and matcher.accept_token(_STOP))


def spell(part: dict[str, Any], space: str) -> str:
    """A short text that the format lets finish, with `space` wherever it may stand."""
    matcher, text = _matcher(part), b""
    while len(text) < _LONGEST:
        needed = next(each for each in _PADDINGS if _may_follow(matcher, each))
        spaced = space.encode() + needed
        text += (padding := spaced if space and _may_follow(matcher, spaced) else needed)
        matcher.accept_string(padding)
        if (token := _next_visible(matcher)) == _STOP:
            return text.decode()
        matcher.accept_token(token)
        text += bytes([token])
    raise ValueError("the format does not come to an end")


def _may_follow(matcher: Any, padding: bytes) -> bool:
    """Whether this white space may come next, and then something else."""
    if not padding:
        return _next_visible(matcher) >= 0
    if not matcher.accept_string(padding):
        return False
    token = _next_visible(matcher)
    matcher.rollback(1)
    return token >= 0


def _next_visible(matcher: Any) -> int:
    """The stop or a closing bracket, or else the lowest byte that is no white space, or -1."""
    mask = _byte_compiler()[1]
    matcher.fill_next_token_bitmask(mask)
    bits = int.from_bytes(mask.numpy().tobytes(), "little") & ~sum(1 << each for each in _SPACES)
    lowest = (bits & -bits).bit_length() - 1
    return next((token for token in (_STOP, *b"]}") if bits >> token & 1), lowest)


@cache
def _byte_compiler() -> tuple[Any, Any]:
    tokens = [*(bytes([each]) for each in range(256)), b"<eos>"]
    vocabulary = xgrammar.TokenizerInfo(tokens, stop_token_ids=[_STOP])
    compiler = xgrammar.GrammarCompiler(vocabulary, max_threads=1, cache_limit_bytes=32 << 20)
    return compiler, xgrammar.allocate_token_bitmask(1, len(tokens))


def _matcher(part: dict[str, Any]) -> Any:
    tag = json.dumps({"type": "structural_tag", "format": part}, ensure_ascii=False)
    return xgrammar.GrammarMatcher(_byte_compiler()[0].compile_structural_tag(tag))
