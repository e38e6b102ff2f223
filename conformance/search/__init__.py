"""What a suite calls: generate cases once, put them to a target, and keep what comes of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any, TypeVar, get_args

import pytest
from hypothesis import strategies as st
from msgspec import structs

from .. import vocabulary
from ..case import Case, Op, Route
from ..constraint import Constraint
from ..dialect import NARROWEST, WIDEST, Dialect
from ..generate.decodings import DIALECTS, decoding, draw_outputs, set_up
from ..generate.features import Pairs
from ..generate.trace import Plan, Trace
from ..generate.vocabularies import Entry
from ..reference import Reference
from ..results import GENERATED
from .agreement import Side
from .draw import draw
from .inquiry import Finding, Inquiry, Prepared
from .keywords import probe
from .survey import Survey

T = TypeVar("T")
U = TypeVar("U")

PROBE_WALKS = 12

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
    shared: dict[tuple[str, str, str], list[Any]]  # the latest cases, for the next target
    earlier: list[Inquiry]  # the targets that have already run this test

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
        self._check(
            self._drawn(
                constraints, share, lambda each, rng: self._expand(each, rng, plan, told, traces)
            )
        )

    def decode(self, constraints: st.SearchStrategy[Constraint], share: float = 1) -> None:
        """Decode valid outputs, judge every bit of every mask on the way, and follow each lead."""
        self._check(self._drawn(constraints, share, self._decoding))

    def admit(self, constraints: list[Constraint]) -> None:
        self._check(
            self._shared("", lambda: [self._decoding(each, Random(0)) for each in constraints])
        )

    def probe(self, narrowings: dict[str, st.SearchStrategy[Constraint]]) -> None:
        """Decode outputs that need one more freedom than every backend gives."""

        def prepare(name: str, constraint: Constraint, rng: Random) -> Prepared | None:
            wider = structs.replace(NARROWEST, **{name: getattr(WIDEST, name)})
            spaced = structs.replace(wider, whitespace=wider.whitespace or " ")
            return self._decoding(constraint, rng, [wider, spaced] * PROBE_WALKS, name)

        drawn = (
            self._drawn(each, 0, partial(prepare, name), name) for name, each in narrowings.items()
        )
        self._check([case for cases in drawn for case in cases])

    def measure(self, features: dict[str, Pairs], share: float) -> None:
        """Fill in the keyword table, and decode as well."""
        if self.label != GENERATED:
            pytest.skip("what a keyword does is measured on the generated vocabularies")
        inquiry, cases = self.inquiry, []
        for name, pairs in features.items():
            measure = inquiry.measures[name]
            for each in self._drawn(
                pairs, share, lambda pair, rng: probe(*pair, rng.choice(self.entries), rng), name
            ):
                cases.append((each.case, each.reference))
                if inquiry.affords(each.case):
                    measure.take(inquiry.target, each)
        self._check(cases)

    def compare(self, constraints: st.SearchStrategy[Constraint], share: float) -> None:
        """Set this target's masks against those of each target before it."""
        found: list[Finding] = []

        def side(inquiry: Inquiry, case: Case, reference: Reference) -> Side:
            def shows(witness: Case) -> bool:
                findings, _ = inquiry.count(witness, reference, self.label)
                found.extend(findings if inquiry is self.inquiry else [])
                return bool(findings)

            return Side(Survey(inquiry.target, case, reference), shows)

        cases = self._drawn(constraints, share, partial(self._decoding, dialects=[NARROWEST] * 2))
        for other in self.earlier:
            comparison = self.inquiry.comparisons[other.target.spec.id, self.label]
            for case, reference in cases:
                if other.affords(case) and self.inquiry.affords(case):
                    comparison.add(
                        side(other, case, reference), side(self.inquiry, case, reference)
                    )
        self._gate(found)

    def _drawn(
        self,
        strategy: st.SearchStrategy[T],
        share: float,
        prepare: Callable[[T, Random], U | None],
        part: str = "",
    ) -> list[U]:
        def make() -> list[U | None]:
            count, name = max(1, round(share * self.budget)), f"{self.seed}{part}"
            drawn = draw(st.tuples(strategy, st.integers(0, 2**32)), count, name)
            return [
                prepare(each, Random(f"{name} {n} {seed}")) for n, (each, seed) in enumerate(drawn)
            ]

        return self._shared(part, make)

    def _shared(self, part: str, make: Callable[[], list[U | None]]) -> list[U]:
        """Made once for all of a test's targets, and dropped when the next test begins."""
        key = self.seed, self.label, part
        if key not in self.shared:
            for old in [old for old in self.shared if old[:2] != key[:2]]:
                del self.shared[old]
            self.shared[key] = [each for each in make() if each]
        return self.shared[key]

    def _check(self, cases: list[Prepared]) -> None:
        self._gate(self.inquiry.investigate(cases, self.clauses, self.label))

    def _gate(self, findings: list[Finding]) -> None:
        if failures := [finding for finding in findings if self.inquiry.fails_gate(finding)]:
            lines = (f"{each.violation.clause} ({each.violation.cause})" for each in failures)
            pytest.fail("\n".join(lines), pytrace=False)

    def _decoding(
        self,
        constraint: Constraint,
        rng: Random,
        dialects: Sequence[Dialect] = DIALECTS,
        narrowing: str = "",
    ) -> Prepared | None:
        if not (made := set_up(constraint, rng.choice(self.entries))):
            return None
        case, reference = made
        return decoding(
            case, draw_outputs(reference, case.stop_ids, rng, dialects), narrowing
        ), reference

    def _expand(
        self, constraint: Constraint, rng: Random, plan: Plan, told: Route, traces: int
    ) -> Prepared:
        source, stop_ids = rng.choice(self.entries)
        reference = Reference(constraint, vocabulary.load(source))
        ops: list[Op] = []
        for _ in range(traces):
            plan(Trace(reference, stop_ids, rng, ops))
        return Case(source, stop_ids, told, constraint, tuple(ops)), reference
