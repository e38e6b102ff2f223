"""`conformance corpus`: users' own schemas, and whether each is safe to serve on each target."""

from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from conformance.core.errors import UsageError
from conformance.core.results import GENERATED, Problem, Results, Verdict
from conformance.core.violation import Violation
from conformance.core.vocabulary import BYTES, Model, Source, check_scriptable
from conformance.kinds.matcher.executor import Inquiry
from conformance.report.folder import Folder, set_aside_last_results
from conformance.runner.written import written
from conformance.targets.starting import Progress, named_targets, start_matchers
from .check import Checked, check, failed
from .documents import SUFFIXES, files_under
from .helpers import Helpers
from .items import items

CLAUSES = (
    *("mask.sound", "mask.complete", "mask.no-dead-end", "mask.matches-accept"),
    "admit.enforced-or-refused",
)


def check_corpus(
    paths: list[Path],
    targets: list[str],
    model: str | None,
    jobs: int,
    out: Path,
    progress: Progress,
) -> Results:
    set_aside_last_results(out)
    folder, specs = Folder(out, with_junit=False), named_targets(targets)
    files = [file for file in files_under(paths) if not folder.has(file)]
    if not files:
        raise UsageError(f"there is no {', '.join(SUFFIXES)} file in {', '.join(map(str, paths))}")
    source: Source = Model(model) if model else BYTES
    label = model or GENERATED
    names: list[str] = []
    problems: list[Problem] = []
    inquiries: list[Inquiry] = []
    checked: list[tuple[Inquiry, Verdict, list[Violation]]] = []
    complete = True

    with ExitStack() as workers:
        try:
            if model:
                check_scriptable(model)
            helpers = workers.enter_context(closing(Helpers(jobs - 1, specs, source)))
            progress(0, 0, "reading")
            for each in (each for file in files for each in items(file)):
                if isinstance(each, Problem):
                    problems.append(each)
                else:
                    names.append(each.name)
                    helpers.add(each)
            started = list(start_matchers(specs if names else [], workers, progress))
            inquiries = [Inquiry(target, ("mask", "admit")) for target in started]
            # In order, since that decides which schema stands for a cause.
            outcomes = helpers.in_order(partial(check, source=source, targets=started))
            for done, name in enumerate(names):
                progress(done, len(names), name)
                for inquiry, outcome in zip(inquiries, next(outcomes), strict=True):
                    checked.append((inquiry, *_record(inquiry, outcome, label)))
        except KeyboardInterrupt:
            complete = False

    described = [inquiry.describe("all") for inquiry in inquiries]
    reports = {
        each: folder.add(written(inquiry, each), described)
        for inquiry in inquiries
        for each in inquiry.findings
    }
    for inquiry, verdict, violations in checked:
        findings = filter(None, map(inquiry.causes.explaining, violations))
        verdict.findings = sorted({reports[each].case for each in findings})
    results = Results(
        format=1,
        complete=complete,
        depth="corpus",
        seed=0,
        targets=described,
        cells=[inquiry.cell(clause, label) for inquiry in inquiries for clause in CLAUSES],
        findings=list(reports.values()),
        schemas=[verdict for _, verdict, _ in checked],
        problems=problems,
    )
    folder.finish(results)
    return results


def _record(inquiry: Inquiry, checked: Checked, label: str) -> tuple[Verdict, list[Violation]]:
    try:
        if checked.judged:
            inquiry.record(*checked.judged, label)
    except UsageError:
        raise
    except Exception as error:
        checked = failed(checked.verdict.schema, inquiry.target, error)
    if checked.error:
        inquiry.tallies[CLAUSES[0], label].error = checked.error
    return checked.verdict, checked.judged[1].violations if checked.judged else []
