"""Whether results pass, and why not."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from .contract import Level
from .evidence import breakdown, missing_evidence
from .results import Cell, Finding, Keyword, Results, Stale, Standing
from .text import counted

_COUNTED = {
    "worse": "worse",
    "same": "the same",
    "newly-found": "newly found",
    "incomparable": "that cannot be compared",
    "undecided": "undecided",
}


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


def fails_gate(level: Level, standing: Standing | None, in_baseline: bool, strict: bool) -> bool:
    if in_baseline or standing in ("same", "undecided"):
        return False
    return strict or (level == "MUST" and standing in ("worse", None))


def fails(finding: Finding, strict: bool) -> bool:
    return fails_gate(finding.level, finding.standing, finding.in_baseline, strict)


def baseline_changes(results: Results) -> list[BaselineChange]:
    return [
        *map(_of_entry, results.stale),
        *map(_of_cell, results.lost),
        *map(_of_keyword, results.lost_keywords),
    ]


def no_verdict(results: Results) -> str | None:
    """Why results cannot pass: something went unchecked, or the baseline cannot be compared."""
    unsure = (_of_cell(cell).text for cell in results.lost if not cell.caused_by_target)
    return missing_evidence(results) or _undecided(results) or next(unsure, None)


def why_undecided(target: str, against: str | None) -> str:
    if against:
        return f"a violation on {target} shows too rarely to tell whether {against} has it too"
    return (
        f"{target} has violations that the baseline does not record, and no earlier build is at "
        "hand to replay them on; name one with --against"
    )


def _undecided(results: Results) -> str | None:
    against = {target.id: target.against for target in results.targets}
    for each in results.findings:
        if each.standing == "undecided" and (results.strict or each.level == "MUST"):
            return why_undecided(each.target, against[each.target])
    return None


def verdict(results: Results) -> Verdict:
    """A failure with evidence stands, even if other checks gave no result."""
    new = count_faults(each for each in results.findings if fails(each, strict=False))
    counts = _counts(results)
    if problem := breakdown(results):
        return Verdict(2, counts, f"No verdict: {problem}")
    if new:
        return Verdict(
            1, counts, f"Failed, since MUST clauses are broken by {counted(new, 'new fault')}."
        )
    if lost := sum(each.regression for each in baseline_changes(results)):
        return Verdict(1, counts, f"Failed, since it has lost {lost} of its earlier passes.")
    if problem := no_verdict(results):
        return Verdict(2, counts, f"No verdict: {problem}")
    if not any(cell.is_judged for cell in results.cells):
        return Verdict(0, counts, "This shard has no work. `report` gives the whole run's verdict.")
    strictly = Counter(each.standing for each in results.findings if fails(each, strict=True))
    more = {
        "new SHOULD violations": strictly["worse"] + strictly[None],
        "newly found faults": strictly["newly-found"],
        "faults that cannot be compared": strictly["incomparable"],
        "stale baseline entries": len(results.stale),
    }
    if not (results.strict and any(more.values())):
        return Verdict(0, counts, _why_it_passes(results))
    reasons = "; ".join(f"{what}: {count}" for what, count in more.items() if count)
    return Verdict(1, counts, f"Failed, since the gate is strict ({reasons}).")


def count_faults(findings: Iterable[Finding]) -> int:
    return len({each.fault for each in findings})


def _counts(results: Results) -> str:
    others = [each for each in results.findings if not each.in_baseline]
    parts = {
        words: count_faults(each for each in others if each.standing == standing)
        for standing, words in _COUNTED.items()
    }
    parts["in the baseline"] = count_faults(each for each in results.findings if each.in_baseline)
    listed = ", ".join(f"{count} {what}" for what, count in parts.items() if count)
    fixed = f" Fixed: {count_faults(results.fixed)}." if results.fixed else ""
    return f"Faults: {count_faults(results.findings)}{f' ({listed})' if listed else ''}.{fixed}"


def _why_it_passes(results: Results) -> str:
    if any(each.level == "MUST" for each in results.findings):
        return "Passed, since no violation of a MUST clause is new."
    return "Passed, since no MUST clause is violated."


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
