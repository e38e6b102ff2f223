"""Free text as a term: a search for its markers, with a rule for each state."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from .characters import UNICODE, points, utf8, without
from .terms import Term, Terms

CONTINUATION = range(0x80, 0xC0)


class Awaiting(NamedTuple):
    """Names the rule for free text whose longest suffix that begins a marker is `partial`."""

    text: "FreeText"
    partial: bytes
    room: int | None


def is_awaiting(term: Term) -> bool:
    return any(isinstance(option.key, Awaiting) for option in term.options or (term,))


class FreeText:
    """Text without `excludes`, of at most `room` characters. A trigger leads out of it.

    With `any_bytes` it need not be UTF-8. With `until` it can end only through a trigger, and
    `until` is an example of such an ending.
    """

    def __init__(
        self,
        terms: Terms,
        any_bytes: bool,
        excludes: Iterable[str],
        triggers: Mapping[str, Callable[[], Term]] | None = None,
        until: bytes = b"",
    ) -> None:
        self._terms = terms
        self._until = until
        self._excludes = tuple(text.encode() for text in excludes)
        self._exits = {text.encode(): after for text, after in (triggers or {}).items()}
        self._markers = (*self._excludes, *self._exits)
        alphabet = b"".join(self._markers)
        # `_units` occur in markers. `_others` are all the rest, by how many characters they add.
        if any_bytes:
            self._units = [bytes([byte]) for byte in dict.fromkeys(alphabet)]
            others = set(range(256)) - set(alphabet)
            self._others = {
                1: terms.one_of(others.difference(CONTINUATION)),
                0: terms.one_of(others.intersection(CONTINUATION)),
            }
        else:
            self._units = [char.encode() for char in dict.fromkeys(alphabet.decode())]
            self._others = {1: utf8(terms, without(UNICODE, points(alphabet.decode())))}

    def start(self, room: int | None = None) -> Term:
        return self._state(b"", room)

    def _after(self, text: bytes, room: int | None, characters: int) -> Term:
        if text.endswith(self._excludes) or (room is not None and room < characters):
            return self._terms.dead
        while text and not any(marker.startswith(text) for marker in self._markers):
            text = text[1:]
        if text in self._exits:
            return self._exits[text]()
        return self._state(text, room and room - characters)

    def _state(self, partial: bytes, room: int | None) -> Term:
        terms = self._terms

        def body() -> Term:
            steps = [(other, self._after(b"", room, n)) for n, other in self._others.items()]
            for unit in self._units:
                characters = 0 if unit[0] in CONTINUATION else 1
                steps.append((terms.literal(unit), self._after(partial + unit, room, characters)))
            return terms.alt(*(terms.seq(*step) for step in steps))

        example = (self._others[1].example if partial and self._until else b"") + self._until
        return terms.rule(Awaiting(self, partial, room), example, body)
