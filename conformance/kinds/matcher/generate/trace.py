"""The building blocks from which suites write their traces.

Nothing here talks to a target. A `Matcher` records operations, and keeps track of where a correct
backend would be, so that the next ones make sense. The judge goes by what really happened.
"""

from collections.abc import Callable, Iterable
from itertools import pairwise
from random import Random

from ....core.operations import Op, OpName
from ....oracle.reference import Position, Positions, Reference
from ....strategies.walk import Walker


class Trace:
    def __init__(
        self, reference: Reference, stop_ids: tuple[int, ...], rng: Random, ops: list[Op]
    ) -> None:
        self.constraint = reference.constraint
        self.vocabulary = reference.vocabulary
        self.stop_ids = stop_ids
        self.rng = rng
        self.walker = Walker(reference, stop_ids, rng)
        self.positions = Positions(self.walker.start, stop_ids)
        self.ops = ops

    def new(self, how: OpName = "new") -> "Matcher":
        return Matcher(self, how, [()])

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def stop(self) -> int:
        return self.stop_ids[0] if self.chance(0.7) else self.rng.choice(self.stop_ids)

    def junk(self) -> list[int]:
        """What a draft model guesses when it is wrong."""
        ordinary = self.vocabulary.ids("ordinary")
        count = self.rng.randint(1, 3)
        return [
            self.stop() if self.chance(0.15) else self.rng.choice(ordinary) for _ in range(count)
        ]

    def prefix(self, tokens: list[int]) -> list[int]:
        return tokens[: self.rng.randint(0, len(tokens))]

    def split(self, tokens: list[int]) -> list[list[int]]:
        cuts = [0, *(i for i in range(1, len(tokens)) if self.chance(0.3)), len(tokens)]
        return [tokens[a:b] for a, b in pairwise(cuts) if a < b]


Plan = Callable[[Trace], None]


class Matcher:
    def __init__(
        self, trace: Trace, how: OpName, steps: list[tuple[int, ...]], others: tuple[int, ...] = ()
    ) -> None:
        self.trace = trace
        self.number = 1 + max((op.matcher for op in trace.ops), default=-1)
        self._steps = steps  # the history after each step that a rollback counts
        trace.ops.append(Op(how, self.number, others=others))

    @property
    def history(self) -> tuple[int, ...]:
        return self._steps[-1]

    @property
    def depth(self) -> int:
        return len(self._steps) - 1

    @property
    def terminated(self) -> bool:
        return bool(self.history) and self.history[-1] in self.trace.stop_ids

    @property
    def position(self) -> Position:
        return self.position_after([])

    def position_after(self, tokens: Iterable[int]) -> Position:
        return self.trace.positions.at((*self.history, *tokens))

    # Tokens to continue with.

    def rest(self) -> list[int]:
        """The rest of a valid output, without a stop id."""
        walker, position = self.trace.walker, self.position
        if position.awaiting and self.trace.chance(0.8):
            return walker.into_tag(position)
        return walker.completion(position)

    def wrong(self, after: list[int]) -> list[int]:
        """`after`, then a token that is illegal there if one is found, then more."""
        illegal = self.trace.walker.illegal(self.position_after(after))
        return [*after, *([] if illegal is None else [illegal]), *self.trace.junk()[1:]]

    def draft(self) -> list[int]:
        """What a draft model might guess: right for a while, then wrong or past the end."""
        trace, rest = self.trace, self.rest()
        kind = trace.rng.random()
        if kind < 0.35:
            return trace.prefix(rest) or rest or [trace.stop()]
        if kind < 0.7:
            return self.wrong(trace.prefix(rest)) or trace.junk()
        return [*rest, trace.stop(), *trace.prefix(trace.junk())]

    # Operations.

    def ask(self, op: OpName, tokens: Iterable[int] = ()) -> None:
        self.trace.ops.append(Op(op, self.number, tuple(tokens)))

    def mask(self) -> None:
        self.ask("flags" if self.terminated else "mask")

    def accept(self, tokens: Iterable[int], how: OpName = "accept") -> None:
        tokens = tuple(tokens)
        if not tokens or self.terminated:
            return
        self.ask(how, tokens)
        self._take(tokens, how)

    def _take(self, tokens: tuple[int, ...], how: OpName) -> None:
        before = list(self._steps)
        for token in tokens:
            stop = token in self.trace.stop_ids
            if self.terminated or not (
                self.position.complete if stop else self.position_after([token]).promised
            ):
                break
            self._steps.append((*self.history, token))
        if how == "accept_text":  # one step, or none
            whole = len(self._steps) - len(before) == len(tokens)
            self._steps = [*before, self.history] if whole else before

    def accept_watching(self, tokens: Iterable[int]) -> None:
        """With a mask before each token and after the last, as in ordinary decoding."""
        for token in tokens:
            self.mask()
            self.accept([token])
        self.mask()

    def draft_masks(self, *drafts: list[int]) -> None:
        """The drafts are merged into a tree on their common prefixes."""
        paths = list(dict.fromkeys(tuple(d[: n + 1]) for d in drafts for n in range(len(d))))
        parents = tuple(paths.index(path[:-1]) if path[:-1] else -1 for path in paths)
        tokens = tuple(path[-1] for path in paths)
        self.trace.ops.append(Op("draft_masks", self.number, tokens, parents=parents))

    def mask_together(self, others: Iterable["Matcher"]) -> None:
        if numbers := tuple(other.number for other in others):
            self.trace.ops.append(Op("mask_together", self.number, others=numbers))

    def rollback(self, count: int) -> None:
        self.trace.ops.append(Op("rollback", self.number, count=count))
        self._undo(count)

    def _undo(self, count: int) -> None:
        del self._steps[max(len(self._steps) - count, 1) :]

    def together(
        self, how: OpName, others: list["Matcher"], tokens: Iterable[int] = (), count: int = 0
    ) -> None:
        op = Op(how, self.number, tuple(tokens), count, others=tuple(m.number for m in others))
        self.trace.ops.append(op)
        for matcher, part in zip([self, *others], op.apart(), strict=True):
            matcher._take(part.tokens, part.op)
            matcher._undo(count)

    def reset(self) -> None:
        self.ask("reset")
        del self._steps[1:]

    def fork(self) -> "Matcher":
        return Matcher(self.trace, "fork", list(self._steps), others=(self.number,))
