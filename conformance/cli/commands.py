"""What `run`, `corpus` and `replay` print, and their exit status."""

from contextlib import closing
from pathlib import Path

from .. import files
from ..case import CaseFile
from ..corpus import check_corpus
from ..errors import UsageError
from ..replay import check, replay
from ..report import terminal
from ..report.story import tell
from ..run import Options, run
from ..search.findings import Finding
from ..search.witness import confirm
from ..targets import Spec, Target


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


def replay_case(path: Path, spec: str) -> int:
    stored = files.load(path, CaseFile, "case")
    case = stored.case
    try:
        check(case, stored.clause)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error
    screen = terminal.console()
    with closing(Target(Spec.parse(spec), any(op.op == "sample" for op in case.ops))) as target:
        target.connect()
        violations = replay(target, case, stored.clause)
        if not violations:
            clean = f"Clean: the case does not violate {stored.clause} on {target.spec.id}."
            screen.print(terminal.text(clean, "green"), soft_wrap=True)
            return 0
        finding = Finding(case, violations[0], confirm(target, case, violations[0]))
    terminal.show_finding(screen, tell(target, finding, in_baseline=False, stem=path.stem))
    return 1
