"""The spellings of JSON's strings, numbers and punctuation, on one side of the reference."""

import json
from collections.abc import Iterable
from functools import cached_property

from ..dialect import Dialect
from .characters import UNICODE, Ranges, points, unicode_escape, utf8, within, without
from .terms import Term, Terms

SHORT_ESCAPES = dict(zip('"\\/\b\f\n\r\t', '"\\/bfnrt', strict=True))
NEVER_RAW = [(0, 0x1F), *points('"\\')]
DIGITS = b"0123456789"


class JsonText:
    """With `wide` set this is *may*, which also takes whatever is unspecified or not modelled."""

    def __init__(self, terms: Terms, dialect: Dialect, wide: bool) -> None:
        self.terms = terms
        self.dialect = dialect
        self.wide = wide
        self.space = terms.repeat(terms.one_of(dialect.whitespace.encode()))
        self.quote = terms.literal(b'"')

    def mark(self, punctuation: bytes) -> Term:
        """A bracket, comma or colon, and the space after it."""
        return self.terms.seq(self.terms.literal(punctuation), self.space)

    @cached_property
    def string(self) -> Term:
        return self.terms.seq(self.quote, self._rest_of_string)

    # Most spellings of most strings are never visited, so these are rules, built on first use.

    def exactly(self, text: str) -> Term:
        terms, plain = self.terms, json.dumps(text, ensure_ascii=False).encode()
        if not self.dialect.respelled_literals:
            return terms.literal(plain)

        def body() -> Term:
            characters = (self._character(points(char)) for char in text)
            return terms.alt(terms.literal(plain), terms.seq(self.quote, *characters, self.quote))

        return terms.rule((self, "exactly", text), plain, body)

    def any_string_but(self, excluded: Iterable[str]) -> Term:
        return self.terms.seq(self.quote, self._rest_unlike(tuple(excluded)))

    def _rest_unlike(self, suffixes: tuple[str, ...]) -> Term:
        terms = self.terms

        def body() -> Term:
            firsts = list(dict.fromkeys(suffix[0] for suffix in suffixes if suffix))
            options = [] if "" in suffixes else [self.quote]
            for first in firsts:
                later = self._rest_unlike(tuple(s[1:] for s in suffixes if s.startswith(first)))
                options.append(terms.seq(self._character(points(first)), later))
            other = self._or_lone_surrogate(self._character(without(UNICODE, points(firsts))))
            return terms.alt(*options, terms.seq(other, self._rest_of_string))

        longer_than_any = b"_" * (1 + max(map(len, suffixes), default=0)) + b'"'
        return terms.rule((self, "unlike", suffixes), longer_than_any, body)

    @cached_property
    def number(self) -> Term:
        terms = self.terms
        digits = terms.repeat(terms.one_of(DIGITS), 1)
        fraction = terms.seq(terms.literal(b"."), digits)
        exponent = terms.seq(terms.one_of(b"eE"), self._optional(terms.one_of(b"+-")), digits)
        return terms.seq(self._signed, self._optional(fraction), self._optional(exponent))

    @cached_property
    def integer(self) -> Term:
        if self.wide:  # 1.5e1 is an integer, so any number can still become one
            return self.number
        if self.dialect.integer_forms:
            return self.terms.seq(self._signed, self._zero_fraction)
        return self.terms.alt(self.terms.literal(b"0"), self.terms.seq(self._minus, self._positive))

    def integer_equal_to(self, value: int) -> Term:
        plain = self.terms.literal(str(value).encode())
        if self.wide:
            return self.terms.alt(plain, self.number)
        return self.terms.seq(plain, self._zero_fraction) if self.dialect.integer_forms else plain

    @cached_property
    def _rest_of_string(self) -> Term:
        character = self._or_lone_surrogate(self._character(UNICODE))
        return self.terms.seq(self.terms.repeat(character), self.quote)

    def _character(self, ranges: Ranges) -> Term:
        terms = self.terms
        escaped_only = NEVER_RAW if self.dialect.raw_controls else [*NEVER_RAW, (0x7F, 0x9F)]
        letters = (
            ord(letter)
            for char, letter in SHORT_ESCAPES.items()
            if within(ranges, ord(char), ord(char))
        )
        return terms.alt(
            utf8(terms, without(ranges, escaped_only)),
            terms.seq(terms.literal(b"\\"), terms.one_of(letters)),
            unicode_escape(terms, ranges) if self.dialect.unicode_escapes else terms.dead,
        )

    def _or_lone_surrogate(self, character: Term) -> Term:
        if not self.wide:
            return character
        return self.terms.alt(character, unicode_escape(self.terms, [(0xD800, 0xDFFF)]))

    def _optional(self, term: Term) -> Term:
        return self.terms.repeat(term, 0, 1)

    @property
    def _minus(self) -> Term:
        return self._optional(self.terms.literal(b"-"))

    @property
    def _positive(self) -> Term:
        terms = self.terms
        return terms.seq(terms.one_of(DIGITS[1:]), terms.repeat(terms.one_of(DIGITS)))

    @property
    def _signed(self) -> Term:
        return self.terms.seq(self._minus, self.terms.alt(self.terms.literal(b"0"), self._positive))

    @property
    def _zero_fraction(self) -> Term:
        zeros = self.terms.repeat(self.terms.literal(b"0"))
        return self._optional(self.terms.seq(self.terms.literal(b".0"), zeros))
