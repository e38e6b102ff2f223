"""`conformance replay`: one stored case, on any kind of target."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from conformance.campaign.findings import Finding
from conformance.campaign.ledger import Ledger
from conformance.core import files
from conformance.core.contract import Level, excuses
from conformance.core.errors import UnavailableError, UsageError
from conformance.core.operations import Case, CaseFile
from conformance.core.results import Report
from conformance.core.violation import Violation
from conformance.kinds.engine import render as engine_story
from conformance.kinds.engine.case import Scenario
from conformance.kinds.engine.executor import EngineInquiry
from conformance.kinds.engine.server import render as server_story
from conformance.kinds.engine.server.executor import MOST_REQUESTS, ServerInquiry
from conformance.kinds.engine.server.target import Server
from conformance.kinds.kernel import render as kernel_story
from conformance.kinds.kernel.case import KernelCase
from conformance.kinds.kernel.executor import KernelInquiry
from conformance.kinds.matcher.case import check, violations_of
from conformance.kinds.matcher.executor import Inquiry
from conformance.kinds.matcher.render import tell
from conformance.targets import Spec
from conformance.targets.kernel import Kernel, KernelWorker, Wanted
from conformance.targets.starting import quietly, start


def load_case(path: Path) -> CaseFile:
    stored = files.load(path, CaseFile, "case")
    try:
        check(stored.case, stored.clause)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error
    return stored


class Replayed(NamedTuple):
    subject: str  # what it ran on
    level: Level  # the least that counts as its violation
    own: Report | None  # the violation of its clause, at any level
    other: Report | None  # the worst of another clause
    obstacle: UnavailableError | None  # why it shows nothing about its clause

    @property
    def instead(self) -> str | None:
        """The other clause that keeps it from being clean."""
        other = self.other
        return other.clause if other and (self.obstacle or other.level == "MUST") else None

    def fails(self) -> bool:
        """Under its own clause, where a MUST that has become a SHOULD is gone.

        Raises if the target's answers show nothing.
        """
        if self.obstacle and not (self.other and self.other.check != "alive"):
            raise self.obstacle
        return self.own is not None and excuses(self.own.level, self.level)


def replay(stored: CaseFile, spec: Spec, device: Wanted, allow_crash: bool = False) -> Replayed:
    with ExitStack() as workers:
        if isinstance(stored.case, KernelCase):
            worker = workers.enter_context(closing(KernelWorker(spec, device, stored.case.kernel)))
            return _on_kernel(stored, worker.kernel(stored.case.kernel))
        if isinstance(stored.case, Scenario) and spec.is_server:
            server = Server(spec, [], MOST_REQUESTS["quick"], allow_crash=allow_crash, sole=True)
            inquiry = ServerInquiry(workers.enter_context(closing(server)), ())
            return _replayed(stored, inquiry, spec.id, partial(server_story.tell, server))
        return _in_worker(stored, spec, workers)


def _in_worker(stored: CaseFile, spec: Spec, workers: ExitStack) -> Replayed:
    case = stored.case
    sampling = isinstance(case, Case) and any(op.op == "sample" for op in case.ops)
    ((target, libraries),) = start([spec], sampling, workers, quietly)
    if not (target.has_matchers if isinstance(case, Case) else libraries):
        part = "matcher" if isinstance(case, Case) else "decode loop"
        raise UsageError(f"{spec.id} has no {part} of its own, which this case needs")

    def report(finding: Finding[Any]) -> Report:
        finding.blame = libraries.blame(finding) if libraries else None
        return (tell if isinstance(case, Case) else engine_story.tell)(target, finding)

    inquiry = Inquiry(target, ()) if isinstance(case, Case) else EngineInquiry(target, ())
    return _replayed(stored, inquiry, spec.id, report)


def _on_kernel(stored: CaseFile, kernel: Kernel) -> Replayed:
    subject = f"{kernel.worker.spec.id}, kernel {kernel.name} ({kernel.device})"
    replayed = _replayed(stored, KernelInquiry(kernel), subject, partial(kernel_story.tell, kernel))
    if stored.device == "gpu" != kernel.device and not (replayed.own or replayed.obstacle):
        why = "the case was found on a GPU, and only one can show it fixed: pass --device cuda"
        return replayed._replace(obstacle=UnavailableError(why))
    return replayed


def _replayed(
    stored: CaseFile, inquiry: Ledger[Any], subject: str, report: Callable[[Finding[Any]], Report]
) -> Replayed:
    def first(violations: list[Violation]) -> Report | None:
        return report(inquiry.causes.add(stored.case, violations[0])) if violations else None

    judgement, own, obstacle = inquiry.judge_again(stored.case), [], None
    try:
        own = violations_of(stored.clause, judgement, subject)
    except UnavailableError as error:
        obstacle = error
    others = [each for each in judgement.violations if each.clause != stored.clause]
    others.sort(key=lambda each: each.level)
    return Replayed(subject, stored.level, first(own), first(others), obstacle)
