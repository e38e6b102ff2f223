"""What the commands that test or report print, and their exit status."""

from pathlib import Path

from ..auditing import audit
from ..corpus import check_corpus
from ..diagnosis import diagnose
from ..replay import load_case, replay
from ..report import operators, terminal
from ..report.merge import merge
from ..run import Options, run
from ..targets import Spec
from ..targets.kernel import Wanted


def run_suites(options: Options, as_json: bool) -> int:
    with terminal.progress() as progress:
        results = run(options, progress)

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
    if as_json:
        terminal.show_json(results)
        return status
    terminal.show_results(results, options.out)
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


def audit_model(model: str, targets: list[str], as_json: bool) -> int:
    with terminal.progress() as progress:
        result = audit(model, targets, progress)
    (terminal.show_json if as_json else operators.show_audit)(result)
    return {"yes": 0, "no": 1, "unknown": 2}[result.safe]


def diagnose_capture(
    path: Path,
    request: Path | None,
    model: str | None,
    targets: list[str],
    out: Path,
    as_json: bool,
) -> int:
    with terminal.progress() as progress:
        result = diagnose(path, request, model, targets, out, progress)
    (terminal.show_json if as_json else operators.show_diagnosis)(result)
    if result.counts.keys() - {"sound", "undecided"}:
        return 1
    return 2 if "undecided" in result.counts or result.damaged else 0


def merge_results(paths: list[Path], out: Path) -> int:
    merge(paths, out)
    terminal.console().print(terminal.text(f"Wrote {out / 'matrix.md'}"), soft_wrap=True)
    return 0


def replay_case(path: Path, target: str, device: Wanted, allow_crash: bool) -> int:
    stored = load_case(path)
    subject, report = replay(stored, Spec.parse(target), device, allow_crash, path.stem)
    screen = terminal.console()
    if report and (report.level, stored.level) != ("SHOULD", "MUST"):
        terminal.show_finding(screen, report)
        return 1
    clean = f"Clean: the case does not violate {stored.clause} on {subject}."
    if report:
        clean = f"Clean: the MUST violation is gone on {subject}. A SHOULD remains: {report.cause}."
    screen.print(terminal.text(clean, "green"), soft_wrap=True)
    return 0
