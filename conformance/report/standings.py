"""A gated run's findings as lists: worse, fixed and the same, and whatever fits none of them."""

from collections.abc import Iterator
from typing import NamedTuple

from ..core.results import BehaviourChange, Finding, Results, Standing

# From the least pressing to the most, which a terminal prints next to the prompt.
_HEADINGS: dict[Standing, str] = {
    "same": "The same in both builds",
    "newly-found": "Newly found, and in the earlier build too",
    "incomparable": "Not comparable, as the earlier build never gets there or fails otherwise",
    "undecided": "Undecided",
    "worse": "Worse",
}


class Listed(NamedTuple):
    heading: str
    findings: list[Finding]
    in_full: bool  # or else one line for each


def lists(results: Results) -> Iterator[Listed]:
    """Those that are not empty, with each list's MUST violations last."""
    found = sorted(results.findings, key=lambda each: each.level == "MUST")
    known = [f for f in found if f.in_baseline and f.standing != "undecided"]
    groups = [Listed("In the baseline", known, False)]
    for standing, heading in _HEADINGS.items():
        its = [each for each in found if each.standing == standing and each not in known]
        groups.append(Listed(heading, its, standing != "same"))
    groups.insert(2, Listed("Fixed", results.fixed, False))
    ungated = [each for each in found if not (each.standing or each.in_baseline)]
    return (each for each in (*groups, Listed("New", ungated, True)) if each.findings)


def describe_change(change: BehaviourChange) -> str:
    how = "now allows" if change.allowed_by == "new" else "no longer allows"
    verdict = "valid" if change.valid else "left open by the contract"
    field = f", and a matter of the dialect's `{change.dialect}`" if change.dialect else ""
    more = f" There are {change.count - 1} more like it." if change.count > 1 else ""
    what = f"{change.output} under {change.constraint}"
    return f"{change.target} {how} {what}. That output is {verdict}{field}.{more}"
