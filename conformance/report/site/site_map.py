"""Where everything is on the site, and what links to what."""

from collections import Counter
from itertools import chain, groupby

from ...core.results import Cell, Finding, Results
from ..faults import Fault, faults
from ..folder import file_name
from ..overview import Column, columns


class SiteMap:
    def __init__(self, results: Results) -> None:
        self.results, self.columns = results, columns(results)
        self.faults = faults(results.findings, results.targets)
        self._by_id = {column.target.id: column for column in self.columns}
        self._faults = {each.repro: fault for fault in self.faults for each in fault.findings}
        self._names: dict[Column, str] = {}
        taken = Counter[str]()
        for column in self.columns:
            name = file_name(f"{column.target.backend} {column.target.version}")[:80].lower()
            taken[name] += 1
            self._names[column] = name if taken[name] == 1 else f"{name}_{taken[name]}"

    @property
    def backends(self) -> dict[str, list[Column]]:
        return {name: list(its) for name, its in groupby(self.columns, lambda c: c.target.backend)}

    def column(self, target: str) -> Column:
        return self._by_id[target]

    def fault(self, finding: Finding) -> Fault:
        return self._faults.get(finding.repro) or Fault([finding])

    def page(self, column: Column) -> str:
        return f"targets/{self._names[column]}.html"

    def badges(self, column: Column) -> list[str]:
        """A backend's newest release also gets a badge whose name has no version."""
        names = [self._names[column]]
        if column.newest:
            names.append(file_name(column.target.backend)[:80])
        return [f"badges/{name}.svg" for name in names]

    @staticmethod
    def finding_page(finding: Finding) -> str:
        return finding.repro.removesuffix(".py") + ".html"

    def state_on(self, fault: Fault, column: Column) -> tuple[str, str]:
        """Whether the release has the fault, or a wider one, and the page that shows it."""
        finding = fault.finding
        wider = (each for each in column.whole.findings if each.explains(finding))
        if found := next(chain(fault.on(column.target.id), wider), None):
            return "found", self.finding_page(found)
        tried = (cell for cell in column.whole.cells if cell.is_judged)
        if any(map(finding.is_in, tried)):
            return "not found", f"{self.page(column)}#{finding.clause}"
        return "not checked", self.page(column)

    def changed(self, releases: list[Column]) -> list[Fault]:
        """The faults that some of these releases have, but not all."""
        own = faults((f for each in releases for f in each.whole.findings), self.results.targets)
        return [f for f in own if any(self.state_on(f, each)[0] != "found" for each in releases)]

    def columns_with(self, fault: Fault) -> list[Column]:
        return [column for column in self.columns if fault.on(column.target.id)]


def anchor(cell: Cell) -> str:
    return file_name(" ".join(filter(None, [cell.clause, cell.place, cell.gpu])))
