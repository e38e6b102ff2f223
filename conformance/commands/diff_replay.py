"""For `diff`: a finding of one run, replayed on the build that the other run tested."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from ..campaign.context import RunContext
from ..campaign.gate import Gate
from ..campaign.interfaces import Executor
from ..campaign.stored import CaseFile, violations_of
from ..core.errors import HarnessError, UnavailableError, UsageError
from ..core.results import Finding, Results, Standing, TargetInfo
from ..core.text import shortened
from ..kinds.registry import AnyCase, kind_of, validate
from ..report.merge import with_files
from ..targets import Spec
from ..targets.earlier import is_on_index, release_for
from ..targets.spec import adapters, installed_version


@dataclass
class Side:
    path: Path  # of the results
    results: Results
    target: TargetInfo


@dataclass
class Replayer:
    """Replays the findings of `own` on `other`."""

    own: Side
    other: Side
    workers: ExitStack
    obstacles: list[str] = field(default_factory=list)  # why some could not be

    def __post_init__(self) -> None:
        self._runs = [RunContext(self.workers, calls_may_be_gone=True) for _ in range(2)]
        self._executors: dict[object, Executor[Any]] = {}
        self._own_build: Spec | None = None
        self._other_build: Spec | None = None
        if any(each.target == self.own.target.id for each in self.own.results.findings):
            self._prepare()

    def _prepare(self) -> None:
        own, other = self.own, self.other
        try:
            found = with_files(own.path, own.results.of_targets([own.target]))
            self._cases = {each.finding.case: each.case for each in found}
            self._samples = any('"op": "sample"' in each.case for each in found)
            self._other_build = _build(other.target, own.target)
        except UsageError as error:
            self.obstacles.append(f"No finding of {own.target.id} was replayed: {error}")
            return
        with suppress(UsageError):
            self._own_build = _build(own.target, other.target)

    def standing(self, finding: Finding) -> Standing | None:
        """`worse` if the other build is clean at its step, or None if that is not known."""
        if not self._other_build:
            return None
        try:
            if finding.device == "gpu":
                raise UnavailableError("it was found on a GPU")
            stored = msgspec.json.decode(self._cases[finding.case], type=CaseFile[AnyCase])
            validate(stored.case, stored.clause)
            return self._replay(finding, stored, self._other_build)
        except (UsageError, UnavailableError, HarnessError, msgspec.DecodeError) as error:
            self.obstacles.append(f"{finding.case} could not be compared: {error}")
            return None

    def _replay(self, finding: Finding, stored: CaseFile[Any], build: Spec) -> Standing | None:
        case, clause, theirs = stored.case, stored.clause, self._executor(stored.case, build, 0)
        if not self._own_build:  # so only the finding's own words say what it answered
            fails = violations_of(clause, theirs.recheck(case), build.id)
            words = [(shortened(each.expected), shortened(each.observed)) for each in fails]
            if fails and (finding.expected, finding.observed) not in words:
                raise UnavailableError(f"it fails on {build.id} too, but not in the same way")
            return "same" if fails else "worse"
        gate = Gate(ours := self._executor(case, self._own_build, 1), lambda: theirs)
        if not (shown := violations_of(clause, ours.recheck(case), self._own_build.id)):
            raise UnavailableError(f"{self._own_build.id} does not show it now")
        compared = gate.check(shown[0], case, carefully=True).violations or shown
        return gate.settle(case, max(compared, key=lambda v: (v.rank, v.is_changed))).standing

    def _executor(self, case: Any, spec: Spec, side: int) -> Executor[Any]:
        kind = kind_of(case)
        if (key := (side, kind, getattr(case, "kernel", None))) not in self._executors:
            self._runs[side].target(spec, sampling=self._samples)
            self._executors[key] = kind.executor_for(case, spec, self._runs[side])
        return self._executors[key]


def _build(target: TargetInfo, other: TargetInfo) -> Spec:
    """The same build again. A results file may be anyone's, so no path or URL in it is used."""
    gone = UsageError(f"{target.id} cannot be had again as it was, at {target.version}")
    if target.backend.partition(":")[0] not in adapters():
        raise gone
    spec = Spec.parse(target.backend if "@" in target.id else target.id)
    if spec.version:
        return spec
    is_told_apart = (target.id, target.version) != (other.id, other.version)
    if (
        is_told_apart
        and "@" not in target.id
        and installed_version(spec.distribution) == target.version
    ):
        return spec
    if is_on_index(spec) and target.version != other.version:
        release = release_for(spec.backend, target.version)
        if release.version == target.version:
            return release
    raise gone
