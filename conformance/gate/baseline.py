"""The baseline file: the findings that are already known, and the cells that passed."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec import UNSET, Struct, UnsetType, structs

from .. import files
from ..case import Case
from ..contract import CLAUSES, KERNEL_CLAUSES, Level, family
from ..engine.case import Scenario
from ..errors import UsageError
from ..kernel.case import KernelCase
from ..results import NO_RESULT, Cell, Report, Results, Stale, backend_of
from ..runner.options import DEPTHS
from ..search.replay import check
from ..transcript import Device

_GONE = "the kernel is gone"
_NOT_COMPARED = "Coverage is not compared where the baseline comes from a deeper run"


class Entry(Struct, forbid_unknown_fields=True, kw_only=True):
    target: str  # without a version, so that one release's baseline gates the next
    clause: str
    cause: str  # for the reader; the gate works it out afresh
    level: Level = "MUST"  # a SHOULD does not excuse a MUST
    reason: str = ""  # these two are the user's own
    link: str = ""
    device: Device | UnsetType = UNSET  # where a kernel showed it; only there can it be fixed
    case: Case | KernelCase | Scenario

    @property
    def kernel(self) -> str | None:
        return self.case.kernel if isinstance(self.case, KernelCase) else None

    @property
    def key(self) -> tuple[str, ...]:
        return self.target, self.kernel or "", self.clause, self.cause


class Coverage(Struct, forbid_unknown_fields=True):
    depths: dict[str, Literal["quick", "standard", "deep"]]  # at which each family was run
    passes: dict[str, list[str]]  # for each clause, the places of its cells that passed

    def binds(self, depth: str, name: str) -> bool:
        """A shallower run of that family reaches less, and is not held to these."""
        return DEPTHS.index(depth) >= DEPTHS.index(self.depths.get(name, "quick"))


class Fate(NamedTuple):
    """What came of replaying an entry on a target."""

    target: str
    number: int
    failure: tuple[str, Level] | None  # its cause and level, if it still fails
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
        for fate in sorted(fates, key=lambda each: (each.target, each.number)):
            entry, now = self.entries[fate.number], fate.failure and fate.failure[0]
            if now != entry.cause:
                yield Stale(
                    fate.target, entry.clause, entry.cause, entry.kernel, fate.obstacle, now
                )

    def lost(self, results: Results, tested: Sequence[str]) -> Iterator[Cell]:
        """Cells that passed and now give no result."""
        for target in results.targets:
            covered = self.coverage.get(target.backend, Coverage({}, {}))
            bound = [name for name in tested if covered.binds(results.depth, name)]
            cells = [cell for cell in results.cells if cell.target == target.id]
            for cell in (cell for cell in cells if family(cell.clause) in bound):
                passed = cell.place in covered.passes.get(cell.clause, ())
                yield from [cell] * (passed and cell.outcome in NO_RESULT and not cell.awaits_gpu)
            kernels = {cell.kernel or "" for cell in cells}
            for clause in KERNEL_CLAUSES if "kernel" in bound else ():
                for name in sorted({*map(_kernel_in, covered.passes.get(clause, ()))} - kernels):
                    yield Cell(target.id, clause, None, "not-run", 0, 0, _GONE, name)

    def note_what_is_not_compared(self, results: Results) -> None:
        for target in results.targets:
            covered = self.coverage.get(target.backend, Coverage({}, {}))
            if not all(covered.binds(results.depth, name) for name in covered.depths):
                target.notes = sorted([*target.notes, _NOT_COMPARED])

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
            if failure := next((fate.failure for fate in its if fate.failure), None):
                entries.append(structs.replace(entry, cause=failure[0], level=failure[1]))
            elif not its or any(fate.obstacle for fate in its):
                entries.append(entry)
        added: list[Report] = []
        for report, case in found:
            backend, device = backend_of(report.target), report.device if report.kernel else UNSET
            twins = (each for each in added if backend_of(each.target) == backend)
            if not report.in_baseline and not any(each.explains(report) for each in twins):
                added.append(report)
                new = Entry(
                    target=backend,
                    clause=report.clause,
                    cause=report.cause,
                    level=report.level,
                    device=device,
                    case=case,
                )
                entries.append(self._with_its_words(new))
        entries.sort(key=lambda each: each.key)
        backends = {target.backend for target in results.targets}
        coverage = self.coverage | {name: self._coverage(name, results) for name in backends}
        return BaselineFile(1, entries, dict(sorted(coverage.items())))

    def _with_its_words(self, new: Entry) -> Entry:
        """After a partial fix, a cause comes back with another case."""
        old = next((each for each in self.entries if each.key == new.key), new)
        return structs.replace(new, reason=old.reason, link=old.link)

    def _coverage(self, backend: str, results: Results) -> Coverage:
        old = self.coverage.get(backend, Coverage({}, {}))
        cells = [c for c in results.cells if backend_of(c.target) == backend and not c.awaits_gpu]
        cells = [cell for cell in cells if old.binds(results.depth, family(cell.clause))]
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
        depths: dict[str, Any] = {family(cell.clause): results.depth for cell in cells}
        return Coverage(dict(sorted((old.depths | depths).items())), by_clause)


def _kernel_in(place: str) -> str:
    return place.removeprefix("kernel ").partition(" (")[0]
