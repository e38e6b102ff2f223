"""The terminal view. Everything is passed to Rich as `Text`, so none of it is read as markup."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from ..results import Report, Results
from .matrix import Grid, grids
from .text import printable

STYLES = {"pass": "green", "fail": "bold red", "error": "bold magenta", "timeout": "yellow"}
LOG_WIDTH = 120


def console() -> Console:
    screen = Console(highlight=False)
    return screen if screen.is_terminal else Console(highlight=False, width=LOG_WIDTH)


def text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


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
    screen = console()
    for grid in grids(results):
        _show_grid(screen, grid)
    for target in results.targets:
        for note in target.notes:
            screen.print(text(f"{target.id}: {note}.\n".strip(), "yellow"))
    # What is new comes last, where the eye lands.
    for finding in sorted(results.findings, key=lambda each: not each.in_baseline):
        show_finding(screen, finding)
        for name, path in (("Script", finding.repro), ("Case", finding.case)):
            screen.print(text(f"  {name:<11} {folder / path}"), soft_wrap=True)
        screen.print()
    for entry in results.fixed:
        fixed = f"Fixed in {entry.target}: {entry.clause} ({entry.cause})"
        screen.print(text(fixed, "green"), soft_wrap=True)


def _show_grid(screen: Console, grid: Grid) -> None:
    if len(grid.reasons) == 1 and all(c.reason for _, cells in grid.rows for c in cells):
        outcome = grid.rows[0][1][0].outcome
        screen.print(text(f"{grid.title}: {outcome}, {grid.reasons[0]}", "yellow"), end="\n\n")
        return
    columns = (Column(text(name), overflow="fold") for name in ["Clause", *grid.columns])
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    table.padding = 0, 1, 0, 0
    for heading, cells in grid.rows:
        labels = (text(grid.label(cell), STYLES.get(cell.outcome, "dim")) for cell in cells)
        table.add_row(text(heading), *labels)
    screen.print(text(grid.title, "bold underline"), table, sep="\n")
    for number, reason in enumerate(grid.reasons, 1):
        screen.print(text(f"[{number}] {reason}", "dim"))
    screen.print()


def show_finding(screen: Console, finding: Report) -> None:
    status = finding.level + (", in the baseline" if finding.in_baseline else "")
    style = "bold red" if status == "MUST" else "bold"
    title = f"{finding.target}: {finding.clause} ({finding.cause}) [{status}]"
    screen.print(text(title, style), soft_wrap=True)
    table = Table.grid(Column(style="dim", width=13), Column(overflow="fold"), padding=(0, 1, 0, 0))
    rows = {
        "Constraint": [finding.constraint],
        "Stop ids": [finding.stop_ids],
        "Steps": finding.steps,
        "Expected": [finding.expected],
        "Observed": [finding.observed],
        "It needs": finding.needs,
        "Its stderr": finding.stderr.splitlines()[-5:],
        "Witness": [finding.witness],
        "Remedy": [finding.remedy],
    }
    for name, lines in rows.items():
        if lines:
            table.add_row(f"  {name}", Text("\n").join(map(text, lines)))
    screen.print(table)
