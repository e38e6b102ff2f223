"""What the cases showed about one clause, on one target and vocabulary."""

from dataclasses import dataclass, field

from conformance.core.check_result import Obstacle
from conformance.core.results import Outcome
from conformance.core.violation import Violation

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
