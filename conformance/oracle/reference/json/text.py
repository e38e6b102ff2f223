"""The spellings of JSON's punctuation and characters, in one dialect."""

import json
import re
from functools import cached_property

from ....core.dialect import Dialect
from ..characters import UNICODE, Ranges, points, unicode_escape, utf8, within, without
from ..terms import Term, Terms

SHORT_ESCAPES = dict(zip('"\\/\b\f\n\r\t', '"\\/bfnrt', strict=True))
NEVER_RAW = [(0, 0x1F), *points('"\\')]
HIGH, LOW = (0xD800, 0xDBFF), (0xDC00, 0xDFFF)


class JsonText:
    def __init__(self, terms: Terms, dialect: Dialect) -> None:
        self.terms = terms
        self.dialect = dialect
        self.space = terms.repeat(terms.one_of(dialect.whitespace.encode()))
        self.quote = terms.literal(b'"')

    def mark(self, punctuation: bytes) -> Term:
        """A bracket, comma or colon, and the space after it."""
        return self.terms.seq(self.terms.literal(punctuation), self.space)

    @cached_property
    def string(self) -> Term:
        return self.terms.seq(self.quote, self.rest_of_string)

    @cached_property
    def rest_of_string(self) -> Term:
        character = self.character(UNICODE)
        if self.dialect.lone_surrogates:
            character = self.terms.alt(character, self._escape(HIGH, LOW))
        return self.terms.seq(self.terms.repeat(character), self.quote)

    @cached_property
    def rest_with_lone_surrogate(self) -> Term:
        """A string with a lone surrogate has no specified meaning, so no keyword rules it out."""
        terms = self.terms
        if not self.dialect.lone_surrogates:
            return terms.dead
        unpaired = terms.alt(self.character(UNICODE), self._escape(HIGH))
        after_high = terms.alt(self.quote, terms.seq(unpaired, self.rest_of_string))
        return terms.alt(
            terms.seq(self._escape(HIGH), after_high),
            terms.seq(self._escape(LOW), self.rest_of_string),
        )

    def exactly(self, text: str) -> Term:
        terms, plain = self.terms, json.dumps(text, ensure_ascii=False).encode()
        disputed = re.search("[\x7f-\x9f]", text)  # backends differ on whether to escape these
        if not self.dialect.respelled_literals:
            return terms.dead if disputed else terms.literal(plain)

        def respelled() -> Term:
            return terms.seq(self.quote, *(self.character(points(c)) for c in text), self.quote)

        def body() -> Term:  # lazy, since most spellings of most strings are never visited
            return terms.alt(terms.literal(plain), respelled())

        if disputed:
            return respelled()
        return terms.rule((self.dialect, "exactly", text), plain, body)

    def character(self, ranges: Ranges, literal: bool = False) -> Term:
        """One character. A `literal` is one that a pattern names: not all dialects respell it."""
        freely = self.dialect.respelled_literals or not literal
        name = self.dialect, freely, *ranges
        return self.terms.memo(name, lambda: self._character(ranges, freely))

    def _character(self, ranges: Ranges, freely: bool) -> Term:
        terms, dialect = self.terms, self.dialect
        escaped_only = NEVER_RAW if dialect.raw_controls else [*NEVER_RAW, (0x7F, 0x9F)]
        letters = (
            ord(letter)
            for char, letter in SHORT_ESCAPES.items()
            if within(ranges, ord(char), ord(char))
            if char != "/" or (dialect.escaped_slash and freely)
        )
        by_number = within(ranges, 0, 0x1F) if dialect.control_escapes and freely else []
        by_number += within(ranges, 0x20, 0x10FFFF) if dialect.unicode_escapes and freely else []
        return terms.alt(
            utf8(terms, without(ranges, escaped_only)),
            terms.seq(terms.literal(b"\\"), terms.one_of(letters)),
            self._escape(*by_number),
        )

    def _escape(self, *ranges: tuple[int, int]) -> Term:
        return self.terms.memo(("escape", ranges), lambda: unicode_escape(self.terms, [*ranges]))
