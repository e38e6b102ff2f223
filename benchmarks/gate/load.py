"""Whether the `cost` family passes unchanged builds, even strictly, while the machine is busy."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..plan import COMMAND, Plan
from ..table import Table
from . import against_themselves

SEEDS = 5
GATES = "against", "baseline"
# It comes and goes, and empties the caches, so that a load and its control meet different machines.
NEIGHBOUR = """
import random, time
while True:
    until = time.monotonic() + random.random()
    while time.monotonic() < until:
        bytearray(64 << 20).count(1)
    time.sleep(random.random() / 2)
"""


@contextmanager
def neighbours(count: int) -> Iterator[None]:
    with ExitStack() as running:
        for _ in range(count):
            process = running.enter_context(subprocess.Popen([sys.executable, "-c", NEIGHBOUR]))
            running.callback(process.kill)
        yield


def loaded(work: str, seed: int, how: str) -> tuple[int, str]:
    options = against_themselves() if how == "against" else ["--baseline=reports/baseline.json"]
    out = Path(work, "load", f"{seed}-{how}")
    command = *COMMAND, "run", f"--out={out}", "--suite=cost", f"--seed={seed}", "--strict"
    done = subprocess.run([*command, *options], capture_output=True, text=True)
    return done.returncode, (done.stdout or done.stderr).splitlines()[-1]


def measure(plan: Plan) -> Table:
    runs = [(seed, how) for seed in range(plan.seeds or SEEDS) for how in GATES]
    with neighbours(os.cpu_count() or 1):
        done = plan.each(loaded, [(str(plan.work), *each) for each in runs])
    table = Table(("Seed", "Gate", "Verdict"))
    for run, (status, words) in zip(runs, done, strict=True):
        table.add(*run, words, met=not status)
    return table
