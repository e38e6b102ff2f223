"""Results as a grid of clauses by targets, for `matrix.md` and the site."""

from dataclasses import dataclass

from ..core.contract import CLAUSES
from ..core.results import GENERATED, LAYERS, Cell, Results, TargetInfo, placed
from ..core.templates import render
from ..core.verdict import baseline_changes
from .faults import faults
from .fields import fields, heading, status
from .overview import columns, found_on
from .standings import describe_change
from .tables import of_parsers, problems, tables

SIDE_BY_SIDE = 8  # targets


@dataclass
class Grid:
    title: str
    columns: list[str]
    rows: list[tuple[str, list[Cell]]]  # headed by the clause
    reasons: list[str]  # numbered from 1

    def label(self, cell: Cell) -> str:
        note = f" [{self.reasons.index(cell.reason) + 1}]" if cell.reason else ""
        timeouts = f", {cell.timeouts} timed out" if cell.timeouts and not cell.reason else ""
        limits = f", {cell.over_limits} over a limit" if cell.over_limits else ""
        cases = f" ({cell.cases}{timeouts}{limits})" if cell.outcome == "pass" else ""
        return ("FAIL" if cell.outcome == "fail" else cell.outcome) + cases + note


def grids(results: Results) -> list[Grid]:
    """One grid for each vocabulary or engine layer, and one for each target's kernels."""
    names = {target.id: _name(target) for target in results.targets}
    groups: dict[str, dict[str, list[Cell]]] = {}  # by title and column
    for cell in (cell for cell in results.cells if not cell.parser):
        title, column = f"Kernels of {names[cell.target]}", placed(cell) if cell.kernel else "none"
        if cell.vocabulary is not None:
            title = "Generated vocabularies" if cell.vocabulary == GENERATED else cell.vocabulary
            column = names[cell.target]
        elif cell.layer:
            title, column = LAYERS.get(cell.layer, cell.layer), names[cell.target]
        groups.setdefault(title, {}).setdefault(column, []).append(cell)
    return [_grid(title, each) for title, each in groups.items()]


def _name(target: TargetInfo) -> str:
    name = target.id if "==" in target.id else f"{target.id} {target.version}"
    beneath = ", ".join(" ".join(each) for each in target.libraries.items())
    return f"{name} ({beneath})" if beneath else name


def _grid(title: str, by_column: dict[str, list[Cell]]) -> Grid:
    """Merged runs can leave a column without some of the rows."""
    by_clause = [{cell.clause: cell for cell in column} for column in by_column.values()]
    absent = Cell("", "", None, "not-run", 0, 0, "no run covered it")
    rows = []
    for name, clause in CLAUSES.items():
        if any(name in column for column in by_clause):
            heading = f"{name} (SHOULD)" if clause.level == "SHOULD" else name
            rows.append((heading, [column.get(name, absent) for column in by_clause]))
    reasons = dict.fromkeys(cell.reason for _, row in rows for cell in row if cell.reason)
    return Grid(title, list(by_column), rows, list(reasons))


def as_markdown(results: Results, archive: str | None = None) -> str:
    """With many releases, only the newest of each backend gets its clauses and tables.

    Findings that are kept in an `archive` are named, and not linked.
    """
    shown = columns(results)
    kept = [each.target for each in shown if each.newest or len(shown) <= SIDE_BY_SIDE]
    newest = results.of_targets(kept)
    return render(
        "report/matrix.md.jinja",
        results=results,
        archive=archive,
        columns=shown,
        older=len(newest.targets) < len(shown),
        grids=grids(newest),
        tables=[*of_parsers(newest), *tables(newest)],
        faults=[
            (each, fields(each), found_on(each, shown))
            for each in faults(results.findings, results.targets)
        ],
        status=status,
        fixed=list(map(heading, faults(results.fixed))),
        changes=list(map(describe_change, results.changes)),
        baseline_changes=baseline_changes(results),
        problems=problems(results),
    )
