"""What a suite calls: generate cases once, put them to a target, and keep what comes of it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, get_args

import pytest
from hypothesis import strategies as st

from conformance.campaign.findings import C, Finding
from conformance.campaign.ledger import Ledger
from conformance.core import vocabulary
from conformance.core.constraint import Constraint
from conformance.core.dialect import NARROWEST
from conformance.core.operations import Route
from conformance.core.results import GENERATED
from conformance.strategies.features import Pairs
from .agreement import Side
from .executor import Inquiry
from .generate.cases import Cases, Prepared
from .generate.trace import Plan
from .keywords import Probe
from .sweep import Survey

Constraints = st.SearchStrategy[Constraint]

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
    cases: Cases
    earlier: list[Inquiry]  # the targets that have already run this test

    def only(
        self, what: str, has: Callable[[vocabulary.Vocabulary, tuple[int, ...]], object]
    ) -> None:
        """Keep to the vocabularies that have `what`."""
        cases = self.cases
        cases.entries = [e for e in cases.entries if has(vocabulary.load(e.source), e.stop_ids)]
        if not cases.entries:
            pytest.skip(f"it needs a vocabulary with {what}")

    def once(self) -> None:
        """For a test in which the vocabulary plays no part."""
        if self.label != GENERATED:
            pytest.skip("it is checked on the generated vocabularies")

    def __call__(
        self,
        constraints: Constraints,
        plan: Plan,
        *,
        told: Route = "tokenizer",
        share: float = 1,
        traces: int = 5,
    ) -> None:
        drawing = constraints, share, partial(self.cases.traces, plan, told, traces)
        reached = partial(self.inquiry.has_reached, self.clauses, self.label)
        self._check(chain(self.cases.drawn(*drawing), self.cases.more(reached, *drawing)))

    def decode(self, constraints: Constraints, share: float = 1) -> None:
        """Decode valid outputs, judge every bit of every mask on the way, and follow each lead."""
        self._check(self.cases.drawn(constraints, share, self.cases.outputs))

    def decode_kinds(
        self, kinds: dict[str, Constraints], rounds: float = 1, tailored: bool = False
    ) -> None:
        """As `decode`, where chance would leave some kinds out."""
        self.once()
        prepare = self.cases.tailored_outputs if tailored else self.cases.outputs
        self._check(self.cases.spread(kinds, rounds, prepare))

    def decode_each(self, constraints: Iterable[Constraint]) -> None:
        self._check(self.cases.given(each, []) for each in constraints)

    def probe(self, narrowings: dict[str, tuple[Constraint, list[str]]]) -> None:
        """Decode outputs that need one more freedom than every backend gives."""
        self._check(
            (self.cases.given(*probe, name) for name, probe in narrowings.items()), survey=False
        )

    def measure(self, features: dict[str, Pairs], share: float) -> None:
        """Fill in the keyword table. Where the budget allows, survey the masks as well."""
        inquiry, probes = self.inquiry, []
        for name, pairs in features.items():
            measure = inquiry.measures[name]
            for probe in self.cases.drawn(pairs, share, partial(Probe.of, self.cases), name):
                probes.append(probe.prepared)
                if inquiry.affords(probe.prepared.case):
                    measure.take(inquiry.target, probe)
        self._check(probes, survey=share * self.cases.budget >= 1)

    def compare(self, constraints: Constraints, share: float) -> None:
        """Set this target's masks against those of each target before it."""
        prepare = partial(self.cases.outputs, dialects=[NARROWEST] * 2)
        for prepared in self.cases.drawn(constraints, share, prepare) if self.earlier else ():
            case, reference = prepared.case, prepared.reference()
            sides = {
                each: Side(
                    Survey(each.target, case, reference), partial(each.count, reference, self.label)
                )
                for each in (*self.earlier, self.inquiry)
                if each.affords(case) and self.inquiry.affords(case)
            }
            for other in self.earlier:
                comparison = self.inquiry.comparisons[other.target.spec.id, self.label]
                if other in sides:
                    comparison.add(sides[other], sides[self.inquiry])

    def _check(self, cases: Iterable[Prepared], survey: bool = True) -> None:
        fail_on_new(self.inquiry, self.inquiry.investigate(cases, self.clauses, self.label, survey))


class NewViolations(pytest.fail.Exception):  # type: ignore[misc,name-defined]
    def __init__(self, findings: list[Finding[Any]]) -> None:
        lines = (f"{each.violation.clause} ({each.violation.cause})" for each in findings)
        super().__init__("\n".join(lines), pytrace=False)
        self.findings = findings


def fail_on_new(ledger: Ledger[C], findings: list[Finding[C]]) -> None:
    if failures := [finding for finding in findings if ledger.fails_gate(finding)]:
        raise NewViolations(failures)
