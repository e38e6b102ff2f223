"""Regexes, and the bodies of rules, as terms."""

from collections.abc import Callable

from ...core.constraint.pattern import (
    Chars,
    Dot,
    Either,
    Group,
    Pattern,
    Repeat,
    Rule,
    Sequence,
    Text,
    Token,
)
from .characters import UNICODE, Ranges, points, utf8, without
from .terms import Term, Terms

# Engines disagree about these, so only a wide class has them.
LINE_BREAKS = points("\n\r\u2028\u2029")
BEYOND_ASCII = [(0x0B, 0x0B), (0x1C, 0x1F), (0x80, 0x10FFFF)]

_SHORTHANDS = {
    "d": [(48, 57)],
    "w": [(48, 57), (65, 90), (95, 95), (97, 122)],
    "s": points(" \t\n\r\f"),
}


def ranges_of(node: Dot | Chars, wide: bool) -> Ranges:
    """The characters that every regex engine matches, or with `wide` that any engine does."""
    if isinstance(node, Dot):
        return UNICODE if wide else without(UNICODE, LINE_BREAKS)
    listed = [(ord(span[0]), ord(span[1])) for span in node.ranges]
    for letter in node.shorthands:
        plain = _SHORTHANDS[letter.lower()]
        sure = plain if letter.islower() else without(UNICODE, plain + BEYOND_ASCII)
        listed += sure + BEYOND_ASCII if wide != node.negated else sure
    return without(UNICODE, listed if node.negated else without(UNICODE, listed))


class RegexLowering:
    """Lowers a pattern to UTF-8, unless a subclass spells characters in some other way."""

    def __init__(self, terms: Terms, wide: bool, rule: Callable[[int], Term] | None = None) -> None:
        self.terms = terms
        self._wide = wide
        self._rule = rule

    def text(self, text: str) -> Term:
        return self.terms.literal(text.encode())

    def character(self, ranges: Ranges) -> Term:
        return utf8(self.terms, ranges)

    def lower(self, node: Pattern) -> Term:
        match node:
            case Text(text):
                return self.text(text)
            case Dot() | Chars():
                return self.character(ranges_of(node, self._wide))
            case Sequence(parts):
                return self.terms.seq(*map(self.lower, parts))
            case Either(parts):
                return self.terms.alt(*map(self.lower, parts))
            case Repeat(part, least, most):
                return self.terms.repeat(self.lower(part), least, most)
            case Group(part):
                return self.lower(part)
            case Token(token):
                return self.terms.token(token)
            case Rule(index):
                assert self._rule
                return self._rule(index)
