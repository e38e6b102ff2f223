"""What the commands that test or report print, and their exit status."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from .. import files
from ..case import Case, CaseFile
from ..corpus import check_corpus
from ..engine import story as engine_story
from ..engine.case import Scenario
from ..engine.inquiry import EngineInquiry
from ..errors import UsageError
from ..kernel import story as kernel_story
from ..kernel.case import KernelCase
from ..kernel.inquiry import KernelInquiry
from ..lineup import start
from ..report import terminal
from ..report.merge import merge
from ..report.story import tell
from ..results import Report
from ..run import Options, run
from ..search.findings import Finding
from ..search.inquiry import Inquiry
from ..search.replay import check
from ..targets import Spec
from ..targets.kernel import KernelWorker, Wanted


def run_suites(options: Options) -> int:
    with terminal.progress() as progress:
        results = run(options, progress)
    terminal.show_results(results, options.out)

    known, new = sum(f.in_baseline for f in results.findings), len(results.new_violations())
    counts = (
        f"Findings: {len(results.findings)}, of which {known} in the baseline and "
        f"{new} new MUST violation{'s' * (new != 1)}."
    )
    if problem := results.no_verdict():
        status, verdict = 2, f"No verdict: {problem}"
    elif options.update_baseline:
        status, verdict = 0, f"Updated {options.baseline}."
    else:
        status, verdict = (1, "Failed.") if new else (0, "Passed.")
    screen = terminal.console()
    screen.print(terminal.text(f"{counts} See {options.out / 'matrix.md'}"), soft_wrap=True)
    if results.fixed and not options.update_baseline:
        screen.print("Pass --update-baseline to drop the fixed entries from the baseline.")
    screen.print(terminal.text(verdict, "bold red" if status else "bold green"), soft_wrap=True)
    return status


def check_schemas(paths: list[Path], targets: list[str], model: str | None, out: Path) -> int:
    with terminal.progress() as progress:
        results = check_corpus(paths, targets, model, out, progress)
    terminal.show_corpus(results, out)

    names = {each.schema for each in results.schemas}
    unsafe = {each.schema for each in results.schemas if each.safety == "unsafe"}
    doubtful = {each.schema for each in results.schemas if each.safety != "safe"} - unsafe
    verdict = (
        f"Schemas: {len(names)}, of which {len(unsafe)} unsafe on some target and {len(doubtful)} "
        f"more refused, timed out or unchecked. See {out / 'matrix.md'}"
    )
    screen, status = terminal.console(), 1 if unsafe else 0
    screen.print(terminal.text(verdict, "bold red" if unsafe else "bold"), soft_wrap=True)
    if problem := results.no_verdict():
        screen.print(terminal.text(f"No verdict: {problem}", "bold red"), soft_wrap=True)
    return 2 if problem else status


def merge_results(paths: list[Path], out: Path) -> int:
    merge(paths, out)
    terminal.console().print(terminal.text(f"Wrote {out / 'matrix.md'}"), soft_wrap=True)
    return 0


def replay_case(path: Path, target: str, device: Wanted) -> int:
    stored = files.load(path, CaseFile, "case")
    case, clause, spec = stored.case, stored.clause, Spec.parse(target)
    try:
        check(case, clause)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error
    if isinstance(case, KernelCase):
        subject, report = _replay_call(case, clause, spec, device, path.stem)
    else:
        subject, report = spec.id, _replay_on_target(case, clause, spec, path.stem)
    screen = terminal.console()
    if report and (report.level, stored.level) != ("SHOULD", "MUST"):
        terminal.show_finding(screen, report)
        return 1
    clean = f"Clean: the case does not violate {clause} on {subject}."
    if report:
        clean = f"Clean: the MUST violation is gone on {subject}. A SHOULD remains: {report.cause}."
    screen.print(terminal.text(clean, "green"), soft_wrap=True)
    return 0


def _replay_on_target(case: Case | Scenario, clause: str, spec: Spec, stem: str) -> Report | None:
    sampling = isinstance(case, Case) and any(op.op == "sample" for op in case.ops)
    with ExitStack() as workers:
        ((target, libraries),) = start([spec], sampling, workers, lambda *_: None)
        if not (target.has_matchers if isinstance(case, Case) else libraries):
            part = "matcher" if isinstance(case, Case) else "decode loop"
            raise UsageError(f"{spec.id} has no {part} of its own, which this case needs")
        inquiry: Any = Inquiry(target, ()) if isinstance(case, Case) else EngineInquiry(target, ())
        for violation in inquiry.replay(case, clause):
            finding = inquiry.causes.add(case, violation)
            finding.blame = libraries.blame(finding) if libraries else None
            story = tell if isinstance(case, Case) else engine_story.tell
            return story(target, finding, False, stem)
    return None


def _replay_call(
    case: KernelCase, clause: str, spec: Spec, device: Wanted, stem: str
) -> tuple[str, Report | None]:
    with closing(KernelWorker(spec, device, only=case.kernel)) as worker:
        inquiry = KernelInquiry(kernel := worker.kernel(case.kernel))
        subject = f"{spec.id}, kernel {kernel.name} ({kernel.device})"
        for violation in inquiry.replay(case, clause):
            finding = Finding(case, violation, inquiry.confirm(case, violation))
            return subject, kernel_story.tell(kernel, finding, in_baseline=False, stem=stem)
    return subject, None
