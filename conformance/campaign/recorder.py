"""What a campaign records: counts for each cell, and the findings that decide its outcome."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Generic, get_args

from ..core.check_result import CheckResult, Obstacle, refused, timed_out
from ..core.contract import CLAUSES, OF_TWO_BUILDS, family
from ..core.results import BLOCKED, Cell, Outcome, Standing
from ..core.text import shortened
from ..core.verdict import fails_gate
from ..core.violation import Violation
from .findings import C, Counterexample, Findings
from .interfaces import Executor

Label = str | None  # of a vocabulary, for the kinds that are tested on each


# These checks are reported, whichever families were asked for.
_ALWAYS_REPORTED = "alive", "admission", "declined"
# When no case reached a clause, the most telling of the reasons why.
_PRECEDENCE: list[Outcome] = ["timeout", "not-run", "unsupported"]


UNREACHED = Obstacle("not-run", "no case reached the situation it is about", "unreached")
INTERRUPTED = Obstacle("not-run", "the run was interrupted", "machine")


@dataclass
class ClauseCounts:
    cases: int = 0  # that reached the clause's situation
    held: int = 0
    timeouts: int = 0
    over_limits: int = 0
    aimed_at: bool = False  # by any test
    pending: int = 0  # tests of this clause that have yet to finish
    error: str | None = None
    inconclusive: Obstacle | None = None  # which stands even if some cases held
    violated: Violation | None = None  # which keeps it from passing, whichever finding explains it
    obstacles: list[Obstacle] = field(default_factory=list)

    def doubt(self, obstacle: Obstacle) -> None:
        """Keep the clause from passing. Of several reasons, the one that gates hardest stays."""
        reasons = filter(None, [self.inconclusive, obstacle])
        self.inconclusive = max(reasons, key=lambda each: (each.gap == "refused", bool(each.gap)))

    def outcome(self, failed: bool, blocked: Obstacle | None) -> Obstacle:
        if self.error:
            return Obstacle("error", self.error)
        if failed:
            return Obstacle("fail", None)
        if self.pending:
            return INTERRUPTED
        if self.inconclusive:
            return self.inconclusive
        if blocked:
            return blocked
        if self.held:
            return Obstacle("pass", None)
        return min(self.obstacles, key=lambda e: _PRECEDENCE.index(e.outcome), default=UNREACHED)


class Recorder(Generic[C]):
    def __init__(self, executor: Executor[C], families: tuple[str, ...]) -> None:
        self._executor, self._families = executor, families
        self.findings: Findings[C] = Findings()
        self.cases = 0
        self.refusals: Counter[str] = Counter()
        self.counts: dict[tuple[str, Label], ClauseCounts] = defaultdict(ClauseCounts)

    @property
    def reported(self) -> list[Counterexample[C]]:
        """Those of the families that were asked for, and those that are always reported."""
        chosen, order = filter(self._is_reported, self.findings.all), list(CLAUSES)
        return sorted(chosen, key=lambda f: (order.index(f.violation.clause), f.violation.cause))

    def count(self, result: CheckResult, clauses: tuple[str, ...], label: Label) -> None:
        """One more case, of a test that aims at `clauses`."""
        self._executor.observe(result, clauses)
        self.cases += not result.skipped
        if result.refused:
            self.refusals[result.refused] += 1
        violated = {violation.clause for violation in result.violations}
        for clause in result.held | violated:
            self.counts[clause, label].cases += 1
            self.counts[clause, label].held += clause not in violated
        for counts in (self.counts[clause, label] for clause in clauses):
            counts.timeouts += bool(result.timed_out)
            counts.over_limits += result.over_limit
            if result.inconclusive:
                counts.doubt(result.inconclusive)
        for clause, reason in result.doubts.items():
            self.counts[clause, label].doubt(timed_out(reason))
        for violation in result.violations:
            if spoiled := self._executor.spoils(violation):
                self.counts[spoiled, label].violated = violation

    def obstacle(
        self,
        clause: str,
        results: list[CheckResult],
        shown: dict[Counterexample[C], list[Violation]],
    ) -> Obstacle | None:
        """What would explain it, if a test with these results never reached the clause."""
        if reason := self._executor.unsupported.get(clause):
            return Obstacle("unsupported", reason)
        if lacking := Counter(reason for result in results for reason in result.lacking):
            return Obstacle(
                "unsupported", "; ".join(reason for reason, _ in lacking.most_common(3))
            )
        for found, violations in shown.items():
            if any(self._executor.blocks(violation, clause) for violation in violations):
                return self._blocked_by(found)
        for result in results:
            if result.timed_out:
                return timed_out(result.timed_out)
            if result.refused:
                return refused(f"the target refused: {shortened(result.refused)}")
            if result.skipped:
                return result.skipped
        return next(
            (Obstacle("unsupported", r.unsupported) for r in results if r.unsupported), None
        )

    def fails_gate(self, found: Counterexample[C]) -> bool:
        level, standing = found.violation.level, found.violation.standing
        return found in self.reported and fails_gate(level, standing, found.in_baseline, False)

    def is_undecided(self, found: Counterexample[C]) -> bool:
        violation = found.violation
        return (violation.standing, violation.level) == (
            "undecided",
            "MUST",
        ) and found in self.reported

    def cells(self, labels: Iterable[Label]) -> list[Cell]:
        """For the executor's own clauses, those that tests aim at, and those that were violated."""
        due = {*self._executor.clauses, *(found.violation.clause for found in self.reported)}
        due |= {
            clause for (clause, _), each in self.counts.items() if each.aimed_at or each.violated
        }
        due.difference_update(OF_TWO_BUILDS)
        clauses = [c for c in CLAUSES if c in due and family(c) in self._families]
        return [self.cell(clause, label) for label in labels for clause in clauses]

    def cell(self, clause: str, label: Label) -> Cell:
        counts = self.counts[clause, label]
        failed = any(
            f.violation.clause == clause and (label is None or label in f.vocabularies)
            for f in self.reported
        )
        # It was counted before the gate gave it a standing.
        standings = None, *get_args(Standing)
        forms = (replace(counts.violated, standing=each) for each in standings if counts.violated)
        blocker = next(filter(None, map(self.findings.explaining, forms)), None)
        outcome, reason, gap = counts.outcome(
            failed, self._blocked_by(blocker) if blocker else None
        )
        target, part = self._executor.spec.id, self._executor.part
        cell = Cell(target, clause, label, outcome, counts.cases, counts.timeouts, reason, *part)
        cell.gap, cell.over_limits = gap, counts.over_limits
        return cell

    def _blocked_by(self, found: Counterexample[C]) -> Obstacle:
        """A fault excuses a missing result only if the gate gets to see that fault."""
        clause = found.violation.clause
        reason = f"{BLOCKED} {clause} ({found.violation.cause})"
        if self._is_reported(found) or found.in_baseline or found.violation.standing == "same":
            return Obstacle("not-run", reason)
        return refused(f"{reason}; add --suite {family(clause)}")

    def _is_reported(self, found: Counterexample[C]) -> bool:
        violation = found.violation
        return family(violation.clause) in self._families or violation.check in _ALWAYS_REPORTED
