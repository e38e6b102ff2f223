"""What a run keeps about one thing under test: its findings, and a tally for each cell."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from typing import Generic

from conformance.core.contract import CLAUSES, family
from conformance.core.results import BLOCKED, Cell
from conformance.core.violation import Violation
from conformance.kinds.matcher.case import violations_of
from conformance.kinds.matcher.judge import Judgement
from conformance.targets import Spec
from conformance.targets.transcript import Device
from .counts import Obstacle, Tally, refused
from .findings import C, Finding, Findings

Label = str | None  # of a vocabulary. A kernel's cells have none.


class Ledger(ABC, Generic[C]):
    kernel_name: str | None = None

    def __init__(self, spec: Spec, families: tuple[str, ...], causes: Findings[C]) -> None:
        self.spec = spec
        self.families = families
        self.causes = causes
        self.counted = 0  # cases
        self.refusals: Counter[str] = Counter()
        self.tallies: dict[tuple[str, Label], Tally] = defaultdict(Tally)  # by clause and label

    @property
    def device(self) -> Device:
        return "cpu"

    @abstractmethod
    def takes(self, case: object) -> bool:
        """Whether a stored case is for this part of the target."""

    @abstractmethod
    def judge_again(self, case: C) -> Judgement:
        """A stored case."""

    def replay(self, case: C, clause: str) -> list[Violation]:
        """Its violations of `clause`. Raises `UnavailableError` if it shows nothing about that."""
        return violations_of(clause, self.judge_again(case), self.spec.id)

    @property
    def findings(self) -> list[Finding[C]]:
        """Any death, and those in the families asked for. The rest only explain what they block."""
        chosen = filter(self._is_reported, self.causes.all)
        order = list(CLAUSES)
        return sorted(chosen, key=lambda f: (order.index(f.violation.clause), f.violation.cause))

    def tally(self, judgement: Judgement, clauses: tuple[str, ...], label: Label) -> None:
        """One more case, of a test that aims at `clauses`."""
        self.counted += 1
        self.refusals.update([judgement.refused] if judgement.refused else [])
        violated = {violation.clause for violation in judgement.violations}
        for clause in judgement.held | violated:
            self.tallies[clause, label].cases += 1
            self.tallies[clause, label].held += clause not in violated
        for tally in (self.tallies[clause, label] for clause in clauses):
            tally.timeouts += bool(judgement.timed_out)
            tally.over_limits += judgement.over_limit
            if judgement.no_control and judgement.on_any_vocabulary:
                tally.inconclusive = refused(judgement.no_control)

    def has_reached(self, clauses: tuple[str, ...], label: Label) -> bool:
        return all(self.tallies[clause, label].cases for clause in clauses)

    def in_baseline(self, finding: Finding[C]) -> bool:
        return bool(self.causes.known(finding.violation))

    def fails_gate(self, finding: Finding[C]) -> bool:
        must = finding.violation.level == "MUST"
        return must and finding in self.findings and not self.in_baseline(finding)

    def cell(self, clause: str, label: Label) -> Cell:
        tally = self.tallies[clause, label]
        failed = any(
            f.violation.clause == clause and (label is None or label in f.vocabularies)
            for f in self.findings
        )
        blocker = tally.violated and self.causes.explaining(tally.violated)
        outcome, reason, gap = tally.outcome(failed, self.blocked_by(blocker) if blocker else None)
        cell = Cell(self.spec.id, clause, label, outcome, tally.cases, tally.timeouts, reason)
        cell.gap, cell.over_limits = gap, tally.over_limits
        return cell

    def add_missed(self, case: C, violation: Violation, label: Label) -> None:
        """A baseline entry that still fails is a finding, even if this search did not meet it."""
        if not self.causes.explaining(violation):
            self.causes.add(case, violation).met_in([label], None)
            self.tallies[violation.clause, label].cases += 1

    def blocked_by(self, finding: Finding[C]) -> Obstacle:
        """A fault that the gate never gets to see excuses nothing."""
        clause = finding.violation.clause
        reason = f"{BLOCKED} {clause} ({finding.violation.cause})"
        if self._is_reported(finding) or self.in_baseline(finding):
            return Obstacle("not-run", reason)
        return refused(f"{reason}; add --suite {family(clause)}")

    def _is_reported(self, finding: Finding[C]) -> bool:
        violation = finding.violation
        return family(violation.clause) in self.families or violation.check == "alive"
