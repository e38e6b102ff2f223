"""A finding as it is kept: its report, its case and its script."""

from typing import Any, NamedTuple

from conformance.campaign.findings import Finding
from conformance.core.files import as_json
from conformance.core.operations import CaseFile
from conformance.core.results import Report
from conformance.kinds.engine import render as engine_story
from conformance.kinds.engine.executor import EngineInquiry
from conformance.kinds.engine.server import render as server_story
from conformance.kinds.engine.server.executor import ServerInquiry
from conformance.kinds.kernel import render as kernel_story
from conformance.kinds.kernel.executor import KernelInquiry
from conformance.kinds.matcher.render import tell
from conformance.kinds.matcher.script import script
from .lineup import AnyInquiry


class Written(NamedTuple):
    report: Report
    case: str
    script: str


def written(inquiry: AnyInquiry, finding: Finding[Any]) -> Written:
    match inquiry:
        case KernelInquiry(kernel=kernel):
            report = kernel_story.tell(kernel, finding)
            text = kernel_story.script(kernel, finding, report)
        case EngineInquiry(target=target):
            report = engine_story.tell(target, finding)
            text = engine_story.script(target, finding, report)
        case ServerInquiry(server=server):
            report = server_story.tell(server, finding)
            text = server_story.script(server, finding, report)
        case _:
            report = tell(inquiry.target, finding)
            text = script(inquiry.target, finding, report)
    report.in_baseline = inquiry.in_baseline(finding)
    stored = CaseFile(1, report.clause, report.cause, finding.case, report.level)
    if report.device == "gpu":
        stored.device = "gpu"
    return Written(report, as_json(stored), text)
