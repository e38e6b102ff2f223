"""A test's cases, which are made once for all of its targets."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice, takewhile
from random import Random
from typing import Any, NamedTuple, TypeVar

from hypothesis import strategies as st

from conformance.campaign.draw import draw
from conformance.core import vocabulary
from conformance.core.budgets import OF_DECODINGS
from conformance.core.constraint import Constraint
from conformance.core.dialect import Dialect
from conformance.core.operations import Case, Op, Route
from conformance.oracle.reference import Reference
from conformance.strategies.vocabularies import Entry, tailored
from .decodings import DIALECTS, decoding, draw_outputs, set_up
from .trace import Plan, Trace

T = TypeVar("T")
U = TypeVar("U")

MOST_KEPT = 100  # the budget up to which references stay in memory between targets


class Prepared(NamedTuple):
    case: Case
    kept: Reference | None

    def reference(self) -> Reference:
        return self.kept or Reference(self.case.constraint, vocabulary.load(self.case.vocabulary))


@dataclass
class Cases:
    entries: list[Entry]
    budget: int  # constraints, for a share of 1
    seed: str
    made: dict[str, list[Any]]  # by the name of each part of the test
    standard_budget: int = 0  # for `more`

    def drawn(
        self,
        strategy: st.SearchStrategy[T],
        share: float,
        prepare: Callable[[T, Random], U | None],
        part: str = "",
    ) -> list[U]:
        return self._made(strategy, range(self._count(share)), prepare, part)

    def more(
        self,
        reached: Callable[[], bool],
        strategy: st.SearchStrategy[T],
        share: float,
        prepare: Callable[[T, Random], U | None],
    ) -> Iterator[U]:
        """Where a quick run's cases miss a clause, those of a standard run until one reaches it.

        Chance then never costs a quick run its verdict.
        """
        if self.budget < self.standard_budget and not reached():
            if "standard" not in self.made:
                standard = replace(self, budget=self.standard_budget, made={})
                self.made["standard"] = standard.drawn(strategy, share, prepare)
            yield from takewhile(lambda _: not reached(), self.made["standard"])

    def spread(
        self,
        kinds: dict[str, st.SearchStrategy[T]],
        rounds: float,
        prepare: Callable[[T, Random], U | None],
    ) -> list[U]:
        """Each kind `rounds` times in a standard run. None comes twice until each has come once."""
        order = Random(self.seed).sample(list(kinds), len(kinds))
        share = rounds * len(kinds) / OF_DECODINGS["standard"]
        counts = Counter(islice(cycle(order), self._count(share)))
        # Hypothesis begins with the plainest example, which is the same for every seed.
        parts = (self._made(kinds[k], range(1, n + 1), prepare, k) for k, n in counts.items())
        return [each for part in parts for each in part]

    def _count(self, share: float) -> int:
        return max(1, round(share * self.budget))

    def _made(
        self,
        strategy: st.SearchStrategy[T],
        numbers: range,
        prepare: Callable[[T, Random], U | None],
        part: str,
    ) -> list[U]:
        if part not in self.made:
            name = self.seed + part
            examples = draw(st.tuples(strategy, st.integers(0, 2**32)), numbers.stop, name)
            wanted = islice(enumerate(examples), numbers.start, None)
            rngs = ((each, Random(f"{name} {n} {seed}")) for n, (each, seed) in wanted)
            self.made[part] = list(filter(None, (prepare(*pair) for pair in rngs)))
        return self.made[part]

    def traces(
        self, plan: Plan, told: Route, count: int, constraint: Constraint, rng: Random
    ) -> Prepared:
        source, stop_ids = rng.choice(self.entries)
        reference = Reference(constraint, vocabulary.load(source))
        ops: list[Op] = []
        for _ in range(count):
            plan(Trace(reference, stop_ids, rng, ops))
        return self.prepared(Case(source, stop_ids, told, constraint, tuple(ops)), reference)

    def outputs(
        self,
        constraint: Constraint,
        rng: Random,
        dialects: Sequence[Dialect] = DIALECTS,
        entry: Entry | None = None,
    ) -> Prepared | None:
        if not (made := set_up(constraint, entry or rng.choice(self.entries))):
            return None
        case, reference = made
        outputs = draw_outputs(reference, case.stop_ids, rng, dialects)
        return self.prepared(decoding(case, outputs), reference)

    def tailored_outputs(self, constraint: Constraint, rng: Random) -> Prepared | None:
        """On a vocabulary that has pieces of this constraint's own outputs."""
        entry = rng.choice(self.entries)
        if not (first := self.outputs(constraint, rng, DIALECTS[:3], entry)):
            return None
        texts = [vocabulary.load(entry.source).text(op.tokens[:-1]) for op in first.case.ops]
        return self.outputs(constraint, rng, DIALECTS[:3], tailored(entry, texts, rng))

    def given(self, constraint: Constraint, outputs: list[str], narrowing: str = "") -> Prepared:
        """With outputs that are not drawn, and so on the plainest vocabulary."""
        stop, encoded = vocabulary.BYTES.eos, (output.encode() for output in outputs)
        case = Case(vocabulary.BYTES, (stop,), "tokenizer", constraint, ())
        return Prepared(decoding(case, [(*text, stop) for text in encoded], narrowing), None)

    def prepared(self, case: Case, reference: Reference) -> Prepared:
        return Prepared(case, reference if self.budget <= MOST_KEPT else None)
