"""The campaigns that one process runs: one for each family and each part of each target.

A family keeps its own findings, so it finds the same whichever others run beside it. A server has
one campaign for all families, since its requests are counted and it may not survive them.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import product
from typing import Any

from ..campaign.context import RunContext
from ..campaign.loop import Campaign
from ..campaign.recorder import Label
from ..core.contract import family
from ..core.results import GENERATED, Cell, Provenance, Results, RunResults
from ..core.vocabulary import check_scriptable
from ..kinds.registry import KINDS
from ..strategies.vocabularies import for_model, pool
from ..targets import Spec
from ..targets.http.keys import origin
from ..targets.starting import Progress, named_targets
from .baseline import BaselineFile, EntryStatus
from .baseline_replay import BaselineReplay
from .options import SAMPLING, SERVERS, Options


class Campaigns:
    def __init__(self, options: Options, baseline: BaselineFile, workers: ExitStack) -> None:
        self.options, self.baseline = options, BaselineReplay(baseline.entries)
        self._specs = named_targets(options.targets)
        origins = {origin(spec.url) for spec in self._specs if spec.url}
        sole = len(origins) == 1 and not options.targets_from_settings
        self.run = RunContext(
            workers, options.wanted, options.depth, options.device, options.allow_crash, sole
        )
        self.run.vocabularies[GENERATED] = pool(options.seed)
        # By the families whose tests they run.
        self.by_families: dict[tuple[str, ...], list[Campaign[Any]]] = defaultdict(list)
        self._absent: list[Cell] = []

    def __iter__(self) -> Iterator[tuple[tuple[str, ...], Campaign[Any]]]:
        return ((tested, each) for tested, its in self.by_families.items() for each in its)

    def set_up(self, units: list[str], progress: Progress) -> None:
        families = [unit for unit in units if unit != SERVERS]
        in_workers = [spec for spec in self._specs if not spec.is_server]
        for name in self.options.models:
            progress(0, 0, f"reading {name}")
            self.run.vocabularies[f"./{name}" if name == GENERATED else name] = for_model(name)
            if in_workers:
                check_scriptable(name)
        for spec in (spec for spec in self._specs if spec.is_server and SERVERS in units):
            progress(0, 0, f"probing {spec.id}")
            self._add(spec, self.options.wanted)
        if families:
            self.run.start(in_workers, not SAMPLING.isdisjoint(families), progress)
            for spec, name in product(in_workers, families):
                self._add(spec, (name,))
                absent = (cell for kind in KINDS for cell in kind.absent(spec, self.run))
                self._absent += [cell for cell in absent if family(cell.clause) == name]

    def labels(self, campaign: Campaign[Any]) -> list[Label]:
        return list(self.run.vocabularies) if campaign.kind.per_vocabulary else [None]

    def conclude(self) -> list[EntryStatus]:
        """For a run that got to its end. Returns what became of the baseline's entries."""
        for tested, campaign in self:
            self.baseline.add_missed(campaign, tested, self.labels(campaign))
            for found in campaign.recorder.reported:
                found.blame = campaign.executor.blame(found)
        return [
            f
            for tested, its in self.by_families.items()
            for f in self.baseline.statuses(its, tested)
        ]

    def results(self, complete: bool) -> list[RunResults]:
        options = self.options
        blank = Results(1, complete, options.depth, options.seed, [], self._absent, [])
        today, harness = datetime.now(UTC).date().isoformat(), version("decoding-conformance")
        parts = [RunResults(blank, [])]
        for tested, campaign in self:
            name = "all suites" if campaign.executor.spec.is_server else f"`{tested[0]}`"
            parts.append(campaign.results(blank, self.labels(campaign), name))
            (info,), results = parts[-1].results.targets, parts[-1].results
            suites, named = sorted({*options.families}), bool(options.targets)
            info.run = Provenance(options.command(info.id), today, harness, suites, named)
            # A test can fail or block another family's clause, but cannot pass it.
            results.cells = [
                cell
                for cell in results.cells
                if family(cell.clause) in tested or cell.overrules_a_pass
            ]
            for cell in results.cells:
                if cell.outcome == "not-run" and cell.vocabulary and not complete:
                    cell.reason = "the run was interrupted"
        return parts

    def _add(self, spec: Spec, tested: tuple[str, ...]) -> None:
        self.by_families[tested] += [
            Campaign(kind, executor, self.options.wanted)
            for kind in KINDS
            for executor in kind.executors(spec, tested, self.run)
        ]
