"""`conformance replay`: one stored case, on any kind of target."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from . import files
from .case import Case, CaseFile
from .contract import excuses
from .engine import story as engine_story
from .engine.case import Scenario
from .engine.inquiry import EngineInquiry
from .errors import UsageError
from .kernel import story as kernel_story
from .kernel.case import KernelCase
from .kernel.inquiry import KernelInquiry
from .report.story import tell
from .results import Report
from .search.findings import Finding
from .search.inquiry import Inquiry
from .search.replay import check
from .server import story as server_story
from .server.inquiry import MOST_REQUESTS, ServerInquiry
from .server.target import Server
from .starting import quietly, start
from .targets import Spec
from .targets.kernel import KernelWorker, Wanted


def load_case(path: Path) -> CaseFile:
    stored = files.load(path, CaseFile, "case")
    try:
        check(stored.case, stored.clause)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error
    return stored


def replay(
    stored: CaseFile, spec: Spec, device: Wanted, allow_crash: bool = False
) -> tuple[str, Report | None]:
    """What it ran on, and the violation of its clause, if that shows at any level."""
    case, clause = stored.case, stored.clause
    if isinstance(case, KernelCase):
        return _on_kernel(case, clause, spec, device)
    if isinstance(case, Scenario) and spec.is_server:
        return spec.id, _on_server(case, clause, spec, allow_crash)
    return spec.id, _in_worker(case, clause, spec)


def shows(stored: CaseFile, report: Report | None) -> bool:
    """A MUST violation that has become a SHOULD is gone."""
    return report is not None and excuses(report.level, stored.level)


def _in_worker(case: Case | Scenario, clause: str, spec: Spec) -> Report | None:
    sampling = isinstance(case, Case) and any(op.op == "sample" for op in case.ops)
    with ExitStack() as workers:
        ((target, libraries),) = start([spec], sampling, workers, quietly)
        if not (target.has_matchers if isinstance(case, Case) else libraries):
            part = "matcher" if isinstance(case, Case) else "decode loop"
            raise UsageError(f"{spec.id} has no {part} of its own, which this case needs")
        inquiry: Any = Inquiry(target, ()) if isinstance(case, Case) else EngineInquiry(target, ())
        for violation in inquiry.replay(case, clause):
            finding = inquiry.causes.add(case, violation)
            finding.blame = libraries.blame(finding) if libraries else None
            story = tell if isinstance(case, Case) else engine_story.tell
            return story(target, finding)
    return None


def _on_server(case: Scenario, clause: str, spec: Spec, allow_crash: bool) -> Report | None:
    most = MOST_REQUESTS["quick"]
    with closing(Server(spec, [], most, allow_crash=allow_crash, sole=True)) as server:
        inquiry = ServerInquiry(server, ())
        for violation in inquiry.replay(case, clause):
            return server_story.tell(server, inquiry.causes.add(case, violation))
    return None


def _on_kernel(
    case: KernelCase, clause: str, spec: Spec, device: Wanted
) -> tuple[str, Report | None]:
    with closing(KernelWorker(spec, device, only=case.kernel)) as worker:
        inquiry = KernelInquiry(kernel := worker.kernel(case.kernel))
        subject = f"{spec.id}, kernel {kernel.name} ({kernel.device})"
        for violation in inquiry.replay(case, clause):
            finding = Finding(case, violation, inquiry.confirm(case, violation))
            return subject, kernel_story.tell(kernel, finding)
    return subject, None
