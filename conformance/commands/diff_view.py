"""A diff, in the terminal."""

from ..core.verdict import lost_keyword
from ..report.fields import title
from ..report.tables import Table
from ..report.terminal import console, say, show_finding, show_table, text
from .diff import Diff


def show_diff(diff: Diff) -> None:
    screen = console()
    for pair in diff.pairs:
        heading = f"From {pair.old} to {pair.new}"
        rows = [
            [c.clause, c.place, c.old or "absent", c.new or "absent", c.reason or ""]
            for c in pair.changes
        ]
        if rows:
            show_table(screen, Table(heading, ["Clause", "Where", "Was", "Is", "Why"], rows))
        else:
            screen.print(text(f"{heading}: no cell changed.", "bold"), end="\n\n")
        for each in pair.gone:
            say(f"No longer found: {title(each)}")
        for each in pair.unchecked:
            say(f"Not checked again: {title(each)}")
        for each in pair.still_there:
            say(f"Not found this time, but its case still fails: {title(each)}")
        for each in pair.newly_found:
            say(f"Newly found, but its case fails on {pair.old} too: {title(each)}")
        for reason in pair.not_replayed:
            say(f"{reason}. Labels decide there.", "yellow")
        for each in sorted(pair.added, key=lambda each: each.level == "MUST"):
            screen.print("\nNew: ", end="")
            show_finding(screen, each)
        for keyword in pair.lost_keywords:
            say(f"Lost: {lost_keyword(keyword)}", "bold red")
        for cell in pair.lost:
            say(f"Lost: {cell.clause} [{cell.place}] passed, but now {cell.reason}", "bold red")
        lost = len(pair.lost) + len(pair.lost_keywords)
        counts = f"{len(pair.added)} new, {len(pair.gone)} no longer found. Passes lost: {lost}."
        screen.print(text(f"{heading}. Findings: {counts}", "bold"), soft_wrap=True, end="\n\n")
    for each in (each for each in diff.unpaired if each.level == "MUST"):
        say(f"New: {title(each)}", "bold red")
    for side, ids in (("old", diff.only_old), ("new", diff.only_new)):
        if ids:
            say(f"Only in the {side} results: {', '.join(ids)}", "yellow")
    if not diff.same_search and any(pair.not_replayed for pair in diff.pairs):
        say("Their depth or seed differs, so a finding may differ by chance.", "yellow")
    if diff.no_verdict and not diff.is_worse:
        say(f"No verdict: {diff.no_verdict}", "bold red")
