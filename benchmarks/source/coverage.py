"""How much of xgrammar's C++ a standard run executes, beside its own tests."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from conformance.core.contract import FAMILIES
from conformance.core.files import write_text
from conformance.report.merge import load_results
from conformance.targets.worker import COUNTERS

from ..plan import COMMAND, MODEL, Plan
from ..table import Table
from . import own_tests
from .build import Build, measured

TARGET = 0.85  # of lines
# `cost` times the code that it runs, and checks no result.
CHECKING = [name for name in FAMILIES if name != "cost"]

Hits = dict[str, dict[str, bool]]  # for a file, whether each line and each branch ran


def instrumented() -> Build:
    return Build("coverage", ["--coverage", "-fprofile-update=atomic"])


def hits_of_ours() -> Hits:
    python = instrumented().python()
    with TemporaryDirectory() as out:
        options = f"--target=xgrammar@{python}", f"--model={MODEL}", f"--out={out}"
        command = *COMMAND, "run", *options, *(f"--suite={name}" for name in CHECKING)
        # An instrumented build is several times slower, which is no hang.
        environment = os.environ | {COUNTERS: f"{out}.counters", "CONFORMANCE_DEADLINE": "10"}
        subprocess.run(command, env=environment, stdout=subprocess.DEVNULL)
        if not load_results(Path(out)).complete:
            raise KeyboardInterrupt
        return _hits(python, Path(f"{out}.counters"))


def hits_of_theirs() -> Hits:
    python = instrumented().python()
    with TemporaryDirectory() as scratch:
        own_tests.run(python, {COUNTERS: f"{scratch}/counters"})
        return _hits(python, Path(scratch, "counters"))


def _hits(python: Path, counters: Path) -> Hits:
    """A process that loads the library writes the counters out for gcov as it exits."""
    build = instrumented()
    hits: Hits = defaultdict(lambda: defaultdict(bool))
    with TemporaryDirectory() as scratch:
        environment = os.environ | {COUNTERS: str(counters), "GCOV_PREFIX": scratch}
        subprocess.run([python, "-c", "import xgrammar"], env=environment, check=True)
        counters.unlink()
        for name in measured():
            notes = (build.sources / name).with_suffix(".gcno")
            (copy := Path(f"{scratch}{notes}")).symlink_to(notes)
            gcov = "gcov", "--json-format", "--stdout", "--branch-probabilities", copy
            report = json.loads(subprocess.run(gcov, capture_output=True, check=True).stdout)
            own = (each for each in report["files"] if each["file"] == str(build.sources / name))
            for line in (line for each in own for line in each["lines"]):
                hits[name][f"line {line['line_number']}"] |= line["count"] > 0
                for n, branch in enumerate(b for b in line["branches"] if not b["throw"]):
                    hits[name][f"branch {line['line_number']}.{n}"] |= branch["count"] > 0
    return hits


def _share(hits: Hits, names: list[str], what: str) -> tuple[float, int]:
    ran = [hit for name in names for key, hit in hits[name].items() if key.startswith(what)]
    return sum(ran) / max(len(ran), 1), len(ran)


def _write_listings(folder: Path, ours: Hits, theirs: Hits) -> None:
    """Each file, with a mark on the lines that we never run: `!!` if its own tests do."""
    for name, hits in ours.items():
        lines = (instrumented().sources / name).read_text().split("\n")
        missed = {key: "!!" if theirs[name][key] else "--" for key in hits if not hits[key]}
        marked = (f"{missed.get(f'line {n}', '  ')} {line}" for n, line in enumerate(lines, 1))
        write_text(folder / f"{name}.txt", "\n".join(marked))
    print(f"The lines that were never run are marked in {folder}", file=sys.stderr)


def measure(plan: Plan) -> Table:
    instrumented().make(plan.at_once)
    (theirs,) = plan.each(hits_of_theirs, [()], sources=())
    (ours,) = plan.each(hits_of_ours, [()])
    _write_listings(plan.work / "coverage", ours, theirs)
    print(f"The instrumented build is xgrammar@{instrumented().python()}", file=sys.stderr)
    table = Table(("File", "Lines", "Branches: its tests", "Ours", "Lines: its tests", "Ours"))
    rows = {f"`{name}`": [name] for name in sorted(ours, key=lambda name: -len(ours[name]))}
    for label, names in (rows | {"All": list(ours)}).items():
        shares = [_share(h, names, what) for what in ("branch", "line") for h in (theirs, ours)]
        share, lines = shares[-1]
        cells = (f"{each:.1%}" if label == "All" else f"{each:.0%}" for each, _ in shares)
        table.add(label, f"{lines:,}", *cells, met=label != "All" or share >= TARGET)
    return table
