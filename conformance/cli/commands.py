"""What the commands that test or report print, and their exit status."""

from pathlib import Path

from ..auditing import audit
from ..corpus import check_corpus
from ..diagnosis import diagnose
from ..errors import UsageError
from ..gate.bisect import bisect
from ..gate.diff import diff
from ..gate.verdict import callouts, verdict
from ..replay import load_case, replay, shows
from ..report import changes, ci, operators, terminal
from ..report.merge import load_results, read_runs, write_merged
from ..report.terminal import say
from ..runner.options import Options
from ..runner.run import run
from ..site import build
from ..targets import Spec
from ..targets.kernel import Wanted


def run_suites(options: Options, as_json: bool) -> int:
    with terminal.progress() as progress:
        results = run(options, progress)
    status, counts, words = verdict(results)
    if options.update_baseline and status != 2:
        status, words = 0, f"Updated {options.baseline}."
    else:
        ci.append_step_summary(results)
    if as_json:
        terminal.show_json(results)
        return status
    terminal.show_results(results, options.out)
    say(f"{counts} See {options.out / 'matrix.md'}")
    if callouts(results) and not options.update_baseline:
        say("Pass --update-baseline to accept these changes from the baseline.")
    say(words, "bold red" if status else "bold green")
    return status


def check_schemas(
    paths: list[Path], targets: list[str], model: str | None, jobs: int, out: Path
) -> int:
    with terminal.progress() as progress:
        results = check_corpus(paths, targets, model, jobs, out, progress)
    terminal.show_corpus(results, out)

    names = {each.schema for each in results.schemas}
    unsafe = {each.schema for each in results.schemas if each.safety == "unsafe"}
    doubtful = {each.schema for each in results.schemas if each.safety != "safe"} - unsafe
    counts = (
        f"Schemas: {len(names)}, of which {len(unsafe)} unsafe on some target and {len(doubtful)} "
        f"more refused, timed out or unchecked. See {out / 'matrix.md'}"
    )
    say(counts, "bold red" if unsafe else "bold")
    if problem := results.no_verdict():
        say(f"No verdict: {problem}", "bold red")
    return 2 if problem else int(bool(unsafe))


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
    whole = read_runs(paths)
    results = write_merged(whole, out)
    build(results, [each.script for each in whole.found], out)
    say(f"Wrote {out / 'index.html'} and {out / 'matrix.md'}")
    if problem := results.no_verdict():
        say(f"No verdict: {problem}", "bold red")
    return 2 if problem else 0


def diff_results(old: Path, new: Path, as_json: bool) -> int:
    sides = {path: load_results(path) for path in (old, new)}
    for path, results in sides.items():
        if results.shard or not results.complete:
            what = "one shard; merge them with `report`" if results.shard else "an interrupted run"
            raise UsageError(f"{path} has only {what}")
    result = diff(sides[old], sides[new])
    (terminal.show_json if as_json else changes.show_diff)(result)
    if any(each.level == "MUST" for pair in result.pairs for each in pair.added):
        return 1
    return 2 if sides[new].no_verdict() else 0


def replay_case(path: Path, target: str, device: Wanted, allow_crash: bool) -> int:
    stored = load_case(path)
    subject, report = replay(stored, Spec.parse(target), device, allow_crash)
    if report and shows(stored, report):
        terminal.show_finding(terminal.console(), report)
        return 1
    clean = f"Clean: the case does not violate {stored.clause} on {subject}."
    if report:
        clean = f"Clean: the MUST violation is gone on {subject}. A SHOULD remains: {report.cause}."
    say(clean, "green")
    return 0


def bisect_case(path: Path, target: str, good: str, bad: str, device: Wanted) -> int:
    found = bisect(load_case(path), target, good, bad, device, say)
    now, before = ("fails", "is clean") if found.fails else ("is clean", "fails")
    first = " or ".join([*found.untested, found.first])
    say(f"The case {before} on {target} {found.last}.")
    say(f"The first release on which it {now} is {target} {first}.", "bold")
    return 2 if found.untested else 0
