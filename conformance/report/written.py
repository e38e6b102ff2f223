"""A finding as it is kept: its report, its case and its script."""

from typing import Any, NamedTuple

from ..case import CaseFile
from ..engine import story as engine_story
from ..engine.inquiry import EngineInquiry
from ..files import as_json
from ..kernel import story as kernel_story
from ..kernel.inquiry import KernelInquiry
from ..results import Report
from ..runner.lineup import AnyInquiry
from ..search.findings import Finding
from ..server import story as server_story
from ..server.inquiry import ServerInquiry
from .script import script
from .story import tell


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
