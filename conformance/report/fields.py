"""A finding as a title and named lines, which each form of report lays out in its own way."""

from ..core.results import Finding


def title(finding: Finding) -> str:
    about = f"{finding.subject(finding.target)}: {finding.clause} ({finding.cause})"
    return f"{about} [{status(finding)}]"


def status(finding: Finding) -> str:
    if finding.in_baseline and finding.standing != "undecided":
        return f"{finding.level}, in the baseline"
    return ", ".join(filter(None, [finding.level, (finding.standing or "").replace("-", " ")]))


def fields(finding: Finding) -> dict[str, list[str]]:
    rows = {
        "Constraint": [finding.constraint] if finding.constraint else [],
        "Stop ids": [finding.stop_ids] if finding.stop_ids else [],
        "Arguments" if finding.kernel else "Steps": finding.steps,
        "Expected": [finding.expected],
        "Observed": [finding.observed],
        "Only with": finding.needs,
        "Its stderr": finding.stderr.splitlines()[-5:],
        "Witness": [finding.witness],
        "Blame": [str(finding.blame)] if finding.blame else [],
        "Remedy": [finding.remedy],
    }
    return {name: lines for name, lines in rows.items() if lines}
