"""`conformance corpus`: users' own schemas, and whether each is safe to serve on each target."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from ..errors import UsageError
from ..judge.violation import Violation
from ..report.folder import Folder
from ..report.written import written
from ..results import GENERATED, Counts, Problem, Results, Verdict
from ..search.inquiry import Inquiry
from ..starting import named_targets, start_matchers
from ..vocabulary import BYTES, Model, Source, check_scriptable
from .check import Subject
from .documents import SUFFIXES, files_under
from .items import Item, items

CLAUSES = (
    *("mask.sound", "mask.complete", "mask.no-dead-end", "mask.matches-accept"),
    "admit.enforced-or-refused",
)


def check_corpus(
    paths: list[Path],
    targets: list[str],
    model: str | None,
    out: Path,
    progress: Callable[[int, int, str], None],
) -> Results:
    specs, folder = named_targets(targets), Folder(out)
    files = [file for file in files_under(paths) if not folder.has(file)]
    if not files:
        raise UsageError(f"there is no {', '.join(SUFFIXES)} file in {', '.join(map(str, paths))}")
    source: Source = Model(model) if model else BYTES
    label = model or GENERATED
    read: list[Item | Problem] = []
    inquiries: list[Inquiry] = []
    checked: list[tuple[Inquiry, Verdict, list[Violation]]] = []
    complete = True

    with ExitStack() as workers:
        try:
            if model:
                check_scriptable(model)
            progress(0, 0, "reading")
            read = [each for file in files for each in items(file)]
            schemas = [each for each in read if isinstance(each, Item)]
            for target in start_matchers(specs if schemas else [], workers, progress):
                inquiries.append(Inquiry(target, ("mask", "admit")))
            for done, item in enumerate(schemas):
                progress(done, len(schemas), item.name)
                subject = Subject(item, source)
                checked += [(each, *_check(subject, item, each, label)) for each in inquiries]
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
        problems=[each for each in read if isinstance(each, Problem)],
    )
    folder.finish(results)
    return results


def _check(
    subject: Subject, item: Item, inquiry: Inquiry, label: str
) -> tuple[Verdict, list[Violation]]:
    """A fault of ours on one schema costs the run its verdict, but not the other schemas theirs."""
    try:
        return subject.check(inquiry, label)
    except UsageError:
        raise
    except Exception as error:
        reason = f"the harness failed on {item.name}: {error!r}"
        inquiry.tallies[CLAUSES[0], label].error = reason
        return Verdict(item.name, inquiry.target.spec.id, "unchecked", reason, [], Counts()), []
