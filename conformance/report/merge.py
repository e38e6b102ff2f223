"""`conformance report`: several runs as one, such as a run with a GPU and a run without."""

from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import TypeVar

from .. import files
from ..errors import UsageError
from ..results import Cell, Outcome, Report, Results, TargetInfo
from .folder import Folder

T = TypeVar("T")

# Where runs have the same cell, the one that comes first here stands. No pass hides a failure.
_PRECEDENCE: list[Outcome] = ["error", "fail", "pass", "timeout", "unsupported", "not-run"]


def merge(paths: list[Path], out: Path) -> None:
    """All is read before anything is written, so `out` may be one of the runs."""
    paths = [path / "results.json" if path.is_dir() else path for path in paths]
    runs = [files.load(path, Results, "results file") for path in paths]
    if len({(run.depth, run.seed) for run in runs}) > 1:
        each = (f"{p} has depth {r.depth}, seed {r.seed}" for p, r in zip(paths, runs, strict=True))
        raise UsageError(f"only runs of one depth and seed can be merged: {'; '.join(each)}")
    targets = _targets(runs)
    found = [
        (report, _read(path.parent, report.case), _read(path.parent, report.repro))
        for path, run in zip(paths, runs, strict=True)
        for report in run.findings
    ]
    folder = Folder(out)
    folder.finish(
        Results(
            format=1,
            complete=all(run.complete for run in runs),
            depth=runs[0].depth,
            seed=runs[0].seed,
            targets=targets,
            cells=_cells(cell for run in runs for cell in run.cells),
            findings=[folder.adopt(*each) for each in _first(found, lambda f: _identity(f[0]))],
            fixed=_first((each for run in runs for each in run.fixed), repr),
            keywords=_first((k for r in runs for k in r.keywords), lambda k: (k.target, k.keyword)),
            agreement=_first(
                (a for r in runs for a in r.agreement), lambda a: (*a.targets, a.vocabulary)
            ),
        )
    )


def _first(items: Iterable[T], key: Callable[[T], Hashable]) -> list[T]:
    kept: dict[Hashable, T] = {}
    for item in items:
        kept.setdefault(key(item), item)
    return list(kept.values())


def _identity(report: Report) -> Hashable:
    return report.subject(report.target), report.clause, report.cause


def _targets(runs: list[Results]) -> list[TargetInfo]:
    if any(run.depth == "corpus" for run in runs):
        raise UsageError("the results of `corpus` cannot be merged")
    merged: dict[str, TargetInfo] = {}
    for target in (each for run in runs for each in run.targets):
        first = merged.setdefault(target.id, target)
        if first.version != target.version:
            versions = f"{first.version} in one run and {target.version} in another"
            raise UsageError(f"target {target.id!r} is {versions}; name it as NAME==VERSION")
        first.notes = list(dict.fromkeys(first.notes + target.notes))
    return list(merged.values())


def _cells(cells: Iterable[Cell]) -> list[Cell]:
    """A cell that awaits a GPU gives its place to one for each GPU that has run it."""
    places: dict[Hashable, dict[str | None, Cell]] = {}
    for cell in cells:
        place = cell.target, cell.clause, cell.vocabulary, cell.kernel, cell.device, cell.layer
        by_gpu = places.setdefault(place, {})
        rivals = by_gpu.get(cell.gpu, cell), cell
        by_gpu[cell.gpu] = min(rivals, key=lambda each: _PRECEDENCE.index(each.outcome))
    return [c for by_gpu in places.values() for c in by_gpu.values() if c.gpu or len(by_gpu) == 1]


def _read(folder: Path, name: str) -> str:
    path = folder / name
    if not path.resolve().is_relative_to(folder.resolve()):
        raise UsageError(f"the results in {folder} name a file outside it: {name}")
    try:
        return path.read_text(encoding="utf-8")
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot read a finding's file: {error}") from error
