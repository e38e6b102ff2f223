"""Explains each published finding of a library afresh, and runs its short script once fixed."""

from contextlib import ExitStack, suppress
from operator import le
from statistics import median
from typing import Any

import msgspec

from conformance.campaign.context import RunContext
from conformance.campaign.loop import Campaign
from conformance.campaign.script import EXIT_STATUS
from conformance.campaign.stored import CaseFile
from conformance.core.errors import UnavailableError
from conformance.kinds.registry import AnyCase, kind_of
from conformance.report.merge import load_results, with_files
from conformance.report.overview import columns
from conformance.targets import Spec

from .gate import LIBRARIES
from .plan import Plan
from .scripts import PUBLISHED
from .table import Table

MOST_LINES = 20, 30  # at the median, for a newest release's matcher and for its kernels


def explained(target: str, newest: str) -> list[dict[str, Any]]:
    """A row for each finding. `fixed` is its script's status on the newest, if that is clean."""
    results, rows = load_results(PUBLISHED), []
    own = results.of_targets([each for each in results.targets if each.id == target])
    with ExitStack() as workers:
        run, campaigns = RunContext(workers), dict[object, Campaign[Any]]()

        def campaign_on(name: str, case: Any) -> Campaign[Any]:
            if (key := (name, getattr(case, "kernel", None))) not in campaigns:
                executor = kind_of(case).executor_for(case, Spec.parse(name), run)
                campaigns[key] = Campaign(kind_of(case), executor)
            return campaigns[key]

        for each in (each for each in with_files(PUBLISHED, own) if not each.finding.gpu):
            stored = msgspec.json.decode(each.case, type=CaseFile[AnyCase])
            campaign = campaign_on(target, stored.case)
            if not (violations := campaign.replay(stored.case, stored.clause)):
                continue
            found = campaign.confirm(
                stored.case, min(violations, key=lambda v: v.cause != stored.cause)
            )
            found.root_cause = campaign.executor.root_cause(found)
            finding, _, script = campaign.render(found)
            fixed = None
            if EXIT_STATUS in script and target != newest:
                with suppress(UnavailableError):
                    fixed = _status_if_clean(campaign_on(newest, stored.case), stored, script)
            row = {"fault": finding.fault, "title": finding.title, "kernel": finding.kernel}
            rows.append(row | {"lines": script.count("\n"), "fixed": fixed})
    return rows


def _status_if_clean(campaign: Campaign[Any], stored: CaseFile[Any], script: str) -> int | None:
    executor: Any = campaign.executor
    if campaign.replay(stored.case, stored.clause) or executor.recheck(stored.case).violations:
        return None
    if kernel := getattr(executor, "kernel", None):
        kernel.worker.renew()
    return int((kernel.worker if kernel else executor.target).status_of(script, 120))


def measure(plan: Plan) -> Table:
    shown = [each for each in columns(load_results(PUBLISHED)) if each.target.backend in LIBRARIES]
    newest = {each.target.backend: each.target.id for each in shown if each.newest}
    jobs = [(each.target.id, newest[each.target.backend]) for each in shown]
    table = Table(
        ("Release", "Findings", "Faults", "Median lines", "For kernels", "Exit 0 once fixed")
    )
    for (target, _), rows in zip(jobs, plan.each(explained, jobs), strict=True):
        lines = ([r["lines"] for r in rows if bool(r["kernel"]) == each] for each in (False, True))
        medians = [median(each or [0]) for each in lines]
        is_short = all(map(le, medians, MOST_LINES)) or target not in newest.values()
        fixed = [row["fixed"] for row in rows if row["fixed"] is not None]
        counts = len(rows), len({row["fault"] for row in rows})
        lengths = (f"{each:g}" if each else "" for each in medians)
        passed = f"{fixed.count(0)} of {len(fixed)}" if fixed else ""
        table.add(target, *counts, *lengths, passed, met=is_short and not any(fixed))
    return table
