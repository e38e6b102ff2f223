"""`conformance corpus`: users' own schemas, and whether each is safe to serve on each target."""

from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from ...campaign.findings import Counterexample
from ...campaign.loop import Campaign
from ...core.errors import UsageError
from ...core.operations import MatcherCase
from ...core.results import GENERATED, Problem, Results, SchemaVerdict
from ...core.violation import Violation
from ...core.vocabulary import BYTES, Model, Source, check_scriptable
from ...kinds.matcher.executor import MatcherExecutor
from ...kinds.matcher.kind import KIND
from ...report.faults import worst_first
from ...report.folder import Folder, set_aside_last_results
from ...targets.starting import Progress, named_targets, start_matchers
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
    campaigns: list[Campaign[MatcherCase]] = []
    checked: list[tuple[Campaign[MatcherCase], SchemaVerdict, list[Violation]]] = []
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
            campaigns = [
                Campaign(KIND, MatcherExecutor(target, CLAUSES), ("mask", "admit"))
                for target in started
            ]
            # The order decides which schema becomes the example of each cause.
            outcomes = helpers.in_order(partial(check, source=source, targets=started))
            for done, name in enumerate(names):
                progress(done, len(names), name)
                for campaign, outcome in zip(campaigns, next(outcomes), strict=True):
                    checked.append((campaign, *_record(campaign, outcome, label)))
            for campaign in campaigns:
                for found in campaign.recorder.reported:
                    campaign.explain(found)
        except KeyboardInterrupt:
            complete = False

    results = Results(1, complete, "corpus", 0, [], [], [], problems=problems)
    cases: dict[Counterexample[MatcherCase], str] = {}  # each finding's case file
    for campaign in campaigns:
        own, rendered_here = campaign.results(results, [label], "all schemas")
        results.targets += own.targets
        results.cells += own.cells
        for found, rendered in zip(campaign.recorder.reported, rendered_here, strict=True):
            results.findings.append(finding := folder.add(rendered, own.targets))
            cases[found] = finding.case
    results.findings = worst_first(results.findings)
    for campaign, verdict, violations in checked:
        explaining = filter(None, map(campaign.findings.explaining, violations))
        verdict.findings = sorted({cases[each] for each in explaining})
        results.schemas.append(verdict)
    folder.finish(results)
    return results


def _record(
    campaign: Campaign[MatcherCase], checked: Checked, label: str
) -> tuple[SchemaVerdict, list[Violation]]:
    try:
        if checked.judged:
            campaign.record(*checked.judged, label)
    except UsageError:
        raise
    except Exception as error:
        checked = failed(checked.verdict.schema, campaign.executor.spec, error)
    if checked.error:
        campaign.recorder.counts[CLAUSES[0], label].error = checked.error
    return checked.verdict, checked.judged[1].violations if checked.judged else []
