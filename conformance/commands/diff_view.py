"""A diff, in the terminal."""

from ..core.verdict import count_faults, lost_keyword
from ..report.faults import faults
from ..report.fields import heading
from ..report.tables import Table
from ..report.terminal import console, say, show_fault, show_table, text
from .diff import Diff


def show_diff(diff: Diff) -> None:
    screen = console()
    for pair in diff.pairs:
        span = f"From {pair.old} to {pair.new}"
        rows = [
            [c.clause, c.place, c.old or "absent", c.new or "absent", c.reason or ""]
            for c in pair.changes
        ]
        if rows:
            show_table(screen, Table(span, ["Clause", "Where", "Was", "Is", "Why"], rows))
        else:
            screen.print(text(f"{span}: no cell changed.", "bold"), end="\n\n")
        for each in faults(pair.gone):
            say(f"No longer found: {heading(each)}")
        for each in faults(pair.unchecked):
            say(f"Not checked again: {heading(each)}")
        for each in faults(pair.still_there):
            say(f"Not found this time, but its case still fails: {heading(each)}")
        for each in faults(pair.newly_found):
            say(f"Newly found, but its case fails on {pair.old} too: {heading(each)}")
        for reason in pair.not_replayed:
            say(f"{reason}. Labels decide there.", "yellow")
        for each in faults(pair.added):
            screen.print("\nNew: ", end="")
            show_fault(screen, each)
        for keyword in pair.lost_keywords:
            say(f"Lost: {lost_keyword(keyword)}", "bold red")
        for cell in pair.lost:
            say(f"Lost: {cell.clause} [{cell.place}] passed, but now {cell.reason}", "bold red")
        lost = len(pair.lost) + len(pair.lost_keywords)
        new, gone = count_faults(pair.added), count_faults(pair.gone)
        counts = f"{new} new, {gone} no longer found. Passes lost: {lost}."
        screen.print(text(f"{span}. Faults: {counts}", "bold"), soft_wrap=True, end="\n\n")
    for each in faults(each for each in diff.unpaired if each.level == "MUST"):
        say(f"New: {heading(each)}", "bold red")
    for side, ids in (("old", diff.only_old), ("new", diff.only_new)):
        if ids:
            say(f"Only in the {side} results: {', '.join(ids)}", "yellow")
    if not diff.same_search and any(pair.not_replayed for pair in diff.pairs):
        say("Their depth or seed differs, so a finding may differ by chance.", "yellow")
    if diff.no_verdict and not diff.is_worse:
        say(f"No verdict: {diff.no_verdict}", "bold red")
