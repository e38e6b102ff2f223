"""An audit and a diagnosis, in the terminal."""

from itertools import groupby

from ..auditing.report import Audit, Leaks, TokenFacts
from ..diagnosis.advice import RETRIES
from ..diagnosis.report import Diagnosis, Explanation, LastMask
from .tables import Table
from .terminal import console, show_answer, show_fields, show_table, text

SHOWN = 12  # special tokens, by name


def show_audit(audit: Audit) -> None:
    screen = console()
    rows = [[str(t.id), repr(t.text), t.kind, "; ".join(t.sources)] for t in audit.stop_ids]
    nulls = f"Null in {'; '.join(audit.null_sources)}." if audit.null_sources else ""
    show_table(screen, Table("Stop ids", ["Id", "Text", "Kind", "Named by"], rows, nulls))
    special = _ranges([each.id for each in audit.special])
    facts = {
        "Tokenizer": [f"{audit.tokenizer}, with {audit.size:,} ids"],
        "End of turn": [_named(audit.end_of_turn) or "none is known"],
        "Special": [special, _named(audit.special)],
        "Padding": [_ranges(audit.padding_ids)],
    }
    show_fields(screen, facts)
    screen.print()
    rows = [
        [
            f"{b.target.partition('==')[0]} {b.version}",
            _leaks(b.default, b.complete),
            _leaks(b.told, b.complete),
            _bytes(b.wrong_bytes),
        ]
        for b in audit.backends
    ]
    if rows:
        columns = ["Backend", "By default", "When told", "Token bytes"]
        show_table(screen, Table("What can appear before an output is complete", columns, rows))
    headline = f"Is {audit.model} safe to constrain? {audit.safe.capitalize()}"
    fine = [
        b.target
        for b in audit.backends
        if b.complete and not (b.default or b.told or b.wrong_bytes)
    ]
    unnamed = any(not each.sources for each in audit.end_of_turn)
    if audit.safe == "no" and fine and not unnamed:
        headline += f", except with {' or '.join(fine)}"
    show_answer(screen, f"{headline}.", audit.troubles, audit.unchecked)


def _named(tokens: list[TokenFacts]) -> str:
    more = f" and {len(tokens) - SHOWN:,} more" * (len(tokens) > SHOWN)
    return ", ".join(f"{each.text!r} ({each.id})" for each in tokens[:SHOWN]) + more


def _ranges(ids: list[int]) -> str:
    runs = ([t for _, t in run] for _, run in groupby(enumerate(ids), lambda e: e[1] - e[0]))
    spans = [f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs]
    return ", ".join(spans[:SHOWN]) + ", ..." * (len(spans) > SHOWN) or "none"


def _leaks(leaks: Leaks | None, complete: bool) -> str:
    if leaks is None:
        return "unchecked"
    kinds = {"stop": leaks.stop_ids, "special": leaks.special_ids, "padding": leaks.padding_ids}
    parts = [f"{len(ids):,} {kind}" for kind, ids in kinds.items() if ids]
    if parts:
        return f"unsafe ({', '.join(parts)})"
    return "safe (only text)" if complete else "partly checked"


def _bytes(wrong: list[int] | None) -> str:
    return "unchecked" if wrong is None else f"unsafe ({len(wrong):,} differ)" if wrong else "match"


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
