"""Whether results pass, and why not."""

from typing import NamedTuple

from ..results import Cell, Report, Results, Stale


class Callout(NamedTuple):
    """A change from the baseline that is no finding."""

    target: str
    name: str
    text: str


class Verdict(NamedTuple):
    status: int
    counts: str
    words: str


def fails(finding: Report, strict: bool) -> bool:
    return not finding.in_baseline and (strict or finding.level == "MUST")


def callouts(results: Results) -> list[Callout]:
    """Each fails a strict gate."""
    return [*map(_of_entry, results.stale), *map(_of_cell, results.lost)]


def verdict(results: Results) -> Verdict:
    known, new = sum(f.in_baseline for f in results.findings), len(results.new_violations())
    counts = (
        f"Findings: {len(results.findings)}, of which {known} in the baseline and "
        f"{new} new MUST violation{'s' * (new != 1)}."
    )
    if problem := results.no_verdict():
        return Verdict(2, counts, f"No verdict: {problem}")
    if not results.targets:
        return Verdict(0, counts, "This shard has no work: there are more shards than families.")
    more = {
        "new SHOULD violations": sum(not each.in_baseline for each in results.findings) - new,
        "stale baseline entries": len(results.stale),
        "cells that no longer pass": len(results.lost),
    }
    if new or not (results.strict and any(more.values())):
        return Verdict(int(bool(new)), counts, "Failed." if new else "Passed.")
    reasons = "; ".join(f"{what}: {count}" for what, count in more.items() if count)
    return Verdict(1, counts, f"Failed, since it is strict ({reasons}).")


def _of_entry(entry: Stale) -> Callout:
    name = f"{entry.clause} ({entry.cause})"
    if entry.obstacle:
        text = (
            f"The baseline entry for {name} was not replayed on {entry.subject}: {entry.obstacle}"
        )
        return Callout(entry.target, name, text)
    if entry.now:
        text = f"The baseline entry for {name} now fails otherwise on {entry.subject}: {entry.now}"
        return Callout(entry.target, name, text)
    return Callout(entry.target, name, f"Fixed in {entry.subject}: {name}")


def _of_cell(cell: Cell) -> Callout:
    name = f"{cell.clause} [{cell.place}]"
    text = (
        f"Coverage lost on {cell.target}: {name} passed, and is now {cell.outcome}: {cell.reason}"
    )
    return Callout(cell.target, name, text)
