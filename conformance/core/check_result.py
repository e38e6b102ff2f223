"""What checking one case showed: violations, clauses that held, or why it showed nothing."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .results import Gap, Outcome
from .violation import Held, Narrowed, Ruling, Violation, WeaklyHeld


class Obstacle(NamedTuple):
    """Why a cell has no result. Only one with a `gap` leaves the run without a verdict."""

    outcome: Outcome
    reason: str | None
    gap: Gap | None = None


def timed_out(reason: str) -> Obstacle:
    return Obstacle("timeout", reason, "machine")


def refused(reason: str) -> Obstacle:
    return Obstacle("not-run", reason, "refused")


@dataclass
class CheckResult:
    violations: list[Violation] = field(default_factory=list)
    held: set[str] = field(default_factory=set)  # clauses that the case exercised and satisfied
    narrowed: set[str] = field(default_factory=set)  # dialect fields that explained a refusal
    lacking: list[str] = field(default_factory=list)  # why single operations were unsupported
    unsupported: str | None = None  # why the whole case was unsupported
    refused: str | None = None
    timed_out: str | None = None
    over_limit: bool = False  # the case ran into a resource limit of the backend
    cut_short: str | None = None  # why a matcher did not get through its valid tokens
    weakly_held: set[str] = field(default_factory=set)  # as `held`, on weaker evidence
    no_control: str | None = None  # how a plain control failed, so that nothing counts as held
    skipped: Obstacle | None = None  # why the case does not count, though the target may support it
    inconclusive: Obstacle | None = None  # why none of the test's clauses can pass
    doubts: dict[str, str] = field(default_factory=dict)  # the same, for single clauses
    # The rest is for comparing two builds.
    later: list[Violation] = field(default_factory=list)  # which an earlier one may explain
    declined: list[Violation] = field(default_factory=list)  # only if an earlier build took it
    reached: dict[Hashable, int] = field(default_factory=dict)  # the bits judged, at each step
    answers: bytes = b""  # a digest of them all, where the evidence leaves some out
    calls: list[Any] = field(default_factory=list)  # that got those answers

    @classmethod
    def of(cls, rulings: list[Ruling], lacking: list[str], refused: str | None) -> "CheckResult":
        return cls(
            violations=[ruling for ruling in rulings if isinstance(ruling, Violation)],
            held={ruling.clause for ruling in rulings if isinstance(ruling, Held)},
            weakly_held={ruling.clause for ruling in rulings if isinstance(ruling, WeaklyHeld)},
            narrowed={ruling.field for ruling in rulings if isinstance(ruling, Narrowed)},
            lacking=lacking,
            refused=refused,
        )

    @property
    def all_violations(self) -> list[Violation]:
        return [*self.violations, *self.later, *self.declined]

    @property
    def why_unsupported(self) -> list[str]:
        return [self.unsupported] if self.unsupported else self.lacking

    @property
    def is_answered(self) -> bool:
        """Whether the target took the whole case, and survived it."""
        obstacles = self.why_unsupported, self.refused, self.timed_out, self.skipped, self.death
        return not any(obstacles)

    @property
    def death(self) -> Violation | None:
        return next((each for each in self.violations if each.check == "alive"), None)

    @property
    def limit_hit(self) -> str | None:
        """How the check ran out of time or memory, if it did."""
        death = self.death
        return death.observed if death and death.is_slow else self.timed_out
