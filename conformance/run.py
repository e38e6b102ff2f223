"""`conformance run`: start the targets, run the suites, and write down what came of it."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from .baseline import Baseline
from .contract import FAMILIES
from .errors import UnavailableError, UsageError
from .generate.vocabularies import Entry, for_model, pool
from .lineup import Lineup, Progress, named_targets, start
from .plugin import Suites
from .report.folder import Folder
from .results import GENERATED, Results
from .server.answer import add_answers
from .server.inquiry import MOST_REQUESTS, ServerInquiry
from .server.target import Server
from .targets.kernel import Wanted
from .vocabulary import check_scriptable, load


@dataclass
class Options:
    targets: list[str]
    out: Path
    families: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=list)
    depth: str = "standard"
    seed: int = 0
    baseline: Path | None = None
    update_baseline: bool = False
    device: Wanted = "auto"
    allow_crash: bool = False


def run(options: Options, progress: Progress) -> Results:
    specs = named_targets(options.targets)
    in_workers = [spec for spec in specs if not spec.is_server]
    families = _families(options.families)
    baseline = _baseline(options)
    sampling = not {"stop", "special"}.isdisjoint(families)  # warming a kernel takes seconds
    folder = Folder(options.out)
    vocabularies: dict[str, list[Entry]] = {GENERATED: pool(options.seed)}
    unavailable: dict[str, str] = {}
    lineup = Lineup(families)

    with ExitStack() as workers:
        try:
            for name in options.models:
                progress(0, 0, f"reading {name}")
                try:
                    vocabularies[f"./{name}" if name == GENERATED else name] = for_model(name)
                    if in_workers:
                        check_scriptable(name)
                except UnavailableError as error:
                    unavailable[name] = str(error)
            for spec in (spec for spec in specs if spec.is_server):
                progress(0, 0, f"surveying {spec.id}")
                models = [load(each[0].source) for each in list(vocabularies.values())[1:]]
                server = Server(spec, models, MOST_REQUESTS[options.depth])
                workers.enter_context(closing(server))
                lineup.servers.append(ServerInquiry(server, families, options.allow_crash))
                baseline.replay_on(lineup.servers[-1])
            for target, libraries in start(in_workers, sampling, workers, progress):
                for inquiry in lineup.add(target, libraries):
                    baseline.replay_on(inquiry)
            lineup.start_kernels(options.device, workers)
            suites = Suites(lineup, vocabularies, baseline, options.depth, options.seed, progress)
            if complete := suites.run():
                baseline.add_missed(list(vocabularies))
                lineup.lay_blame()
        except KeyboardInterrupt:
            complete = False

    cells = lineup.cells([*vocabularies, *unavailable])
    for cell in cells:
        if cell.vocabulary in unavailable:
            cell.reason = unavailable[cell.vocabulary]
        elif cell.outcome == "not-run" and cell.vocabulary and not complete:
            cell.reason = "the run was interrupted"
    results = Results(
        format=1,
        complete=complete,
        depth=options.depth,
        seed=options.seed,
        targets=lineup.targets(),
        cells=cells,
        findings=[
            folder.add(each, finding) for each in lineup.everything for finding in each.findings
        ],
        fixed=baseline.fixed(),
        keywords=[keyword for each in lineup.matchers for keyword in each.keywords()],
        agreement=[pair for each in lineup.matchers for pair in each.agreement()],
    )
    add_answers(results, [each.spec.id for each in lineup.servers])
    folder.finish(results)
    if options.baseline and options.update_baseline and not results.no_verdict():
        baseline.update(options.baseline, lineup.everything)
    return results


def _families(chosen: list[str]) -> tuple[str, ...]:
    for name in chosen:
        if name not in FAMILIES:
            raise UsageError(f"unknown suite {name!r}; choose from {', '.join(FAMILIES)}")
    return tuple(name for name in FAMILIES if name in chosen or not chosen)


def _baseline(options: Options) -> Baseline:
    if options.update_baseline and not options.baseline:
        raise UsageError("--update-baseline needs --baseline FILE")
    if not options.baseline or (options.update_baseline and not options.baseline.exists()):
        return Baseline()
    return Baseline.load(options.baseline)
