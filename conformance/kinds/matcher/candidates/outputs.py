"""Simpler versions of an output, which keep its spelling and as much of its tokens as they can."""

import re
from collections.abc import Iterator
from itertools import accumulate, islice

from ....core.vocabulary import Vocabulary
from ....core.vocabulary.tokens import Tokens
from ....strategies.simpler.trees import cuts

Span = tuple[int, int]

_LEXEME = re.compile(rb'"(?:\\.|[^"\\])*"|-?\d[\d.eE+-]*|true|false|null|[\[\]{}]', re.DOTALL)
_CHARACTER = re.compile(rb"\\u[0-9a-fA-F]{4}|\\.|[\xc0-\xff][\x80-\xbf]*|.", re.DOTALL)
_MEMBER_BEFORE = re.compile(rb'("(?:\\.|[^"\\])*"\s*:\s*)?\Z', re.DOTALL)
MOST_PLACES = 40


class Output:
    def __init__(self, vocabulary: Vocabulary, tokens: Tokens, stop_ids: Tokens) -> None:
        self._vocabulary, self._tokens, self._stop_ids = vocabulary, tokens, stop_ids
        self._text = vocabulary.text(tokens)

    def parts(self) -> Iterator[tuple[bytes, Tokens]]:
        """Each JSON value in the output, outermost first, with its key and colon if it has them."""
        for start, end in self._values():
            if (start, end) != (0, len(self._text)) and (kept := self._kept(start, end)):
                yield self._key_before(start), kept

    def _key_before(self, start: int) -> bytes:
        key = _MEMBER_BEFORE.search(self._text[max(start - 200, 0) : start])
        return key[0] if key else b""

    def simpler(self) -> Iterator[Tokens]:
        text = self._text
        if all(map(self._vocabulary.is_text, self._tokens)):
            yield from self._joined(self._vocabulary.spell(text, self._stop_ids))
        for start, end in self._values():
            first = start - len(self._key_before(start))
            if text[end:].startswith(b","):
                yield from self._edit(first, end + 1)
            else:
                yield from self._edit(len(text[:first].removesuffix(b",")), end)
            for plain in (b"0", b'""', b"null") if end - start > 4 else (b"0",):
                yield from self._edit(start, end, plain)
        yield from islice(cuts(self._tokens), 2 * MOST_PLACES)
        characters = [each.span() for each in _CHARACTER.finditer(text)][-MOST_PLACES:]
        for start, end in characters:
            yield from self._edit(start, end)
        for start, end in characters:
            if end - start > 1 or not 0x20 <= text[start] < 0x7F:
                yield from self._edit(start, end, self._unescaped(text[start:end]) or b"a")

    def _unescaped(self, character: bytes) -> bytes | None:
        is_ascii = character.startswith(b"\\u00") and character[4:5] in b"34567"
        return bytes([int(character[4:], 16)]) if is_ascii else None

    def _values(self) -> list[Span]:
        opened, spans = [], []
        for lexeme in _LEXEME.finditer(self._text):
            if lexeme[0] in b"[{":
                opened.append(lexeme.start())
            elif lexeme[0] in b"]}":
                if opened:
                    spans.append((opened.pop(), lexeme.end()))
            elif not self._text[lexeme.end() :].lstrip().startswith(b":"):  # not a key
                spans.append(lexeme.span())
        return sorted(spans, key=lambda span: span[0] - span[1])

    def _edit(self, start: int, end: int, new: bytes = b"") -> Iterator[Tokens]:
        middle = self._vocabulary.spell(new, self._stop_ids)
        return self._joined(self._kept(0, start), middle, self._kept(end, len(self._text)))

    def _joined(self, *parts: Tokens | None) -> Iterator[Tokens]:
        if None not in parts:
            yield tuple(token for part in parts for token in part or ())

    def _kept(self, start: int, end: int) -> Tokens | None:
        """The tokens in this span. A token that the span cuts is spelled byte by byte."""
        kept: Tokens = ()
        lengths = [len(self._vocabulary.texts[token]) for token in self._tokens]
        for token, length, stop in zip(self._tokens, lengths, accumulate(lengths), strict=True):
            inside = self._text[max(start, stop - length) : min(end, stop)]
            whole = len(inside) == length
            spelled = (token,) if whole else self._vocabulary.spell(inside, self._stop_ids)
            if spelled is None:
                return None
            kept += spelled
        return kept
