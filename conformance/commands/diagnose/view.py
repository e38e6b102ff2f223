"""A diagnosis, in the terminal."""

from ...report.tables import Table
from ...report.terminal import console, say, show_fields, show_table, text
from .advice import RETRIES
from .report import Diagnosis, Explanation, LastMask


def show_diagnosis(diagnosis: Diagnosis) -> None:
    screen, several = console(), diagnosis.replies > 1
    for each in diagnosis.examples:
        where = f"Line {each.line}: " if several else ""
        probably = "Probably: " if each.also_possible and each.cause != "undecided" else ""
        style = {"sound": "bold green", "undecided": "bold yellow"}.get(each.cause, "bold red")
        say(where + probably + each.summary, style)
        show_fields(screen, _fields(each))
        if each.case:
            say(f"  {'Case':<11} {each.case}")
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
    for problem in diagnosis.problems:
        say(f"Not checked: {problem}", "yellow")
    if (more := diagnosis.damaged - len(diagnosis.problems)) > 0:
        say(f"Not checked: and {more:,} more", "yellow")


def _fields(each: Explanation) -> dict[str, list[str]]:
    others = [", ".join(each.also_possible)] if each.also_possible else []
    return {
        "Evidence": each.evidence,
        "Possible" if each.cause == "undecided" else "Or else": others,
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
