"""A fault as a heading and named lines, which each form of report lays out in its own way."""

from ..core.faults import IMPACTS
from ..core.results import Finding
from ..core.text import printable
from .faults import Fault

MOST_OTHERS = 12


def heading(shown: Finding | Fault) -> str:
    finding = shown.finding if isinstance(shown, Fault) else shown
    return f"{finding.subject(finding.target)}: {shown.title} [{status(finding)}]"


def status(finding: Finding) -> str:
    if finding.in_baseline and finding.standing != "undecided":
        return f"{finding.level}, in the baseline"
    return ", ".join(filter(None, [finding.level, (finding.standing or "").replace("-", " ")]))


def fields(shown: Finding | Fault) -> dict[str, list[str]]:
    finding, *others = shown.findings if isinstance(shown, Fault) else [shown]
    warned = next((each for each in (finding, *others) if each.is_warned_of), None)
    label, *also = dict.fromkeys(map(_label, [finding, *others]))
    own = (each for each in (finding, *others) if each.target == finding.target)
    parsers = list(dict.fromkeys(each.parser for each in own if each.parser))
    rows = {
        "Impact": [IMPACTS[finding.impact or "none"]],
        "Parsers": [", ".join(parsers)] if parsers[1:] else [],
        "Constraint": [finding.constraint] if finding.constraint else [],
        "Stop ids": [finding.stop_ids] if finding.stop_ids else [],
        "Arguments" if finding.kernel else "Steps": finding.steps,
        "Expected": [finding.expected],
        "Observed": [finding.observed],
        "It warns": warned.stderr.splitlines()[:5] if warned else [],
        "Its stderr": [] if warned else finding.stderr.splitlines()[-5:],
        "Only with": finding.needs,
        "Cause": [finding.cure] if finding.cure else [],
        "Witness": [finding.witness],
        "Blame": [str(finding.blame)] if finding.blame else [],
        "Remedy": [finding.remedy],
        "Violates": [label, *also[:MOST_OTHERS]],
        "Fault": [finding.fault],
    }
    if also[MOST_OTHERS:]:
        rows["Violates"].append(f"and {len(also) - MOST_OTHERS} more")
    return {name: lines for name, lines in rows.items() if lines}


def in_columns(rows: dict[str, list[str]]) -> list[str]:
    return [
        printable(f"{'' if n else name:<11} {line}")
        for name, lines in rows.items()
        for n, line in enumerate(lines)
    ]


def _label(finding: Finding) -> str:
    where = f", kernel {finding.kernel}" if finding.kernel else ""
    return f"{finding.clause} ({finding.cause}){where}"
