"""The terminal view. Everything is passed to Rich as `Text`, so none of it is read as markup."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from ..core.results import Finding, Results, Trouble
from ..core.text import printable
from ..core.verdict import baseline_changes
from .fields import fields, title
from .matrix import Grid, grids
from .standings import describe_change, lists
from .tables import Table as PlainTable
from .tables import problems, tables

STYLES = {
    **dict.fromkeys(("pass", "safe", "enforced"), "green"),
    **dict.fromkeys(("fail", "unsafe", "ignored", "partial"), "bold red"),
    **dict.fromkeys(("timeout", "unchecked", "except"), "yellow"),
    "error": "bold magenta",
}
LOG_WIDTH = 120


def console() -> Console:
    screen = Console(highlight=False)
    return screen if screen.is_terminal else Console(highlight=False, width=LOG_WIDTH)


def text(line: str, style: str = "") -> Text:
    return Text(printable(line), style)


def say(line: str, style: str = "") -> None:
    console().print(text(line, style), soft_wrap=True)


@contextmanager
def progress() -> Iterator[Callable[[int, int, str], None]]:
    """A bar on a terminal. A log gets a line for each tenth."""
    screen = Console(stderr=True, highlight=False)
    label = TextColumn("{task.description}", markup=False)
    columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), label
    with Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal) as bar:
        task = bar.add_task("", total=None)

        def update(done: int, total: int, doing: str) -> None:
            bar.update(task, completed=done, total=total or None, description=printable(doing))
            if bar.disable and total and 10 * done // total != 10 * (done - 1) // total:
                screen.print(text(f"[{done / total:4.0%}] {doing}"), soft_wrap=True)

        yield update


def show_results(results: Results, folder: Path) -> None:
    """New findings come last, next to the prompt. Those in the baseline get one line each."""
    screen = console()
    for grid in grids(results):
        _show_grid(screen, grid)
    for table in tables(results):
        show_table(screen, table)
    for target in results.targets:
        if target.real:
            line = f"{target.id}: Real: {target.real}. Scripted: {target.scripted}."
            screen.print(text(line, "dim"))
        for note in target.notes:
            screen.print(text(f"{target.id}: {note}.", "yellow"))
    screen.print()
    if results.changes:
        say(
            f"Changes of behaviour, which the contract allows: {len(results.changes)}",
            "bold underline",
        )
        for each in results.changes:
            say(describe_change(each))
        screen.print()
    _show_findings(screen, results, folder)
    for change in baseline_changes(results):
        say(change.text, "green" if change.text.startswith("Fixed") else "yellow")
    for target in results.targets:
        if answer := target.answer:
            headline = f"Is {target.id} affected? {answer.affected.capitalize()}."
            show_answer(screen, headline, answer.troubles, answer.unchecked)


def show_json(value: object) -> None:
    """In ASCII, so that nothing in it can act on a terminal."""
    print(json.dumps(msgspec.to_builtins(value), indent=2).replace("\x7f", "\\u007f"))


def show_answer(
    screen: Console, headline: str, troubles: list[Trouble], unchecked: list[str]
) -> None:
    serious = any(each.serious for each in troubles)
    screen.print(text(headline, "bold red" if serious else "bold"), soft_wrap=True, end="\n\n")
    for trouble in troubles:
        prefix = "" if trouble.serious else "Worth knowing: "
        screen.print(text(prefix + trouble.what, "bold"))
        more = [f"And {len(trouble.evidence) - 4} more."] if len(trouble.evidence) > 4 else []
        show_fields(screen, {"Evidence": trouble.evidence[:4] + more, "Fix": [trouble.fix]})
        screen.print()
    if unchecked:
        show_fields(screen, {"Not checked": unchecked})
        screen.print()


def show_fields(screen: Console, rows: dict[str, list[str]]) -> None:
    table = Table.grid(Column(style="dim", width=13), Column(overflow="fold"), padding=(0, 1, 0, 0))
    for name, lines in rows.items():
        if lines:
            table.add_row(text(f"  {name}"), Text("\n").join(map(text, lines)))
    screen.print(table)


def show_corpus(results: Results, folder: Path) -> None:
    screen = console()
    _show_findings(screen, results, folder)
    for table in tables(results):
        show_table(screen, table)
    for problem in problems(results):
        say(problem, "bold magenta")


def _show_findings(screen: Console, results: Results, folder: Path) -> None:
    for heading, findings, in_full in lists(results):
        say(f"{heading}: {len(findings)}", "bold underline")
        for finding in findings:
            if not in_full or finding.in_baseline:
                say(title(finding), "green" if heading == "Fixed" else "dim")
                continue
            show_finding(screen, finding)
            for name, path in (("Script", finding.repro), ("Case", finding.case)):
                say(f"  {name:<11} {folder / path}")
            screen.print()
        screen.print(end="" if in_full else "\n")


def _blank_table(headings: list[str]) -> Table:
    columns = (Column(text(name), overflow="fold") for name in headings)
    return Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )


def show_table(screen: Console, plain: PlainTable) -> None:
    table = _blank_table(plain.columns)
    for first, *cells in plain.rows:
        styled = (text(cell, STYLES.get(re.split("[ ,]", cell)[0], "")) for cell in cells)
        table.add_row(text(first), *styled)
    screen.print(text(plain.title, "bold underline"), table, sep="\n")
    screen.print(text(plain.legend, "dim"), end="\n\n" if plain.legend else "\n")


def _show_grid(screen: Console, grid: Grid) -> None:
    if len(grid.reasons) == 1 and all(c.reason for _, cells in grid.rows for c in cells):
        outcome = grid.rows[0][1][0].outcome
        screen.print(text(f"{grid.title}: {outcome}, {grid.reasons[0]}", "yellow"), end="\n\n")
        return
    screen.print(text(grid.title, "bold underline"))
    for part in _side_by_side(grid, screen.width):
        table = _blank_table(["Clause", *grid.columns[part]])
        for heading, cells in grid.rows:
            labels = (text(grid.label(c), STYLES.get(c.outcome, "dim")) for c in cells[part])
            table.add_row(text(heading), *labels)
        screen.print(table)
    for number, reason in enumerate(grid.reasons, 1):
        screen.print(text(f"[{number}] {reason}", "dim"))
    screen.print()


def _side_by_side(grid: Grid, width: int) -> Iterator[slice]:
    """As many columns at a time as fit without folding."""
    room = left = width - max(len(heading) for heading, _ in grid.rows)
    first = 0
    for index, column in enumerate(grid.columns):
        needed = 2 + max(len(column), *(len(grid.label(cells[index])) for _, cells in grid.rows))
        if needed > left and index > first:
            yield slice(first, index)
            first, left = index, room
        left -= needed
    yield slice(first, None)


def show_finding(screen: Console, finding: Finding) -> None:
    style = "bold red" if finding.level == "MUST" else "bold"
    screen.print(text(title(finding), style), soft_wrap=True)
    show_fields(screen, fields(finding))
