"""Whether results pass, and why not."""

from typing import NamedTuple

from .evidence import breakdown, missing_evidence
from .results import Cell, Finding, Keyword, Results, Stale


class BaselineChange(NamedTuple):
    """A change from the baseline other than a finding. Every such change fails a strict gate."""

    target: str
    name: str
    text: str
    regression: bool = False  # a regression fails every gate


class Verdict(NamedTuple):
    status: int
    counts: str
    words: str


def fails(finding: Finding, strict: bool) -> bool:
    return not finding.in_baseline and (strict or finding.level == "MUST")


def baseline_changes(results: Results) -> list[BaselineChange]:
    return [
        *map(_of_entry, results.stale),
        *map(_of_cell, results.lost),
        *map(_of_keyword, results.lost_keywords),
    ]


def no_verdict(results: Results) -> str | None:
    """Why results cannot pass: something went unchecked, or the baseline cannot be compared."""
    unsure = (_of_cell(cell).text for cell in results.lost if not cell.caused_by_target)
    return missing_evidence(results) or next(unsure, None)


def verdict(results: Results) -> Verdict:
    """A failure with evidence stands, even if other checks gave no result."""
    known, new = sum(f.in_baseline for f in results.findings), len(results.new_violations())
    counts = (
        f"Findings: {len(results.findings)}, of which {known} in the baseline and "
        f"{new} new MUST violation{'' if new == 1 else 's'}."
    )
    if problem := breakdown(results):
        return Verdict(2, counts, f"No verdict: {problem}")
    if new:
        return Verdict(1, counts, "Failed.")
    if lost := sum(each.regression for each in baseline_changes(results)):
        return Verdict(1, counts, f"Failed, since it has lost {lost} of the baseline's passes.")
    if problem := no_verdict(results):
        return Verdict(2, counts, f"No verdict: {problem}")
    if not any(cell.is_judged for cell in results.cells):
        return Verdict(0, counts, "This shard has no work. `report` gives the whole run's verdict.")
    more = {
        "new SHOULD violations": sum(not each.in_baseline for each in results.findings),
        "stale baseline entries": len(results.stale),
    }
    if not (results.strict and any(more.values())):
        return Verdict(0, counts, "Passed.")
    reasons = "; ".join(f"{what}: {count}" for what, count in more.items() if count)
    return Verdict(1, counts, f"Failed, since the gate is strict ({reasons}).")


def _of_entry(entry: Stale) -> BaselineChange:
    name = f"{entry.clause} ({entry.cause})"
    if entry.refused:
        text = f"Now refused by {entry.subject}, and kept in the baseline: {name}"
    elif entry.obstacle:
        text = f"Cannot replay the baseline entry for {name} on {entry.subject}: {entry.obstacle}"
    elif entry.now:
        text = f"The baseline entry for {name} has a new cause on {entry.subject}: {entry.now}"
    else:
        text = f"Fixed in {entry.subject}: {name}"
    return BaselineChange(entry.target, name, text)


def _of_cell(cell: Cell) -> BaselineChange:
    name = f"{cell.clause} [{cell.place}]"
    text = (
        f"Coverage lost on {cell.target}: {name} passed, and is now {cell.outcome}: {cell.reason}"
    )
    return BaselineChange(cell.target, name, text, cell.caused_by_target)


def lost_keyword(each: Keyword) -> str:
    partly = each.refused and each.compiled
    now = f"refused in {each.refused} of {each.refused + each.compiled} cases"
    return f"{each.keyword} was enforced, and is now {now if partly else each.support}"


def _of_keyword(each: Keyword) -> BaselineChange:
    text = f"Coverage lost on {each.target}: {lost_keyword(each)}"
    return BaselineChange(each.target, each.keyword, text, regression=True)
