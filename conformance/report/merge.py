"""Reading what runs wrote, and merging it: shards, releases, or a GPU's and a host's."""

import lzma
import tarfile
from collections.abc import Sequence
from pathlib import Path

from conformance.core import files
from conformance.core.contract import CLAUSES
from conformance.core.errors import UsageError
from conformance.core.output_folder import PREVIOUS
from conformance.core.results import Cell, Finding, Rendered, Results, RunResults
from .combine import combine
from .folder import Folder

ARCHIVE = "findings.tar.xz"  # in which the published results keep `findings/`
MAX_UNPACKED = 512 << 20


def load_results(path: Path) -> Results:
    """From a `results.json`, or the folder of one."""
    path = _file(path)
    if not path.exists() and (previous := path.with_name(path.name + PREVIOUS)).exists():
        raise UsageError(f"the last run into {path.parent} did not finish; {previous} is older")
    results = files.load(path, Results, "results file")
    targets = {target.id for target in results.targets}
    both: list[Cell | Finding] = [*results.cells, *results.findings]
    for each in both:
        if each.clause not in CLAUSES or each.target not in targets:
            what = "target" if each.clause in CLAUSES else "clause"
            raise UsageError(f"{path} has the unknown {what} {getattr(each, what)!r}")
    found = {(each.target, each.clause) for each in results.findings}
    for cell in results.cells:
        if cell.outcome == "fail" and (cell.target, cell.clause) not in found:
            raise UsageError(f"{path} lacks the finding that fails {cell.clause} on {cell.target}")
    if results.depth == "corpus":
        raise UsageError(f"{path} is of `corpus`, and this needs the results of `run`")
    return results


def read_runs(paths: Sequence[Path]) -> RunResults:
    runs = list(map(load_results, paths))
    if len({(run.depth, run.seed) for run in runs}) > 1:
        each = (f"{p} has depth {r.depth}, seed {r.seed}" for p, r in zip(paths, runs, strict=True))
        raise UsageError(f"only runs of one depth and seed can be merged: {'; '.join(each)}")
    _check_shards(runs)
    pairs = zip(paths, runs, strict=True)
    return combine([RunResults(run, _with_files(_file(path).parent, run)) for path, run in pairs])


def merged_into(folder: Folder, whole: RunResults) -> Results:
    """All has been read by now, so the folder may be one of the runs."""
    results = whole.results
    results.set_findings([folder.add(each, results.targets) for each in whole.found])
    return results


def _file(path: Path) -> Path:
    return path / "results.json" if path.is_dir() else path


def _check_shards(runs: list[Results]) -> None:
    """Shards of one run have the same name."""
    shards = [run.shard for run in runs if run.shard]
    for shard in shards:
        there = {
            each.number for each in shards if (each.run, each.count) == (shard.run, shard.count)
        }
        if missing := [f"{n}/{shard.count}" for n in range(1, shard.count + 1) if n not in there]:
            raise UsageError(f"shard {', '.join(missing)} of `{shard.run}` is missing")


def _with_files(folder: Path, results: Results) -> list[Rendered]:
    """Each finding's case and script are files in the folder, or else in its archive."""
    names = {name for each in results.findings for name in (each.case, each.repro)}
    for name in names:
        if not (folder / name).resolve().is_relative_to(folder.resolve()):
            raise UsageError(f"the results in {folder} name a file outside it: {folder / name}")
    absent = {name for name in names if not (folder / name).exists()}
    texts = _unpacked(folder / ARCHIVE, absent) if absent and (folder / ARCHIVE).exists() else {}
    texts |= {name: files.read_text(folder / name) for name in sorted(names - texts.keys())}
    return [Rendered(each, texts[each.case], texts[each.repro]) for each in results.findings]


def _unpacked(path: Path, names: set[str]) -> dict[str, str]:
    """In memory, so that no name in the archive can write anywhere."""
    texts, size = {}, 0
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                if (size := size + member.size) > MAX_UNPACKED:
                    raise UsageError(
                        f"{path} holds more than the limit of {MAX_UNPACKED >> 20} MiB"
                    )
                if (
                    member.name in names
                    and member.isfile()
                    and (file := archive.extractfile(member))
                ):
                    texts[member.name] = file.read().decode()
    except (OSError, EOFError, UnicodeError, lzma.LZMAError, tarfile.TarError) as error:
        raise UsageError(
            f"cannot read {path}: it is damaged, or not an archive of findings"
        ) from error
    return texts
