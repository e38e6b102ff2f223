"""Structural tags, read by trying every way to cut the output."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from ...core.constraint import Grammar, Json, Regex, Styled, formats
from ...core.constraint.derived import Derived, ends_early, spelled_out, surely_meant
from ...core.constraint.formats import Format
from ...core.constraint.pattern import Token
from ...core.constraint.tree import nodes
from ...core.vocabulary.tokens import is_utf8
from .grammars import derives
from .patterns import UnspecifiedError, matches_whole
from .schemas import satisfies
from .styles import is_styled

Ends = tuple[str | Token, ...]
Stops = set[int]  # the offsets at which a match can end

_JSON_END = re.compile(rb'[\s"\]}0-9el]')


class Reader:
    """The output is valid if a strict reading takes it, and invalid if a loose one does not.

    Only the loose one allows what the contract leaves open, parts of unspecified validity, and a
    token that the constraint names being read as text.
    """

    def __init__(self, output: bytes, tokens: Sequence[tuple[int, bytes]]) -> None:
        self._output = output
        self._tokens: dict[int, tuple[int, int]] = {}  # by offset, each with where it ends
        offset = 0
        for token, text in tokens:
            self._tokens[offset] = token, offset + len(text)
            offset += len(text)

    def verdict(self, root: Format, syntax: str = "tag") -> bool:
        output, no_text = self._output, bytearray(self._output)
        named = {node.token for node in nodes(root) if isinstance(node, Token)}
        for start, (token, end) in self._tokens.items():
            if token in named:
                no_text[start:end] = b"\xff" * (end - start)
        if self._takes(surely_meant(root, syntax), bytes(no_text), loose=False):
            return True
        if self._takes(root, output, loose=True):
            raise UnspecifiedError
        return False

    def _takes(self, root: Format, output: bytes, loose: bool) -> bool:
        self._output, self._loose = output, loose
        self._known: dict[tuple[int, int, Ends], tuple[Format, Stops]] = {}
        self._plainer: dict[int, Format] = {}
        return len(self._output) in self._from([0], root, ())

    def _from(self, starts: Iterable[int], node: Format, ends: Ends) -> Stops:
        stops: Stops = set()
        for start in starts:
            if (key := (id(node), start, ends)) not in self._known:
                self._known[key] = node, set(self._read(node, start, ends))
            stops |= self._known[key][1]
        return stops

    def _read(self, node: Format, start: int, ends: Ends) -> Iterable[int]:
        inner = () if self._loose else ends
        if isinstance(node, Derived):
            if id(node) not in self._plainer:
                self._plainer[id(node)] = spelled_out(node, self._loose)
            found = sorted(self._from([start], self._plainer[id(node)], ()))
            return found[:1] if ends_early(node, self._loose) else found
        match node:
            case formats.ConstString(value):
                return self._marks([start], [value])
            case Token():
                return self._marks([start], [node])
            case Json() | Styled() | Regex() | Grammar():
                return (n for n in range(start, len(self._output) + 1) if self._is(node, start, n))
            case formats.AnyText(excludes):
                reached = self._text(start, (*excludes, *ends))
                return (stop for stop in reached if self._fits(node, start, stop))
            case formats.ExcludeToken(excluded):
                return self._free_tokens(start, (*excluded, *inner), 1)[1:]
            case formats.AnyTokens(excluded, most):
                return self._free_tokens(start, (*excluded, *ends), most)
            case formats.Sequence(elements):
                stops = {start}
                for element in elements:
                    stops = self._from(stops, element, inner)
                return stops
            case formats.Or(elements):
                return (stop for each in elements for stop in self._from([start], each, inner))
            case formats.Repeat(content, least, most):
                return _repeat(partial(self._from, node=content, ends=inner), start, least, most)
            case formats.Tag(begin, content):
                stops = self._from(self._marks([start], [begin]), content, node.ends)
                return self._marks(stops, node.ends)
            case formats.TagsWithSeparator(tags, separator, at_least_one, stop_after_first):
                stops = new = self._tags({start}, tags)
                while not stop_after_first and (
                    new := self._tags(self._marks(new, [separator]), tags) - stops
                ):
                    stops = stops | new
                return stops if at_least_one else stops | {start}
        return self._triggered(node, start, inner)

    def _triggered(self, node: Format, start: int, ends: Ends) -> Iterator[int]:
        """Where a match can end, for free text or tokens in which triggers open tags."""
        needed = False
        barred: Sequence[str | Token]
        rules: Sequence[tuple[str | Token, Format]]
        match node:
            case formats.TriggeredTags(triggers, _, needed, once, barred):
                rules = [(t, tag) for t in triggers for tag in node.opened_by(t)]
            case formats.TokenTriggeredTags(tags, barred, needed, once):
                rules = [(tag.begin, tag) for tag in tags]
            case formats.Dispatch(listed, loop, barred) | formats.TokenDispatch(
                listed, loop, barred
            ):
                rules, once = [(t, formats.Tag(t, content, "")) for t, content in listed], not loop
        avoided = (*(marker for marker, _ in rules), *barred, *ends)
        free = self._text if isinstance(avoided[0], str) else self._free_tokens
        pending = [(start, needed)]
        for origin, needs_tag in pending:
            reached = free(origin, avoided)
            if not needs_tag:
                yield from reached
            for offset in [origin] if needs_tag and not self._loose else reached:
                for marker, tag in rules:
                    past = next(iter(self._marks([offset], [marker])), None)
                    # A trigger counts only if no marker ends before it does.
                    if past and (
                        isinstance(marker, Token) or self._limit(origin, avoided) == past - 1
                    ):
                        stops = sorted(self._from([offset], tag, ()))
                        if once:
                            yield from stops
                        else:
                            pending += [(n, False) for n in stops if (n, False) not in pending]

    def _tags(self, starts: Stops, tags: Iterable[formats.Tag]) -> Stops:
        return {stop for tag in tags for stop in self._from(starts, tag, ())}

    def _marks(self, starts: Iterable[int], marks: Sequence[str | Token]) -> Stops:
        stops = set()
        for start in starts:
            token, end = self._tokens.get(start, (-1, 0))
            stops |= {end for mark in marks if mark == Token(token)}
            texts = (mark.encode() for mark in marks if isinstance(mark, str))
            stops |= {start + len(t) for t in texts if self._output.startswith(t, start)}
        return stops

    def _limit(self, start: int, barred: Iterable[str | Token]) -> int:
        """How far text can go without containing any of these."""
        texts = [each.encode() for each in barred if isinstance(each, str) and each]
        found = ((self._output.find(text, start), text) for text in texts)
        return min((at + len(text) - 1 for at, text in found if at >= 0), default=len(self._output))

    def _text(self, start: int, barred: Iterable[str | Token]) -> list[int]:
        stops = range(start, self._limit(start, barred) + 1)
        return [stop for stop in stops if self._loose or is_utf8(self._output[start:stop])]

    def _fits(self, node: formats.AnyText, start: int, stop: int) -> bool:
        if node.max_chars is None and node.max_tokens is None:
            return True
        characters = sum(not 0x80 <= byte < 0xC0 for byte in self._output[start:stop])
        spans = [(at, end) for at, (_, end) in self._tokens.items() if at < stop and end > start]
        # It is left open whether a token counts that is partly outside, or finishes a character.
        sure = [start <= at and end <= stop and self._output[at] >> 6 != 2 for at, end in spans]
        tokens = sum(sure) if self._loose else len(spans)
        limits = (characters, node.max_chars), (tokens, node.max_tokens)
        return all(most is None or count <= most for count, most in limits)

    def _free_tokens(
        self, start: int, barred: Sequence[str | Token], most: int | None = None
    ) -> list[int]:
        stops = [start]
        if self._loose and start not in self._tokens:  # the rest of a token, which need not count
            stops += [end for _, end in self._tokens.values() if end > start][:1]
        for _ in range(len(self._tokens) if most is None else most):
            if stops[-1] not in self._tokens or Token(self._tokens[stops[-1]][0]) in barred:
                break
            stops.append(self._tokens[stops[-1]][1])
        return stops

    def _is(self, node: Json | Styled | Regex | Grammar, start: int, stop: int) -> bool:
        text = self._output[start:stop]
        try:
            if isinstance(node, Json):
                return bool(_JSON_END.match(text[-1:])) and satisfies(node.schema, text)
            if isinstance(node, Styled):
                return bool(_JSON_END.match(text[-1:])) and is_styled(node, text)
            if isinstance(node, Regex):
                return matches_whole(node, text.decode())
            return derives(node, [(-1, text)])
        except UnicodeDecodeError:
            return False
        except UnspecifiedError:
            return self._loose


def _repeat(step: Callable[[Stops], Stops], start: int, least: int, most: int | None) -> Stops:
    latest = {start}
    for _ in range(least):
        latest = step(latest)
    stops, count = set(latest), least
    while latest and count != most:
        latest, count = step(latest) - stops, count + 1
        stops |= latest
    return stops
