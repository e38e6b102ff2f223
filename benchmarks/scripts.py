"""Whether the script of each published finding exits 1 on its release."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from conformance.report.merge import load_results
from conformance.results import TargetInfo
from conformance.targets import Spec
from conformance.targets.install import install
from conformance.targets.process import ENVIRONMENT

from .plan import Plan
from .table import Table

PUBLISHED = Path("reports")
FORKER = Path(__file__).with_name("forker.py")


def statuses(target: TargetInfo, scripts: list[Path]) -> list[int]:
    """Importing a backend takes far longer than a script, so each is forked from one import."""
    spec = Spec.parse(target.backend)
    python, release = Path(sys.executable), Path(os.devnull)
    if not spec.is_server:
        python, release = install(spec.name, target.version, spec.recipe)
    done = subprocess.run(
        [python, "-P", FORKER, spec.adapter or "", spec.variant or "", *scripts],
        env=os.environ | ENVIRONMENT | {"PYTHONPATH": str(release)},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return list(map(int, done.stdout.split()))


def measure(plan: Plan) -> Table:
    results = load_results(PUBLISHED)
    on_cpu = [each for each in results.findings if not each.gpu]
    scripts = [[PUBLISHED / f.repro for f in on_cpu if f.target == t.id] for t in results.targets]
    with ThreadPoolExecutor(plan.at_once) as pool:
        ended = [each for some in pool.map(statuses, results.targets, scripts) for each in some]
    table = Table(("Scripts", "Exit status"))
    table.add(f"{ended.count(1):,}, on {len(results.targets)} targets", 1)
    for script, status in zip((each for some in scripts for each in some), ended, strict=True):
        if status != 1:
            table.add(script, status, met=False)
    return table
