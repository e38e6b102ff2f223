"""A gated run's findings as lists: worse, fixed and the same, and whatever fits none of them."""

from collections.abc import Iterator
from typing import NamedTuple

from ..core.results import BehaviourChange, Finding, Results, Standing

# The most pressing first.
_HEADINGS: dict[Standing | None, str] = {
    None: "New",
    "worse": "Worse",
    "undecided": "Undecided",
    "incomparable": "Not comparable, as the earlier build never gets there or fails otherwise",
    "newly-found": "Newly found, and in the earlier build too",
}


class Listed(NamedTuple):
    heading: str
    findings: list[Finding]
    is_news: bool  # or else one line is enough for all of it


def lists(results: Results) -> Iterator[Listed]:
    """Those that are not empty."""
    known = [f for f in results.findings if f.in_baseline and f.standing != "undecided"]
    others = [each for each in results.findings if each not in known]
    groups = [
        *(
            Listed(text, [f for f in others if f.standing == s], True)
            for s, text in _HEADINGS.items()
        ),
        Listed("Fixed", results.fixed, True),
        Listed("The same in both builds", [f for f in others if f.standing == "same"], False),
        Listed("In the baseline", known, False),
    ]
    return (each for each in groups if each.findings)


def describe_change(change: BehaviourChange) -> str:
    how = "now allows" if change.allowed_by == "new" else "no longer allows"
    verdict = "valid" if change.valid else "left open by the contract"
    field = f", and a matter of the dialect's `{change.dialect}`" if change.dialect else ""
    more = f" There are {change.count - 1} more like it." if change.count > 1 else ""
    what = f"{change.output} under {change.constraint}"
    return f"{change.target} {how} {what}. That output is {verdict}{field}.{more}"
