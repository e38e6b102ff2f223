"""Regexes and the bodies of grammar rules, as trees that print in each backend's syntax."""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta

from .tree import Node

Count = Annotated[int, Meta(ge=0, le=100_000)]
# Other ways to write the same characters, which not every syntax has. See `source`.
Spelling = Literal[
    "", "letter", "braces", "caret", "named-group", "lookahead", "lookbehind", "back-reference"
]


class Text(Node, frozen=True):
    text: str
    by_number: bool = False  # written as `\x41`
    spelling: Spelling = ""


class Dot(Node, frozen=True):
    pass


class Chars(Node, frozen=True):
    r"""A class, as inclusive ranges of two characters each: `("az", "__")` is `[a-z_]`.

    `shorthands` are the letters of `\d`, `\W` and the like.
    """

    ranges: tuple[str, ...] = ()
    negated: bool = False
    shorthands: Annotated[str, Meta(pattern="^[dDwWsS]*$")] = ""
    by_number: bool = False
    spelling: Spelling = ""

    def __post_init__(self) -> None:
        if any(len(span) != 2 or span[0] > span[1] for span in self.ranges):
            raise ValueError("a class needs ranges of two characters each, the lower one first")
        if not self.ranges and not self.shorthands:
            raise ValueError("a class is empty")


class Sequence(Node, frozen=True):
    parts: Annotated[tuple[Pattern, ...], Meta(min_length=1)]


class Either(Node, frozen=True):
    parts: Annotated[tuple[Pattern, ...], Meta(min_length=1)]


class Repeat(Node, frozen=True):
    part: Pattern
    least: Count
    most: Count | None
    lazy: bool = False  # which changes what a regex captures, and not what it matches

    def __post_init__(self) -> None:
        if self.most is not None and self.most < self.least:
            raise ValueError("a repeat's `most` is below its `least`")


class Group(Node, frozen=True):
    """`(?:...)`, where the printer would otherwise choose its own brackets."""

    part: Pattern


class Rule(Node, frozen=True):
    """In a grammar, the rule at this index."""

    index: Annotated[int, Meta(ge=0)]


class Token(Node, frozen=True):
    """In a grammar or a structural tag, the token with this id."""

    token: Annotated[int, Meta(ge=0)]


Pattern = Text | Dot | Chars | Sequence | Either | Repeat | Group | Rule | Token

CLASS_OPERATORS = r"\^-[]"
_QUANTIFIERS = {(0, None): "*", (1, None): "+", (0, 1): "?"}
_CONTROLS = {"\n": r"\n", "\t": r"\t", "\r": r"\r"}
_BY_LETTER = {"\f": r"\f", "\v": r"\v", "/": r"\/"}
_AROUND = {
    "named-group": "(?<n{1}>{0})",
    "lookahead": "(?={0}){0}",
    "lookbehind": "{0}(?<={0})",
    "back-reference": r"(?<n{1}>){0}\k<n{1}>",
}


def source(pattern: Pattern) -> str:
    """Print in the regex syntax that Python, Rust and ECMA-262 share. A `spelling` is ECMA's."""
    match pattern:
        case Text(text, by_number, spelling):
            escaped = _escape(text, r"\.^$|?*+()[]{}", by_number, spelling)
            return _AROUND.get(spelling, "{0}").format(escaped, text.encode().hex())
        case Dot():
            return "."
        case Chars((), False, letter) if len(letter) == 1:
            return "\\" + letter
        case Chars(ranges, negated, shorthands, by_number, spelling):
            how = CLASS_OPERATORS, by_number, spelling
            ends = ([_escape(c, *how) for c in dict.fromkeys(r)] for r in ranges)
            listed = "".join([*map("-".join, ends), *("\\" + letter for letter in shorthands)])
            return f"[^{listed}]" if negated else f"[{listed}]"
        case Sequence(parts):
            return "".join(f"({source(p)})" if isinstance(p, Either) else source(p) for p in parts)
        case Either(parts):
            return "|".join(map(source, parts))
        case Repeat(part):
            one_character = isinstance(part, Text) and len(part.text) == 1 and not part.spelling
            atomic = one_character or isinstance(part, Dot | Chars | Group)
            body = source(part) if atomic else f"({source(part)})"
            return body + quantifier(pattern) + ("?" if pattern.lazy else "")
        case Group(part):
            return f"(?:{source(part)})"
    raise ValueError("a regex has no rules or tokens")


def matches_empty(pattern: Pattern) -> bool:
    match pattern:
        case Sequence(parts):
            return all(map(matches_empty, parts))
        case Either(parts):
            return any(map(matches_empty, parts))
        case Repeat(part) | Group(part):
            return matches_empty(part) or (isinstance(pattern, Repeat) and not pattern.least)
    return isinstance(pattern, Text) and not pattern.text


def quantifier(repeat: Repeat) -> str:
    least, most = repeat.least, repeat.most
    bounds = f"{{{least}}}" if least == most else f"{{{least},{'' if most is None else most}}}"
    return _QUANTIFIERS.get((least, most), bounds)


def numbered(char: str) -> str:
    """The character as a numeric escape, up to U+FFFF: the syntaxes share none beyond that."""
    point = ord(char)
    return char if point > 0xFFFF else f"\\x{point:02x}" if point < 0x80 else f"\\u{point:04x}"


def _escape(text: str, reserved: str, by_number: bool, spelling: Spelling) -> str:
    def one(char: str) -> str:
        if spelling == "braces":
            return f"\\u{{{ord(char):x}}}"
        if spelling == "caret" and "\x01" <= char <= "\x1a":
            return "\\c" + chr(ord(char) + 64)
        if spelling == "letter" and char in _BY_LETTER:
            return _BY_LETTER[char]
        if by_number:
            return numbered(char)
        return "\\" + char if char in reserved else _CONTROLS.get(char, char)

    return "".join(map(one, text))
