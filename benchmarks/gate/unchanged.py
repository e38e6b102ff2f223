"""Whether the three libraries pass as they are, at each seed, with the Hypothesis that is here."""

from importlib.metadata import version
from pathlib import Path

from conformance.core.verdict import verdict

from ..plan import MODEL, Plan
from ..table import Table
from . import against_themselves, gate

SEEDS = 10
GATES = "against", "baseline"


def unchanged(work: str, hypothesis: str, depth: str, seed: int, how: str) -> tuple[int, str]:
    options = [f"--model={MODEL}", "--baseline=reports/baseline.json"]
    options = against_themselves() if how == "against" else options
    out = Path(work, "unchanged", f"{hypothesis}-{depth}-{seed}-{how}")
    status, _, words = verdict(gate(out, f"--depth={depth}", f"--seed={seed}", *options))
    return status, words


def measure(plan: Plan) -> Table:
    setting = version("hypothesis"), plan.depth or "quick"
    runs = [(*setting, seed, how) for seed in range(plan.seeds or SEEDS) for how in GATES]
    done = plan.each(unchanged, [(str(plan.work), *each) for each in runs])
    table = Table(("Hypothesis", "Depth", "Seed", "Gate", "Verdict"))
    for run, (status, words) in zip(runs, done, strict=True):
        table.add(*run, words, met=not status)
    return table
