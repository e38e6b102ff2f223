"""What the cases of a standard run reach, and what they leave out."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

from conformance.core.contract import FAMILIES
from conformance.core.operations import MatcherCase
from conformance.kinds.matcher.generate.cases import Prepared
from conformance.kinds.matcher.search import MatcherSearch
from conformance.runner.baseline import BaselineFile
from conformance.runner.campaigns import Campaigns
from conformance.runner.options import Options
from conformance.runner.plugin import Suites
from conformance.targets.starting import quietly

from ..plan import Plan
from ..table import Table
from . import inputs, methods


def standard_cases() -> list[MatcherCase]:
    """As they are generated, before a target's masks add outputs to them."""
    cases: list[MatcherCase] = []

    def keep(_: MatcherSearch, prepared: Iterable[Prepared], sweep: bool) -> list[MatcherCase]:
        cases.extend(each.case for each in prepared)
        return []

    with ExitStack() as workers, mock.patch.object(MatcherSearch, "_played", keep):
        campaigns = Campaigns(Options(["llguidance"], Path()), BaselineFile(1, []), workers)
        campaigns.set_up([name for name in FAMILIES if name != "kernel"], quietly)
        if not Suites(campaigns, quietly).run():
            raise KeyboardInterrupt
    return cases


def measure(plan: Plan) -> Table:
    cases = standard_cases()
    table = Table((f"In {len(cases):,} cases", "Reached", "Left out"))
    for what, reached, possible in [*inputs.counts(cases), *methods.counts(cases)]:
        left = sorted(possible - reached)
        shown = ", ".join(f"`{each}`".replace("|", r"\|") for each in left)
        table.add(what, f"{len(possible) - len(left)} of {len(possible)}", shown)
    return table
