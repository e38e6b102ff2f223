"""`conformance run`: share out the work, run the suites, and write down what came of it."""

from contextlib import ExitStack
from functools import partial
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ..case import CaseFile
from ..errors import UsageError
from ..gate.baseline import BaselineFile
from ..jobs import in_parallel
from ..report.combine import Part, combine
from ..report.folder import Folder
from ..results import Results
from ..server.answer import add_answers
from ..starting import Progress, named_targets
from .options import SERVERS, Options, split
from .plugin import Suites
from .rig import Rig


def run(options: Options, progress: Progress) -> Results:
    specs, baseline = named_targets(options.targets), baseline_of(options)
    folder = Folder(options.out)
    servers = [spec.id for spec in specs if spec.is_server]
    units = [*options.wanted] * (len(servers) < len(specs)) + [SERVERS] * bool(servers)
    if options.shard:
        units = split(units, options.shard.count, options.depth)[options.shard.number - 1]
    shares = filter(None, split(units, min(options.jobs, len(units)), options.depth))
    # As text, since a struct that has been pickled no longer knows which fields are defaults.
    work = [partial(run_units, options, msgspec.json.encode(baseline), share) for share in shares]
    done = in_parallel(work, progress) if work[1:] else [each(progress) for each in work]

    # For a shard with no work, or a job that was interrupted before it had any result.
    nothing = Part(Results(1, all(done), options.depth, options.seed, [], [], []), [])
    whole = combine([nothing, *(part for parts in done for part in parts)], [s.id for s in specs])
    results = whole.results
    if options.shard:
        name = options.command(*(spec.id for spec in specs))
        setting = msgspec.json.encode([baseline, options.device, version("decoding-conformance")])
        results.shard = replace(options.shard, run=f"{name} # {sha256(setting).hexdigest()[:8]}")
    results.strict = options.strict
    baseline.note_what_is_not_compared(results)
    results.findings = [folder.add(each, results.targets) for each in whole.found]
    results.stale = list(baseline.stale(whole.fates))
    results.lost = list(baseline.lost(results, units)) if results.complete else []
    add_answers(results, servers)
    folder.finish(results)
    if options.baseline and options.update_baseline and not results.no_verdict():
        _update(options.baseline, baseline, whole)
    return results


def run_units(
    options: Options, baseline: bytes, units: list[str], progress: Progress
) -> list[Part]:
    rig = Rig(options, msgspec.json.decode(baseline, type=BaselineFile))
    with ExitStack() as workers:
        try:
            rig.set_up(units, workers, progress)
            if complete := Suites(rig, progress).run():
                rig.conclude()
        except KeyboardInterrupt:
            complete = False
    return rig.parts(complete)


def baseline_of(options: Options) -> BaselineFile:
    if not options.baseline or (options.update_baseline and not options.baseline.exists()):
        return BaselineFile(1, [])
    return BaselineFile.load(options.baseline)


def _update(path: Path, baseline: BaselineFile, whole: Part) -> None:
    if path.exists() and BaselineFile.load(path) != baseline:
        raise UsageError(f"{path} changed during the run, so it was not updated")
    found = [
        (each.report, msgspec.json.decode(each.case, type=CaseFile).case) for each in whole.found
    ]
    baseline.updated(whole.results, whole.fates, found).save(path)
