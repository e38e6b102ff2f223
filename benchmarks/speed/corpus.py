"""`conformance corpus`, against a bare loop and on two jobs."""

import sys
from pathlib import Path

from conformance.core.errors import UsageError

from ..plan import COMMAND, MODEL, Plan
from ..table import Table, figures
from .commands import cost


def measure(plan: Plan) -> Table:
    table = figures()
    if not plan.corpus:
        table.add("`corpus`", "", "not run without `--corpus DIR`", met=False)
        return table
    if not any(plan.corpus.glob("*.json")):
        raise UsageError(f"there is no .json file in {plan.corpus}")
    command = *COMMAND, "corpus", plan.corpus, "--target=xgrammar:lax", f"--model={MODEL}"
    bare = cost(
        sys.executable, "-P", Path(__file__).with_name("bare.py"), MODEL, plan.corpus
    ).seconds
    one, two = (cost(*command, f"--jobs={n}", f"--out={plan.work}/corpus").seconds for n in (1, 2))
    table.at_most(f"`corpus` on one job, against a bare loop's {bare:.0f} s", 1.25, one / bare)
    table.at_least("Two jobs, against one", 1.7, one / two)
    return table
