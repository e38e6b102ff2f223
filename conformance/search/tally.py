"""What the cases showed about one clause, on one target and vocabulary."""

from dataclasses import dataclass, field

from ..judge.violation import Violation
from ..results import Outcome

# When no case reached a clause, the most telling of the reasons why.
_PRECEDENCE: list[Outcome] = ["timeout", "not-run", "unsupported"]


@dataclass
class Tally:
    cases: int = 0  # that reached the clause's situation
    held: int = 0
    timeouts: int = 0
    aimed_at: bool = False  # by any test
    pending: int = 0  # tests of this clause that have yet to finish
    error: str | None = None
    inconclusive: str | None = None
    violated: Violation | None = None  # by a fresh matcher, whichever finding explains that
    obstacles: list[tuple[Outcome, str]] = field(default_factory=list)

    def outcome(self, failed: bool, blocked: str | None) -> tuple[Outcome, str | None]:
        if self.error:
            return "error", self.error
        if failed:
            return "fail", None
        if self.pending:
            return "not-run", "the run was interrupted"
        if self.inconclusive:
            return "timeout", self.inconclusive
        if blocked:
            return "not-run", blocked
        if self.held:
            return "pass", None
        unreached: tuple[Outcome, str] = "not-run", "no case reached the situation it is about"
        return min(self.obstacles, key=lambda each: _PRECEDENCE.index(each[0]), default=unreached)
