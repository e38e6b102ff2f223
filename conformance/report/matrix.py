"""Results as a grid of clauses by targets, for the terminal and for `matrix.md`."""

from dataclasses import dataclass

from ..contract import CLAUSES
from ..results import GENERATED, Cell, Results, TargetInfo, placed
from .tables import problems, tables
from .templates import render

_LAYERS = {
    "engine": "Through the engine's own loop",
    "simulated frontend": "Through the engine, past validation, by a simulated frontend",
}


@dataclass
class Grid:
    title: str
    columns: list[str]
    rows: list[tuple[str, list[Cell]]]  # headed by the clause
    reasons: list[str]  # numbered from 1

    def label(self, cell: Cell) -> str:
        note = f" [{self.reasons.index(cell.reason) + 1}]" if cell.reason else ""
        timeouts = f", {cell.timeouts} timed out" if cell.timeouts and not cell.reason else ""
        cases = f" ({cell.cases}{timeouts})" if cell.outcome == "pass" else ""
        return ("FAIL" if cell.outcome == "fail" else cell.outcome) + cases + note


def grids(results: Results) -> list[Grid]:
    """One for each vocabulary, and one for each target's kernels."""
    names = {target.id: _name(target) for target in results.targets}
    groups: dict[str, dict[str, list[Cell]]] = {}  # by title and column
    for cell in results.cells:
        title, column = f"Kernels of {names[cell.target]}", placed(cell) if cell.kernel else "none"
        if cell.vocabulary is not None:
            title = "Generated vocabularies" if cell.vocabulary == GENERATED else cell.vocabulary
            column = names[cell.target]
        elif cell.layer:
            title, column = _LAYERS[cell.layer], names[cell.target]
        groups.setdefault(title, {}).setdefault(column, []).append(cell)
    return [_grid(title, columns) for title, columns in groups.items()]


def _name(target: TargetInfo) -> str:
    name = target.id if "==" in target.id else f"{target.id} {target.version}"
    beneath = ", ".join(" ".join(each) for each in target.libraries.items())
    return f"{name} ({beneath})" if beneath else name


def _grid(title: str, columns: dict[str, list[Cell]]) -> Grid:
    """Merged runs can leave a column without some of the rows."""
    by_clause = [{cell.clause: cell for cell in column} for column in columns.values()]
    absent = Cell("", "", None, "not-run", 0, 0, "no run covered it")
    rows = [
        (name + " (SHOULD)" * (clause.level == "SHOULD"), [c.get(name, absent) for c in by_clause])
        for name, clause in CLAUSES.items()
        if any(name in column for column in by_clause)
    ]
    reasons = dict.fromkeys(cell.reason for _, row in rows for cell in row if cell.reason)
    return Grid(title, list(columns), rows, list(reasons))


def as_markdown(results: Results) -> str:
    return render(
        "matrix.md.jinja",
        results=results,
        grids=grids(results),
        tables=tables(results),
        problems=problems(results),
    )
