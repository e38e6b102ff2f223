"""Whether the correct backend of `tests/backends` is ever blamed, in any of its dialects."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from conformance.core.contract import CLAUSES, ENGINE_CLAUSES, family
from conformance.core.evidence import missing_evidence
from conformance.runner.options import Options
from conformance.runner.run import run
from conformance.targets.starting import quietly

from .plan import Plan
from .table import Table

SEEDS = 10
TARGETS = ["seeded", "seeded:Narrow"]


def alarms(depth: str, seed: int, suite: str) -> tuple[int, list[str]]:
    """How many times a clause was judged, and each finding or harness error."""
    os.environ["PYTHONPATH"] = backends = str(Path("tests/backends").resolve())
    sys.path.append(backends)
    with TemporaryDirectory() as out:
        results = run(Options(TARGETS, Path(out), [suite], depth=depth, seed=seed), quietly)
    if not results.complete:
        raise KeyboardInterrupt
    found = [f"{each.target}: {each.clause} ({each.cause})" for each in results.findings]
    return sum(cell.cases for cell in results.cells), [
        *found,
        *filter(None, [missing_evidence(results)]),
    ]


def measure(plan: Plan) -> Table:
    suites = list(dict.fromkeys(family(each) for each in CLAUSES if each not in ENGINE_CLAUSES))
    depth, seeds = plan.depth or "deep", range(plan.seeds or SEEDS)
    done = iter(plan.each(alarms, [(depth, seed, each) for seed in seeds for each in suites]))
    table = Table(("Depth", "Seed", "Clauses judged", "False alarms"))
    for seed in seeds:
        counts, found = zip(*(next(done) for _ in suites), strict=True)
        raised = [alarm for each in found for alarm in each]
        table.add(depth, seed, f"{sum(counts):,}", "; ".join(raised) or 0, met=not raised)
    return table
