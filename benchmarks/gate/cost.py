"""The time of a standard run on the three libraries, with `--against` and without."""

from functools import partial

from ..plan import Plan
from ..speed import seconds
from ..table import Table, figures
from . import against_themselves, gate


def measure(plan: Plan) -> Table:
    run = partial(gate, plan.work / "cost", f"--jobs={plan.at_once}")
    run("--depth=quick", *against_themselves())  # installs the releases, and fills torch's caches
    alone, compared = seconds(run), seconds(partial(run, *against_themselves()))
    table = figures()
    table.at_most(f"A standard run with `--against`, against {alone:.0f} s", 1.5, compared / alone)
    return table
