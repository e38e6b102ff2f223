"""Sets of characters, and the bytes that spell them in UTF-8 and in JSON strings."""

from collections.abc import Iterable, Iterator

from .terms import Term, Terms

# Inclusive ranges of code points.
Ranges = list[tuple[int, int]]

UNICODE: Ranges = [(0, 0xD7FF), (0xE000, 0x10FFFF)]

# First and last code point, the lead byte's marker and the length.
_UTF8 = [(0, 0x7F, 0, 1), (0x80, 0x7FF, 0xC0, 2), (0x800, 0xFFFF, 0xE0, 3)]
_UTF8.append((0x10000, 0x10FFFF, 0xF0, 4))


def points(text: Iterable[str]) -> Ranges:
    return [(ord(char), ord(char)) for char in text]


def without(ranges: Ranges, removed: Ranges) -> Ranges:
    for start, end in removed:
        pieces = [((lo, min(hi, start - 1)), (max(lo, end + 1), hi)) for lo, hi in ranges]
        ranges = [(lo, hi) for pair in pieces for lo, hi in pair if lo <= hi]
    return ranges


def within(ranges: Ranges, start: int, end: int) -> Ranges:
    return [(max(lo, start), min(hi, end)) for lo, hi in ranges if lo <= end and hi >= start]


def utf8(terms: Terms, ranges: Ranges) -> Term:
    """One character of `ranges`, well formed."""
    return terms.memo(("utf8", *ranges), lambda: _utf8(terms, ranges))


def _utf8(terms: Terms, ranges: Ranges) -> Term:
    options = []
    scalars = without(ranges, [(0xD800, 0xDFFF)])
    for first, last, marker, length in _UTF8:
        for lo, hi in within(scalars, first, last):
            for lead, *rest in _digits(lo, hi, 64, length):
                tail = (terms.between(0x80 + digits[0], 0x80 + digits[-1]) for digits in rest)
                options.append(terms.seq(terms.between(marker + lead[0], marker + lead[-1]), *tail))
    return terms.alt(*options)


def unicode_escape(terms: Terms, ranges: Ranges) -> Term:
    r"""One character of `ranges` as `\uXXXX`, or as two of those."""
    options = [_code_unit(terms, lo, hi) for lo, hi in within(ranges, 0, 0xFFFF)]
    for lo, hi in within(ranges, 0x10000, 0x10FFFF):
        for high, low in _digits(lo - 0x10000, hi - 0x10000, 1024, 2):
            first = _code_unit(terms, 0xD800 + high[0], 0xD800 + high[-1])
            options.append(terms.seq(first, _code_unit(terms, 0xDC00 + low[0], 0xDC00 + low[-1])))
    return terms.alt(*options)


def _code_unit(terms: Terms, lo: int, hi: int) -> Term:
    def hexadecimal(digits: range) -> Term:
        lower = b"0123456789abcdef"[digits.start : digits.stop]
        return terms.one_of(lower + lower.upper())

    numbers = (terms.seq(*map(hexadecimal, places)) for places in _digits(lo, hi, 16, 4))
    return terms.seq(terms.literal(b"\\u"), terms.alt(*numbers))


def _digits(lo: int, hi: int, base: int, length: int) -> Iterator[list[range]]:
    """Cut `lo..hi` into blocks in which each digit ranges independently of the others."""
    if length == 1:
        yield [range(lo, hi + 1)]
        return
    unit = base ** (length - 1)
    whole = range(-(-lo // unit), (hi + 1) // unit)
    if whole:
        yield [whole, *[range(base)] * (length - 1)]
    for lead in dict.fromkeys((lo // unit, hi // unit)):
        if lead not in whole:
            start, end = max(lo - lead * unit, 0), min(hi - lead * unit, unit - 1)
            for rest in _digits(start, end, base, length - 1):
                yield [range(lead, lead + 1), *rest]
