"""The one reducer. It keeps the smallest case that still shows the same fault."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic

import msgspec

from ..core.check_result import CheckResult
from ..core.violation import Violation
from .findings import C

SLOW_CHECKS = 6  # that may run out of time or memory, since each takes seconds

# Whether a candidate's violation is the same fault as the one that is being reduced.
SameFault = Callable[[C, Violation, Violation], bool]


@dataclass
class Reducer(Generic[C]):
    check: Callable[[C], CheckResult]
    same_fault: SameFault[C]
    case: C
    violation: Violation
    budget: int  # of checks that are left

    def __post_init__(self) -> None:
        self._tried: set[bytes] = set()
        self._slow_checks = 0

    @property
    def is_spent(self) -> bool:
        return self.budget <= 0 or self._slow_checks >= SLOW_CHECKS

    def attempt(self, candidate: C, must_lose_trait: bool = False) -> bool:
        """Keep the candidate if it shows the same fault, and say whether it did."""
        key, old = msgspec.json.encode(candidate), self.violation
        if self.is_spent or key in self._tried or candidate == self.case:
            return False
        self._tried.add(key)
        result = self.check(candidate)
        self.budget -= 1
        self._slow_checks += bool(result.limit_hit)
        same = [new for new in result.violations if self.same_fault(candidate, new, old)]
        if must_lose_trait:
            same = [new for new in same if old.traits - new.traits]
        if same:
            self.case, self.violation = candidate, min(same, key=lambda each: each.weight)
        return bool(same)

    def exhaust(self, candidates: Callable[[C], Iterable[C]]) -> bool:
        """Take the first candidate that works, until none does. Says whether any did."""
        improved = False
        while not self.is_spent and any(self.attempt(each) for each in candidates(self.case)):
            improved = True
        return improved
