"""Regular expressions as trees, so that the reference needs no parser for anyone's syntax."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=0, le=10_000)]


class _Node(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, tag=str.lower):
    pass


class Text(_Node, frozen=True):
    text: str


class Dot(_Node, frozen=True):
    pass


class Chars(_Node, frozen=True):
    """A class, as inclusive ranges of two characters each: `("az", "__")` is `[a-z_]`."""

    ranges: tuple[str, ...]
    negated: bool = False

    def __post_init__(self) -> None:
        if not self.ranges or any(len(r) != 2 or r[0] > r[1] for r in self.ranges):
            raise ValueError("a class needs ranges of two characters each, the lower one first")


class Sequence(_Node, frozen=True):
    parts: Annotated[tuple[Pattern, ...], Meta(min_length=1)]


class Either(_Node, frozen=True):
    parts: Annotated[tuple[Pattern, ...], Meta(min_length=1)]


class Repeat(_Node, frozen=True):
    part: Pattern
    least: Count
    most: Count | None

    def __post_init__(self) -> None:
        if self.most is not None and self.most < self.least:
            raise ValueError("a repeat's `most` is below its `least`")


Pattern = Text | Dot | Chars | Sequence | Either | Repeat

_QUANTIFIERS = {(0, None): "*", (1, None): "+", (0, 1): "?"}
_CONTROLS = {"\n": r"\n", "\t": r"\t", "\r": r"\r"}


def source(pattern: Pattern) -> str:
    """Print in the syntax that Python, Rust and ECMA-262 share."""
    match pattern:
        case Text(text):
            return _escape(text, r"\.^$|?*+()[]{}")
        case Dot():
            return "."
        case Chars(ranges, negated):
            spans = ("-".join(_escape(end, r"\^-[]") for end in dict.fromkeys(r)) for r in ranges)
            return f"[{'^' * negated}{''.join(spans)}]"
        case Sequence(parts):
            return "".join(f"({source(p)})" if isinstance(p, Either) else source(p) for p in parts)
        case Either(parts):
            return "|".join(map(source, parts))
        case Repeat(part, least, most):
            atomic = isinstance(part, Dot | Chars) or (
                isinstance(part, Text) and len(part.text) == 1
            )
            bounds = f"{{{least},{'' if most is None else most}}}"
            body = source(part) if atomic else f"({source(part)})"
            return body + _QUANTIFIERS.get((least, most), bounds)


def _escape(text: str, reserved: str) -> str:
    return "".join("\\" + c if c in reserved else _CONTROLS.get(c, c) for c in text)
