"""The campaign: from cases to findings and cells, on one part of one target."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Generic

from msgspec.structs import replace

from ..core.check_result import CheckResult, Obstacle, timed_out
from ..core.contract import FAMILIES
from ..core.errors import HarnessError
from ..core.files import as_json
from ..core.results import Rendered, Results, RunResults
from ..core.text import shortened
from ..core.violation import Violation
from .findings import C, Counterexample
from .interfaces import Executor, Kind
from .recorder import Label, Recorder
from .reducer import Reducer, SameFault
from .stored import CaseFile, violations_of

RETRIES = 10  # of a violation that did not show a second time


def check_with_retry(
    executor: Executor[C], case: C, is_known: Callable[[Violation], object]
) -> CheckResult:
    """A new death counts only once it repeats, in a new process and with a far longer deadline."""
    result = executor.check(case)
    if (death := result.death) and not is_known(death):
        result = executor.check(case, patient=True)
        if death.symptom == "crash" and not result.death:
            result.doubts[death.clause] = f"{death.observed}, but not when its case was run again"
    return result


class Campaign(Generic[C]):
    def __init__(
        self, kind: Kind[C], executor: Executor[C], families: tuple[str, ...] = FAMILIES
    ) -> None:
        """`families` are those that the user asked for."""
        self.kind, self.executor = kind, executor
        self.recorder = Recorder(executor, families)
        self.findings = self.recorder.findings

    def run(
        self,
        cases: Iterable[C],
        clauses: tuple[str, ...],
        label: Label,
        most_slow: float = math.inf,
    ) -> list[Counterexample[C]]:
        """Check one test's cases, and then group their violations. Returns the findings.

        The test is cut short once `most_slow` cases have run out of time or memory.
        """
        results: list[CheckResult] = []
        slow: list[CheckResult] = []
        violations: list[tuple[C, Violation, int]] = []
        for case in () if self.executor.stalled else cases:
            results.append(result := self.check(case))
            self.recorder.count(result, clauses, label)
            violations += [(case, each, self.recorder.cases) for each in result.violations]
            if result.limit_hit:
                slow.append(result)
            if len(slow) >= most_slow or self.executor.stalled:
                break
        cut_short = _cut_short(slow) if len(slow) >= most_slow else self.executor.stalled

        shown: dict[Counterexample[C], list[Violation]] = defaultdict(list)
        violations.sort(key=lambda v: (len(v[1].traits), self.kind.size(*v[:2])))
        for case, violation, number in violations:
            shown[self._group(case, violation, number, label)].append(violation)

        for clause in clauses:
            if cut_short:
                self.recorder.counts[clause, label].doubt(cut_short)
            if obstacle := self.recorder.obstacle(clause, results, shown):
                self.recorder.counts[clause, label].obstacles.append(obstacle)
        return list(shown)

    def check(self, case: C) -> CheckResult:
        explaining, known = self.findings.explaining, self.findings.known
        return check_with_retry(self.executor, case, lambda v: explaining(v) or known(v))

    def record(self, case: C, result: CheckResult, label: Label) -> None:
        """Take in a case that was checked outside `run`."""
        self.recorder.count(result, (), label)
        for violation in sorted(result.violations, key=lambda each: each.weight):
            self._group(case, violation, self.recorder.cases, label)

    def replay(self, case: C, clause: str) -> list[Violation]:
        """A stored case's violations of the clause. Raises if it shows nothing about that."""
        return violations_of(clause, self.executor.recheck(case), self.executor.spec.id)

    def reduce(
        self, case: C, violation: Violation, same_fault: SameFault[C]
    ) -> tuple[C, Violation]:
        reducer = Reducer(self.executor.check, same_fault, case, violation, self.executor.budget)
        self.executor.reduce(reducer)
        return reducer.case, reducer.violation

    def confirm(self, case: C, violation: Violation) -> Counterexample[C]:
        if violation.check == "alive":
            return Counterexample(case, violation, self.executor.death_witness)
        return Counterexample(case, violation, self.executor.confirm(case, violation))

    def render(self, found: Counterexample[C]) -> Rendered:
        finding, script = self.executor.render(found)
        finding.in_baseline = self.recorder.in_baseline(found)
        stored = CaseFile(1, finding.clause, finding.cause, found.case, finding.level)
        if finding.device == "gpu":
            stored.device = "gpu"
        return Rendered(finding, as_json(stored), script)

    def results(self, blank: Results, labels: Iterable[Label], family: str) -> RunResults:
        """`blank` says how the run went, and `family` is how notes name its tests."""
        info, recorder = self.executor.describe(), self.recorder
        for message, _ in recorder.refusals.most_common(1):
            info.notes.append(
                f"In {family}, {self.executor.name} refused {recorder.refusals.total()} of "
                f"{recorder.cases} cases, such as with {shortened(message, 160)}"
            )
        found = [self.render(each) for each in recorder.reported]
        findings = [each.finding for each in found]
        results = replace(blank, targets=[info], cells=recorder.cells(labels), findings=findings)
        self.executor.amend(results, family)
        return RunResults(results, found)

    def _group(self, case: C, violation: Violation, number: int, label: Label) -> Counterexample[C]:
        """The finding that explains a violation. Only a new cause is reduced and confirmed."""
        if not (found := self.findings.explaining(violation)):
            known, rate = self.findings.known(violation), ""
            if known:  # reducing takes long, and the baseline's case is reduced already
                case, least = known
            else:
                case, least, rate = self._reproduce(case, violation)
            self.findings.reduced.append((violation, least))
            if not (found := self.findings.explaining(least)):
                found = self.findings.add(self.confirm(case, least))
                found.witness += rate
        found.met_in([label], number)
        return found

    def _reproduce(self, case: C, violation: Violation) -> tuple[C, Violation, str]:
        """The smallest case that shows it again, and a sentence on its rate if that is not always.

        The reducer waits only briefly, so a case that hung there may be merely slow.
        """
        reduced = self.reduce(case, violation, self.executor.same_fault)
        for candidate, seen in (reduced, (case, violation)):
            if again := self._seen_again(candidate, seen):
                return candidate, again, ""
        if shown := list(filter(None, (self._seen_again(case, violation) for _ in range(RETRIES)))):
            rate = f" It is intermittent: it showed in {len(shown)} of {RETRIES + 1} more checks."
            return case, shown[0], rate
        raise HarnessError(
            f"a violation of {violation.clause} did not show again in {RETRIES + 1} more checks, "
            f"so the target is not deterministic: {violation.observed}"
        )

    def _seen_again(self, case: C, seen: Violation) -> Violation | None:
        alike = filter(seen.is_like, self.executor.recheck(case).violations)
        return min(alike, key=lambda v: (not v.traits <= seen.traits, len(v.traits)), default=None)


def _cut_short(slow: list[CheckResult]) -> Obstacle:
    """Hangs leave no gap, since each is a finding. Time-outs of large cases do."""
    obstacle = timed_out(f"its search was cut short: {slow[0].limit_hit}")
    return obstacle if any(each.timed_out for each in slow) else obstacle._replace(gap=None)
