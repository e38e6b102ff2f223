"""One byte-level term language, whose derivatives are the states of a lazy automaton.

Terms are hash-consed, so equal states are one object and what is learned about a state is kept.
Every term but `dead` matches something, which makes "can still become valid" an identity check.
"""

from collections.abc import Callable, Hashable, Iterable
from functools import cached_property

from ..errors import UsageError

LONGEST_EXAMPLE = 100_000

# A set of bytes is a bit field. A byte that the constraint spells out has a second bit, `LITERAL`
# places up, so that stepping by `byte + LITERAL` follows literals only.
LITERAL = 256

# Disjoint sets of bytes, each with the term that is left after one of them.
Moves = list[tuple[int, "Term"]]


class Term:
    def __init__(self, number: int, key: Hashable, example: bytes, derive: Callable[[], Moves]):
        self.number = number
        self.key = key
        self.example = example  # a short match, which is empty if the empty text matches
        self.options: tuple[Term, ...] = (self,)  # of an alternation
        self.pair: tuple[Term, Term] | None = None  # of a sequence
        self._derive = derive

    @property
    def accepts(self) -> bool:
        return not self.example

    @cached_property
    def moves(self) -> Moves:
        return self._derive()


class Terms:
    """Makes and owns the terms of one constraint. Their caches go when it goes."""

    def __init__(self) -> None:
        self.all: list[Term] = []
        self._interned: dict[Hashable, Term] = {}
        self.dead = self._intern("dead", b"matches nothing", list)
        self.empty = self._intern("empty", b"", list)

    def step(self, term: Term, symbols: Iterable[int]) -> Term:
        for symbol in symbols:
            for byte_set, rest in term.moves:
                if byte_set >> symbol & 1:
                    term = rest
                    break
            else:
                return self.dead
        return term

    def one_of(self, values: Iterable[int]) -> Term:
        return self._byte(sum(1 << value for value in set(values)))

    def between(self, first: int, last: int) -> Term:
        return self._byte((2 << last) - (1 << first))

    def literal(self, text: bytes) -> Term:
        return self.seq(*(self._byte(1 << byte | 1 << (byte + LITERAL)) for byte in text))

    def seq(self, *parts: Term) -> Term:
        if self.dead in parts:
            return self.dead
        result = parts[-1] if parts else self.empty
        for part in reversed(parts[:-1]):
            heads = []
            while part.pair:  # nest to the right, so that equal sequences are one term
                head, part = part.pair
                heads.append(head)
            for head in reversed([*heads, part]):
                result = self._pair(head, result)
        return result

    def alt(self, *parts: Term) -> Term:
        options = frozenset(o for part in parts for o in part.options if o is not self.dead)
        if len(options) < 2:
            return next(iter(options), self.dead)
        ordered = tuple(sorted(options, key=lambda o: (len(o.example), o.example, o.number)))
        term = self._intern(
            options, ordered[0].example, lambda: self._merge(o.moves for o in ordered)
        )
        term.options = ordered
        return term

    def repeat(self, part: Term, least: int = 0, most: int | None = None) -> Term:
        if part is self.dead and least:
            return self.dead
        if most == 0 or part in (self.dead, self.empty):
            return self.empty
        if part.accepts:
            least = 0
        if len(part.example) * least > LONGEST_EXAMPLE:
            raise UsageError(f"the constraint's shortest output is over {LONGEST_EXAMPLE:,} bytes")

        def derive() -> Moves:
            rest = self.repeat(part, max(least - 1, 0), None if most is None else most - 1)
            return self._then(part, rest)

        return self._intern(("repeat", part, least, most), part.example * least, derive)

    def rule(self, name: Hashable, example: bytes, body: Callable[[], Term]) -> Term:
        """A term that is built on first use, and so may refer to itself after its first byte."""
        return self._intern(name, example, lambda: body().moves)

    def _byte(self, byte_set: int) -> Term:
        if not byte_set:
            return self.dead
        lowest = (byte_set & -byte_set).bit_length() - 1
        return self._intern(byte_set, bytes([lowest]), lambda: [(byte_set, self.empty)])

    def _pair(self, head: Term, tail: Term) -> Term:
        if head is self.empty or tail is self.empty:
            return tail if head is self.empty else head
        if known := self._interned.get((head, tail)):
            return known

        def derive() -> Moves:
            moves = self._then(head, tail)
            return self._merge([moves, tail.moves]) if head.accepts else moves

        term = self._intern((head, tail), head.example + tail.example, derive)
        term.pair = head, tail
        return term

    def _then(self, head: Term, tail: Term) -> Moves:
        return [(byte_set, self.seq(rest, tail)) for byte_set, rest in head.moves]

    def _merge(self, alternatives: Iterable[Moves]) -> Moves:
        cells: list[tuple[int, list[Term]]] = []
        for moves in alternatives:
            for byte_set, rest in moves:
                split = [(cell & byte_set, [*rests, rest]) for cell, rests in cells]
                split += [(cell & ~byte_set, rests) for cell, rests in cells]
                split.append((byte_set & ~sum(cell for cell, _ in cells), [rest]))
                cells = [(cell, rests) for cell, rests in split if cell]
        return [(cell, self.alt(*rests)) for cell, rests in cells]

    def _intern(self, key: Hashable, example: bytes, derive: Callable[[], Moves]) -> Term:
        if key not in self._interned:
            self._interned[key] = Term(len(self.all), key, example, derive)
            self.all.append(self._interned[key])
        return self._interned[key]
