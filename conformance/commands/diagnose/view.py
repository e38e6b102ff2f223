"""A diagnosis, in the terminal."""

from conformance.report.tables import Table
from conformance.report.terminal import console, show_fields, show_table, text
from .advice import RETRIES
from .report import Diagnosis, Explanation, LastMask


def show_diagnosis(diagnosis: Diagnosis) -> None:
    screen, several = console(), diagnosis.replies > 1
    for each in diagnosis.examples:
        lead = f"Line {each.line}: " * several + "Probably: " * (
            bool(each.also_possible) and each.cause != "undecided"
        )
        style = {"sound": "bold green", "undecided": "bold yellow"}.get(each.cause, "bold red")
        screen.print(text(lead + each.summary, style), soft_wrap=True)
        show_fields(screen, _fields(each))
        if each.case:
            screen.print(text(f"  {'Case':<11} {each.case}"), soft_wrap=True)
        screen.print()
    if several:
        rows = [
            [cause, f"{count:,}", f"{diagnosis.uncertain.get(cause, 0):,}"]
            for cause, count in diagnosis.counts.items()
        ]
        title, legend = f"{diagnosis.replies:,} replies", "The first of each is shown above."
        show_table(screen, Table(title, ["Cause", "Replies", "Of those, uncertain"], rows, legend))
    if diagnosis.unreplayed:
        screen.print(text("Not checked: no backend could replay the token ids.", "yellow"))
    unnamed = diagnosis.damaged - len(diagnosis.problems)
    for problem in diagnosis.problems + [f"and {unnamed:,} more"] * (unnamed > 0):
        screen.print(text(f"Not checked: {problem}", "yellow"), soft_wrap=True)


def _fields(each: Explanation) -> dict[str, list[str]]:
    others = [cause for cause in each.also_possible if cause != "undecided"]
    return {
        "Evidence": each.evidence,
        "Possible" if each.cause == "undecided" else "Or else": [", ".join(others)] * bool(others),
        "Retry?": [] if each.cause == "undecided" else [RETRIES[each.retry]],
        "Fix": [each.fix] if each.fix else [],
        "Next time": [each.capture_next] if each.capture_next else [],
        "Last mask": list(map(_mask, each.masks)),
    }


def _mask(mask: LastMask) -> str:
    subject = f"{mask.target}, {'told the stop ids' if mask.told else 'by default'}"
    if mask.problem:
        return f"{subject}: {mask.problem}"
    verdict = "ALLOWS" if mask.allows_last else "masks"
    stops = ", ".join(map(str, mask.stop_ids_allowed)) or "none"
    shown = f" ({' '.join(mask.sample)})" if len(mask.sample) == mask.allowed else ""
    allowed = f"allows {mask.allowed:,} ids{shown}; stop ids among them: {stops}"
    return f"{subject}: {verdict} the last token; {allowed}"
