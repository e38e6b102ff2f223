"""Between neighbouring releases, whether each regression's script tells the two apart."""

from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from conformance.report.merge import load_results
from conformance.report.overview import columns

from ..plan import Plan
from ..scripts import PUBLISHED, statuses
from ..table import Table
from . import gate


def between(work: str, depth: str, name: str, new: str, old: str) -> tuple[int, int, list[str]]:
    """How many got worse and were fixed, and the scripts that do not exit 1 and 0."""
    out = Path(work, "releases", f"{name}-{new}-{depth}")
    results = gate(out, f"--target={name}=={new}", f"--against={name}=={old}", f"--depth={depth}")
    (target,), wrong = results.targets, []
    worse = [each for each in results.findings if each.standing == "worse"]
    for warm in (True, False):  # Triton's interpreter is chosen before a backend imports Triton
        scripts = [out / each.repro for each in worse if (each.kernel != "triton") == warm]
        for version, due in ((new, 1), (old, 0)) if scripts else ():
            ended = zip(
                scripts, statuses(replace(target, version=version), scripts, warm), strict=True
            )
            wrong += [f"{path} exits {got} on {version}" for path, got in ended if got != due]
    return len(worse), len(results.fixed), wrong


def measure(plan: Plan) -> Table:
    targets = [each.target for each in columns(load_results(PUBLISHED))]
    pairs = [
        (new.backend, new.version, old.version)
        for new, old in pairwise(targets)
        if new.backend == old.backend and new.backend in ("xgrammar", "llguidance")
    ]
    done = plan.each(between, [(str(plan.work), plan.depth or "standard", *p) for p in pairs])
    table = Table(("Library", "Release", "Against", "Worse", "Fixed", "Wrong scripts"))
    for pair, (worse, fixed, wrong) in zip(pairs, done, strict=True):
        table.add(*pair, worse, fixed, "; ".join(wrong) or 0, met=not wrong)
    return table
