"""What one process needs to run the suites: vocabularies, targets and a lineup for each unit."""

from contextlib import ExitStack, closing
from datetime import UTC, datetime
from importlib.metadata import version

from conformance.core.results import GENERATED, Provenance, Results
from conformance.core.vocabulary import check_scriptable, load
from conformance.kinds.engine.server.executor import MOST_REQUESTS, ServerInquiry
from conformance.kinds.engine.server.target import Server, is_one_server
from conformance.kinds.kernel.executor import KernelInquiry
from conformance.report.combine import Part
from conformance.strategies.vocabularies import Entry, for_model, pool
from conformance.targets import Spec
from conformance.targets.starting import Progress, named_targets, start, start_kernels
from .baseline import BaselineFile
from .known import Known
from .lineup import Lineup
from .options import SAMPLING, SERVERS, Options
from .written import written


class Rig:
    def __init__(self, options: Options, baseline: BaselineFile) -> None:
        self.options, self.known = options, Known(baseline.entries)
        self.specs = named_targets(options.targets)
        self.vocabularies: dict[str, list[Entry]] = {GENERATED: pool(options.seed)}
        self.lineups: list[Lineup] = []

    def set_up(self, units: list[str], workers: ExitStack, progress: Progress) -> None:
        options, families = self.options, [unit for unit in units if unit != SERVERS]
        in_workers = [spec for spec in self.specs if not spec.is_server]
        for name in options.models:
            progress(0, 0, f"reading {name}")
            self.vocabularies[f"./{name}" if name == GENERATED else name] = for_model(name)
            if in_workers:
                check_scriptable(name)

        for spec in (spec for spec in self.specs if spec.is_server and SERVERS in units):
            progress(0, 0, f"surveying {spec.id}")
            self.lineups.append(Lineup(options.wanted, servers=[self._server(spec, workers)]))
        lineups = [Lineup((name,)) for name in families]
        self.lineups += lineups
        sampling = not SAMPLING.isdisjoint(families)
        for target, libraries in start(in_workers * bool(lineups), sampling, workers, progress):
            for lineup in lineups:
                lineup.add(target, libraries, options.wanted)
                if lineup.tested == ("kernel",):
                    lineup.kernels += map(
                        KernelInquiry, start_kernels(target, options.device, workers)
                    )

    def _server(self, spec: Spec, workers: ExitStack) -> ServerInquiry:
        options = self.options
        models = [load(entries[0].source) for entries in list(self.vocabularies.values())[1:]]
        most = MOST_REQUESTS[options.depth]
        sole = is_one_server(self.specs) and not options.targets_from_settings
        server = Server(spec, models, most, allow_crash=options.allow_crash, sole=sole)
        return ServerInquiry(workers.enter_context(closing(server)), options.wanted)

    def conclude(self) -> None:
        """For a run that got to its end."""
        for lineup in self.lineups:
            self.known.settle(lineup, list(self.vocabularies))
            lineup.lay_blame()

    def parts(self, complete: bool) -> list[Part]:
        return [self._part(lineup, complete) for lineup in self.lineups]

    def _part(self, lineup: Lineup, complete: bool) -> Part:
        options, targets = self.options, lineup.targets()
        cells = lineup.cells(list(self.vocabularies))
        for cell in cells:
            if cell.outcome == "not-run" and cell.vocabulary and not complete:
                cell.reason = "the run was interrupted"
        today, harness = datetime.now(UTC).date().isoformat(), version("decoding-conformance")
        for target in targets:
            suites, named = sorted({*options.families}), bool(options.targets)
            target.run = Provenance(options.command(target.id), today, harness, suites, named)
        results = Results(
            format=1,
            complete=complete,
            depth=options.depth,
            seed=options.seed,
            targets=targets,
            cells=[*cells, *lineup.lacking(options.wanted)],
            findings=[],
            keywords=[keyword for each in lineup.matchers for keyword in each.keywords()],
            agreement=[pair for each in lineup.matchers for pair in each.agreement()],
        )
        found = [written(each, finding) for each in lineup.everything for finding in each.findings]
        return Part(results, found, self.known.fates(lineup))
