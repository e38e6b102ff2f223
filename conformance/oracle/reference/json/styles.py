"""JSON under a compiler's options: its compact text, with a gap put between each two lexemes."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from ....core.constraint import Styled
from ....core.dialect import Dialect
from ..terms import Term, Terms, members
from . import JsonLowering

_OPENERS, _CLOSERS = b"[{", b"]}"
_MARKS = b'[]{},:"\\'


def lower_styled(terms: Terms, style: Styled, dialect: Dialect, wide: bool) -> Term:
    any_order = dialect.any_key_order or style.any_order
    compact = replace(dialect, whitespace="", any_key_order=any_order)
    schema = style.laxest if wide else style.content.schema
    whole = JsonLowering(terms, schema, compact, wide).document()
    return _Layout(terms, style, dialect.whitespace.encode()).rest(whole, _Place())


class _Place(NamedTuple):
    last: bytes = b""  # the mark that the text ends on, or `0` inside a number or a word
    depth: int = 0  # counted only where it is indented
    string: bytes | None = None  # inside one, as much of its end as may begin an excluded word
    escaped: bool = False


class _Layout:
    def __init__(self, terms: Terms, style: Styled, whitespace: bytes) -> None:
        self._terms, self._style = terms, style
        self._space = terms.repeat(terms.one_of(whitespace), 0, style.most_spaces)
        self._excludes = tuple(word.encode() for word in style.excludes)
        self._singled_out = {*_MARKS, *b"".join(self._excludes)}

    def rest(self, compact: Term, place: _Place) -> Term:
        terms = self._terms

        def options() -> Iterator[Term]:
            if compact.accepts:
                yield terms.empty
            for byte_set, after in sorted(compact.moves, key=lambda move: len(move[1].example)):
                listed = members(byte_set)
                others = bytes(byte for byte in listed if byte not in self._singled_out)
                for alike in [*(bytes([b]) for b in listed if b in self._singled_out), others]:
                    if alike and (there := self._after(place, alike[:1])):
                        gap = self._gap(place, alike[:1])
                        yield terms.seq(gap, terms.one_of(alike), self.rest(after, there))

        return terms.choice((self, compact, place), options)

    def _after(self, place: _Place, byte: bytes) -> _Place | None:
        if place.string is None:
            change = (byte in _OPENERS) - (byte in _CLOSERS) if self._style.indent else 0
            last = byte if byte in _MARKS else b"0"
            return _Place(last, place.depth + change, b"" if byte == b'"' else None)
        if byte == b'"' and not place.escaped:
            return place._replace(string=None)
        text = place.string + byte
        if text.endswith(self._excludes):
            return None
        while text and not any(word.startswith(text) for word in self._excludes):
            text = text[1:]
        return place._replace(string=text, escaped=byte == b"\\" and not place.escaped)

    def _gap(self, place: _Place, byte: bytes) -> Term:
        """What stands before this byte."""
        last, style = place.last, self._style
        if place.string is not None or not last or (last == b"0" and byte not in _MARKS):
            return self._terms.empty
        if not style.separators:
            return self._space
        gap = dict(zip((b",", b":"), style.separators, strict=True)).get(last, "")[1:]
        opens, closes = last in _OPENERS, byte in _CLOSERS
        if style.indent and (last == b"," or opens != closes):
            gap += "\n" + " " * style.indent * (place.depth - closes)
        return self._terms.literal(gap.encode())
