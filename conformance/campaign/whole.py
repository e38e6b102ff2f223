"""An inquiry whose cases are each played in one request: a kernel's, or an engine's."""

from abc import abstractmethod
from collections.abc import Iterable

from conformance.core.violation import Violation
from conformance.kinds.matcher.judge import Judgement
from conformance.targets import Spec
from .counts import timed_out
from .findings import C, Finding, Findings
from .greedy import shrink_greedily
from .ledger import Label, Ledger

HANGING_CALLS = 4  # to shrink a finding of which each takes seconds


class WholeInquiry(Ledger[C]):
    def __init__(self, spec: Spec, families: tuple[str, ...]) -> None:
        super().__init__(spec, families, Findings(self._shrink, self.confirm))
        self.stalled: str | None = None  # why no more cases are tried

    @abstractmethod
    def examine(self, case: C, patient: bool = False) -> Judgement: ...

    @abstractmethod
    def confirm(self, case: C, violation: Violation) -> str:
        """The witness, in a sentence. Raises `HarnessError` if there is none."""

    @abstractmethod
    def smaller(self, case: C) -> Iterable[C]: ...

    @abstractmethod
    def size(self, case: C) -> tuple[int, ...]: ...

    @property
    @abstractmethod
    def shrinking_budget(self) -> int: ...

    def investigate(
        self, cases: Iterable[C], clauses: tuple[str, ...], label: Label = None
    ) -> list[Finding[C]]:
        """Run one test's cases, and return the findings that they showed."""
        suspects: list[tuple[C, Violation, int]] = []
        for case in cases:
            if self.stalled:
                for clause in clauses:
                    self.tallies[clause, label].inconclusive = timed_out(self.stalled)
                break
            judgement = self._examine_again_if_it_dies(case, label)
            self.tally(judgement, clauses, label)
            suspects += [(case, violation, self.counted) for violation in judgement.violations]
        suspects.sort(key=lambda each: (len(each[1].traits), self.size(each[0])))
        findings = list(dict.fromkeys(self.causes.settle(*each, label) for each in suspects))
        for clause in clauses if findings else ():
            self.tallies[clause, label].obstacles.insert(0, self.blocked_by(findings[0]))
        return findings

    def _examine_again_if_it_dies(self, case: C, label: Label) -> Judgement:
        """An earlier case may have damaged the process, so a death counts once it repeats."""
        judgement = self.examine(case)
        death = judgement.death
        if death and not (self.causes.explaining(death) or self.causes.known(death)):
            judgement = self.examine(case, patient=True)
            if death.symptom == "crash" and not judgement.death:
                doubt = f"{death.observed}, but not when its case was run again"
                self.tallies[death.clause, label].inconclusive = timed_out(doubt)
        return judgement

    def _shrink(self, case: C, violation: Violation) -> tuple[C, Violation]:
        slow = violation.symptom in ("hang", "memory")
        budget = HANGING_CALLS if slow else self.shrinking_budget

        def violations(candidate: C) -> list[Violation]:
            return self.examine(candidate, patient=slow).violations

        return shrink_greedily(violations, self.smaller, case, violation, budget)
