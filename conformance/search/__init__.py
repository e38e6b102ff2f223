"""What a suite calls: generate cases once, put them to a target, and keep what comes of it."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import get_args

import pytest
from hypothesis import strategies as st

from .. import vocabulary
from ..case import Case, Op, Route
from ..constraint import Constraint
from ..generate.trace import Plan, Trace
from ..generate.vocabularies import Entry
from ..reference import Reference
from .draw import draw
from .inquiry import Inquiry, Prepared

# Runs a test for each way to tell a backend its stop ids, and for not telling it.
however_told = pytest.mark.parametrize("told", get_args(Route))


def clauses(*ids: str) -> pytest.MarkDecorator:
    """Marks the clauses whose situations a test sets out to reach."""
    return pytest.mark.clauses(*ids)


@dataclass
class Search:
    inquiry: Inquiry
    clauses: tuple[str, ...]
    label: str  # of the vocabularies, in results
    entries: list[Entry]
    budget: int  # constraints, for a share of 1
    seed: str
    shared: dict[tuple[str, str], list[Prepared]]  # the latest cases, for the next target

    def only(
        self, what: str, has: Callable[[vocabulary.Vocabulary, tuple[int, ...]], object]
    ) -> None:
        """Keep to the vocabularies that have `what`."""
        self.entries = [e for e in self.entries if has(vocabulary.load(e.source), e.stop_ids)]
        if not self.entries:
            pytest.skip(f"it needs a vocabulary with {what}")

    def __call__(
        self,
        constraints: st.SearchStrategy[Constraint],
        plan: Plan,
        *,
        told: Route = "tokenizer",
        share: float = 1,
        traces: int = 5,
    ) -> None:
        key = self.seed, self.label
        if key not in self.shared:
            count = max(1, round(share * self.budget))
            drawn = draw(st.tuples(constraints, st.integers(0, 2**32)), count, self.seed)
            self.shared.clear()
            self.shared[key] = [
                self._expand(constraint, Random(f"{self.seed} {index} {seed}"), plan, told, traces)
                for index, (constraint, seed) in enumerate(drawn)
            ]
        findings = self.inquiry.investigate(self.shared[key], self.clauses, self.label)
        if failures := [finding for finding in findings if self.inquiry.fails_gate(finding)]:
            lines = (f"{each.violation.clause} ({each.violation.cause})" for each in failures)
            pytest.fail("\n".join(lines), pytrace=False)

    def _expand(
        self, constraint: Constraint, rng: Random, plan: Plan, told: Route, traces: int
    ) -> Prepared:
        source, stop_ids = rng.choice(self.entries)
        reference = Reference(constraint, vocabulary.load(source))
        ops: list[Op] = []
        for _ in range(traces):
            plan(Trace(reference, stop_ids, rng, ops))
        return Case(source, stop_ids, told, constraint, tuple(ops)), reference
