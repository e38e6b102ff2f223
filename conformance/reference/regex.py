"""Regexes as terms."""

from ..pattern import Chars, Dot, Either, Pattern, Repeat, Sequence, Text
from .characters import UNICODE, points, utf8, without
from .terms import Term, Terms

# Engines disagree about whether `.` matches these, so only *may* has them.
LINE_BREAKS = points("\n\r\u2028\u2029")


def lower_regex(terms: Terms, pattern: Pattern, wide: bool) -> Term:
    def lower(node: Pattern) -> Term:
        match node:
            case Text(text):
                return terms.literal(text.encode())
            case Dot():
                return utf8(terms, UNICODE if wide else without(UNICODE, LINE_BREAKS))
            case Chars(ranges, negated):
                listed = [(ord(span[0]), ord(span[1])) for span in ranges]
                return utf8(terms, without(UNICODE, listed) if negated else listed)
            case Sequence(parts):
                return terms.seq(*map(lower, parts))
            case Either(parts):
                return terms.alt(*map(lower, parts))
            case Repeat(part, least, most):
                return terms.repeat(lower(part), least, most)

    return lower(pattern)
