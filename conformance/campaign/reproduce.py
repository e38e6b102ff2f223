"""From a violation that was seen once to the smallest case that shows it again."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Generic

from ..core.errors import HarnessError
from ..core.violation import Violation
from .findings import C
from .gate import Gate, stays_a_regression
from .interfaces import Executor
from .reducer import Reducer, SameFault

RETRIES = 10  # of a violation that did not show a second time


@dataclass
class Reproducer(Generic[C]):
    executor: Executor[C]
    gate: Gate[C] | None

    def reproduce(self, case: C, violation: Violation) -> tuple[C, Violation, str]:
        """The case, its violation, and a sentence on its rate if it does not always show.

        The reducer waits only briefly, so a case that hung there may be merely slow.
        """
        for candidate, seen in (self.reduce(case, violation, self._same_fault), (case, violation)):
            if again := self._seen_again(candidate, replace(seen, standing=violation.standing)):
                return candidate, self._settled(candidate, again), ""
        if shown := list(filter(None, (self._seen_again(case, violation) for _ in range(RETRIES)))):
            rate = f" It is intermittent: it showed in {len(shown)} of {RETRIES + 1} more checks."
            return case, self._settled(case, shown[0]), rate
        raise HarnessError(
            f"a violation of {violation.clause} did not show again in {RETRIES + 1} more checks, "
            f"so the target is not deterministic: {violation.observed}"
        )

    def reduce(
        self, case: C, violation: Violation, same_fault: SameFault[C]
    ) -> tuple[C, Violation]:
        gate = self.gate if violation.is_changed else None
        check = partial(gate.check, violation) if gate else partial(self.executor.check)
        reducer = Reducer(check, same_fault, case, violation, self.executor.budget)
        self.executor.reduce(reducer)
        return reducer.case, reducer.violation

    def _same_fault(self, case: C, new: Violation, old: Violation) -> bool:
        return self.executor.same_fault(case, new, old) and stays_a_regression(new, old)

    def _seen_again(self, case: C, seen: Violation) -> Violation | None:
        if self.gate and seen.is_changed:
            alike = self.gate.check(seen, case, carefully=True).violations
            if seen.standing == "worse" and not seen.is_slow:  # which has been repeated already
                alike = [each for each in alike if each.standing == "worse"]
        else:
            result = self.executor.recheck(case)
            is_held_back = self.gate and not any(map(seen.is_like, result.violations))
            found = result.all_violations if is_held_back else result.violations
            alike = [replace(each, standing=seen.standing) for each in found if seen.is_like(each)]
        plainest = sorted(alike, key=lambda v: (not v.traits <= seen.traits, len(v.traits)))
        return max(plainest, key=lambda each: each.rank, default=None)

    def _settled(self, case: C, violation: Violation) -> Violation:
        return self.gate.settle(case, violation) if self.gate else violation
