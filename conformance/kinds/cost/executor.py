"""Measures a case's two loads on a target, and judges their ratio."""

import math
from typing import Self

from msgspec.structs import replace

from ...campaign.findings import Counterexample, RootCause
from ...campaign.interfaces import Executor
from ...core import vocabulary
from ...core.check_result import CheckResult, Obstacle
from ...core.constraint import as_request, features
from ...core.faults import fault_id
from ...core.results import Finding
from ...core.violation import Violation
from ...targets import Target
from ...worker.meter import MOST_SECONDS
from .case import CLAUSES, FLOORS, CostCase, Load, Measure
from .render import render_finding, title, violation_of

ROUNDS = 3  # of a ratio that looks too high
# A search reports what is this far past its limit, and a replay anything past it. A baseline takes
# what lies halfway. So noise neither adds a finding to an unchanged build's nor makes one stale.
MARGIN = 2.0
SLOWER = 3.5  # than the earlier build, by which a build is worse

_NO_FIGURE = Obstacle("unsupported", "the target does not take the case, or not in time")

Costs = tuple[float, float]  # of the subject, and of the control


class CostExecutor(Executor[CostCase]):
    clauses = tuple(CLAUSES.values())

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.target = target
        self.is_compared = False  # with a build that the user named
        self.margin = MARGIN
        self._latest: dict[str, float] = {}  # the subject's cost, by the case that was checked last

    def affords(self, case: CostCase) -> bool:
        return features.costs(case.subject.constraint).isdisjoint(self.target.profile.costly)

    def check(self, case: CostCase, patient: bool = False) -> CheckResult:
        limit = case.limit * (self.margin if case.control and not patient else 1)
        costs: Costs = math.inf, math.inf
        for _ in range(ROUNDS):
            if not (more := self._costs(case)):
                return CheckResult(skipped=_NO_FIGURE)
            costs = min(costs[0], more[0]), min(costs[1], more[1])
            self._latest = {repr(case): costs[0]}
            if costs[0] <= limit * costs[1]:
                is_given_up = case.measure == "compile" and costs[0] >= MOST_SECONDS
                return (
                    CheckResult(skipped=_NO_FIGURE)
                    if is_given_up
                    else CheckResult(held={case.clause})
                )
        return CheckResult([violation_of(case, *costs)])

    def _costs(self, case: CostCase) -> Costs | None:
        subject, control = (self._cost(case.measure, load) for load in (case.subject, case.control))
        if subject is None or control is None:
            return None
        return subject, max(control, FLOORS[case.measure]) if case.control else control

    def _cost(self, measure: Measure, load: Load | None) -> float | None:
        if not load:  # a byte is a byte on any machine
            return 1 if measure == "memory" else self.target.yardstick()
        words = vocabulary.load(load.vocabulary)
        return self.target.cost(measure, words, as_request(load.constraint), load.tokens)

    def where_it_differs(self, other: Self, case: CostCase) -> CostCase | None:
        """If this build stays far slower, a case whose limit lies midway between the two."""
        ours, theirs = (each._latest.get(repr(case)) for each in (self, other))
        floor = FLOORS[case.measure]
        if not (self.is_compared and case.control and ours and theirs):
            return None
        alone, best = replace(case, control=None), [(math.inf, math.inf)] * 2
        for _ in range(ROUNDS):
            if ours < SLOWER * max(theirs, floor):
                return None
            for side, each in enumerate((self, other)):
                if not (more := each._costs(alone)):
                    return None
                best[side] = min(best[side][0], more[0]), min(best[side][1], more[1])
            (ours, our_unit), (theirs, their_unit) = best
        new, old = ours / our_unit, max(theirs, floor) / their_unit
        if min(new / old, ours / max(theirs, floor)) < SLOWER:
            return None
        return replace(alone, limit=float(f"{math.sqrt(new * old):.3g}"))

    def confirm(self, case: CostCase, violation: Violation) -> str:
        return f"The backend's own process shows it, as the least of {ROUNDS} rounds of repeats."

    def root_cause(self, found: Counterexample[CostCase]) -> RootCause:
        violation = found.violation
        fault = fault_id(self.target.owner, None, violation.clause, violation.cause)
        return RootCause(fault, title(found.case))

    def render(self, found: Counterexample[CostCase]) -> tuple[Finding, str]:
        return render_finding(self.target, found)

    def blocks(self, violation: Violation, clause: str) -> bool:
        return violation.clause == clause
