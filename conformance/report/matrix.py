"""Results as a grid of clauses by targets, for the terminal and for `matrix.md`."""

from dataclasses import dataclass

from ..contract import CLAUSES
from ..results import GENERATED, Cell, Results
from .tables import problems, tables
from .templates import render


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
    """One for each vocabulary."""
    columns = [t.id if "==" in t.id else f"{t.id} {t.version}" for t in results.targets]
    made = []
    for label in dict.fromkeys(cell.vocabulary for cell in results.cells):
        rows = [
            (clause.id + " (SHOULD)" * (clause.level == "SHOULD"), cells)
            for clause in CLAUSES.values()
            if (
                cells := [
                    c for c in results.cells if (c.vocabulary, c.clause) == (label, clause.id)
                ]
            )
        ]
        reasons = dict.fromkeys(cell.reason for _, cells in rows for cell in cells if cell.reason)
        title = "Generated vocabularies" if label == GENERATED else label
        made.append(Grid(title, columns, rows, list(reasons)))
    return made


def as_markdown(results: Results) -> str:
    return render(
        "matrix.md.jinja",
        results=results,
        grids=grids(results),
        tables=tables(results),
        problems=problems(results),
    )
