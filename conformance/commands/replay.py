"""`conformance replay`: one stored case, on any kind of target."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from ..campaign.context import RunContext
from ..campaign.loop import Campaign
from ..campaign.stored import CaseFile, violations_of
from ..core import files
from ..core.contract import KEEPS_WORKING, Level, excuses
from ..core.errors import UnavailableError, UsageError
from ..core.results import Finding
from ..core.violation import Violation
from ..kinds.registry import AnyCase, kind_of, validate
from ..targets import Spec
from ..worker.kernels import DeviceChoice


def load_case(path: Path) -> CaseFile[Any]:
    stored = files.load(path, CaseFile[AnyCase], "case")
    try:
        validate(stored.case, stored.clause)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error
    return stored


class Replayed(NamedTuple):
    subject: str  # the target or kernel that the case ran on
    level: Level  # the stored level: a milder violation does not count
    own: Finding | None  # the violation of the case's clause, at any level
    other: Finding | None  # the worst of another clause
    obstacle: UnavailableError | None  # why the replay shows nothing about that clause

    @property
    def instead(self) -> str | None:
        """The other clause that keeps the case from being clean."""
        other = self.other
        return other.clause if other and (self.obstacle or other.level == "MUST") else None

    def fails(self) -> bool:
        """Whether the case violates its own clause. A MUST that is now a SHOULD counts as gone.

        Raises if the target's answers show nothing.
        """
        if self.obstacle and not (self.other and self.other.check != "alive"):
            raise self.obstacle
        return self.own is not None and excuses(self.own.level, self.level)


def replay(
    stored: CaseFile[Any], spec: Spec, device: DeviceChoice, allow_crash: bool = False
) -> Replayed:
    with ExitStack() as workers:
        kind = kind_of(stored.case)
        run = RunContext(workers, device=device, allow_crash=allow_crash)
        run.calls_may_be_gone = stored.clause == KEEPS_WORKING
        campaign = Campaign(kind, executor := kind.executor_for(stored.case, spec, run))

        def first(violations: list[Violation]) -> Finding | None:
            if not violations:
                return None
            found = campaign.explain(campaign.confirm(stored.case, violations[0]))
            return campaign.render(found).finding

        result, own, obstacle = executor.recheck(stored.case), [], None
        kernel, ran_on, *_ = executor.part
        subject = f"{spec.id}, kernel {kernel} ({ran_on})" if kernel else spec.id
        try:
            own = violations_of(stored.clause, result, subject)
        except UnavailableError as error:
            obstacle = error
        if stored.device == "gpu" != ran_on and not (own or obstacle):
            why = "the case was found on a GPU, and only one can show it fixed: pass --device cuda"
            obstacle = UnavailableError(why)
        others = [each for each in result.violations if each.clause != stored.clause]
        others.sort(key=lambda each: each.level)
        return Replayed(subject, stored.level, first(own), first(others), obstacle)
