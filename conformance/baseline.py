"""The baseline file: the findings that are already known, and the cells that passed."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import UNSET, Struct, UnsetType, structs

from . import files
from .case import Case
from .contract import CLAUSES, family
from .engine.case import Scenario
from .errors import UsageError
from .kernel.case import KernelCase
from .options import DEPTHS
from .results import NO_RESULT, Cell, Report, Results, Stale, backend_of
from .search.replay import check
from .transcript import Device

_GONE = "the kernel is gone"


class Entry(Struct, forbid_unknown_fields=True, kw_only=True):
    target: str  # without a version, so that one release's baseline gates the next
    clause: str
    cause: str  # for the reader; the gate works it out afresh
    reason: str = ""  # these two are the user's own
    link: str = ""
    device: Device | UnsetType = UNSET  # where a kernel showed it; only there can it be fixed
    case: Case | KernelCase | Scenario

    @property
    def kernel(self) -> str | None:
        return self.case.kernel if isinstance(self.case, KernelCase) else None


class Coverage(Struct, forbid_unknown_fields=True):
    depth: Literal["quick", "standard", "deep"]
    passes: dict[str, list[str]]  # for each clause, the places of its cells that passed


class Fate(NamedTuple):
    """What came of replaying an entry on a target."""

    target: str
    number: int
    cause: str | None  # if it still fails
    obstacle: str | None


class BaselineFile(Struct, forbid_unknown_fields=True):
    format: Literal[1]
    entries: list[Entry]
    coverage: dict[str, Coverage] = {}  # by target, without a version

    @classmethod
    def load(cls, path: Path) -> "BaselineFile":
        baseline = files.load(path, cls, "baseline")
        for number, entry in enumerate(baseline.entries, 1):
            try:
                check(entry.case, entry.clause)
            except UsageError as error:
                raise UsageError(f"{path}, entry {number}: {error}") from error
        for name in (n for c in baseline.coverage.values() for n in c.passes if n not in CLAUSES):
            raise UsageError(f"{path}: its coverage has the unknown clause {name!r}")
        return baseline

    def save(self, path: Path) -> None:
        files.save(path, self, one_line=("case",))

    def stale(self, fates: Sequence[Fate]) -> Iterator[Stale]:
        for fate in sorted(fate for fate in fates if not fate.cause):
            entry = self.entries[fate.number]
            yield Stale(fate.target, entry.clause, entry.cause, entry.kernel, fate.obstacle)

    def lost(self, results: Results, tested: Sequence[str]) -> Iterator[Cell]:
        """Cells that passed and now give no result. A shallower run is not held to that."""
        for target in results.targets:
            covered = self.coverage.get(target.backend)
            if not covered or _is_shallower(results.depth, covered.depth):
                continue
            cells = [cell for cell in results.cells if cell.target == target.id]
            for cell in cells:
                passed = cell.place in covered.passes.get(cell.clause, ())
                yield from [cell] * (passed and cell.outcome in NO_RESULT and not cell.awaits_gpu)
            places = {cell.place for cell in cells}
            for clause in (clause for clause in covered.passes if family(clause) == "kernel"):
                for place in covered.passes[clause] if "kernel" in tested else ():
                    if not any(_kernel_in(each) == _kernel_in(place) for each in places):
                        yield Cell(
                            target.id, clause, None, "not-run", 0, 0, _GONE, _kernel_in(place)
                        )

    def updated(
        self,
        results: Results,
        fates: Sequence[Fate],
        found: Sequence[tuple[Report, Case | KernelCase | Scenario]],
    ) -> "BaselineFile":
        """Without what is fixed, and with what is new. What the run did not cover stays."""
        entries = []
        for number, entry in enumerate(self.entries):
            its = [fate for fate in fates if fate.number == number]
            if cause := next((fate.cause for fate in its if fate.cause), None):
                entries.append(structs.replace(entry, cause=cause))
            elif not its or any(fate.obstacle for fate in its):
                entries.append(entry)
        added: list[Report] = []
        for report, case in found:
            backend, device = backend_of(report.target), report.device if report.kernel else UNSET
            twins = (each for each in added if backend_of(each.target) == backend)
            if not report.in_baseline and not any(each.explains(report) for each in twins):
                added.append(report)
                fields = {"clause": report.clause, "cause": report.cause}
                entries.append(Entry(target=backend, device=device, case=case, **fields))
        entries.sort(key=lambda e: (e.target, e.kernel or "", e.clause, e.cause))
        backends = {target.backend for target in results.targets}
        coverage = self.coverage | {name: self._coverage(name, results) for name in backends}
        return BaselineFile(1, entries, dict(sorted(coverage.items())))

    def _coverage(self, backend: str, results: Results) -> Coverage:
        old = self.coverage.get(backend, Coverage("quick", {}))
        if _is_shallower(results.depth, old.depth):
            return old
        cells = [c for c in results.cells if backend_of(c.target) == backend and not c.awaits_gpu]
        gone = {
            c.kernel for c in results.lost if backend_of(c.target) == backend and c.reason == _GONE
        }
        passes = {
            (c, p) for c, places in old.passes.items() for p in places if _kernel_in(p) not in gone
        }
        passes |= {(cell.clause, cell.place) for cell in cells}
        passes -= {(cell.clause, cell.place) for cell in cells if cell.outcome != "pass"}
        by_clause: dict[str, list[str]] = {}
        for clause, place in sorted(passes):
            by_clause.setdefault(clause, []).append(place)
        return structs.replace(old, depth=results.depth, passes=by_clause)


def _kernel_in(place: str) -> str:
    return place.removeprefix("kernel ").partition(" (")[0]


def _is_shallower(depth: str, other: str) -> bool:
    return DEPTHS.index(depth) < DEPTHS.index(other)
