"""`conformance run`: start the targets, run the suites, and write down what came of it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from .baseline import Baseline
from .contract import CLAUSES, FAMILIES, KERNEL_CLAUSES, family
from .errors import UnavailableError, UsageError
from .generate.vocabularies import Entry, for_model, pool
from .kernel.inquiry import KernelInquiry
from .plugin import Suites
from .report.folder import Folder
from .results import GENERATED, Cell, Results
from .search.inquiry import Inquiry
from .targets import Spec, Target, adapters
from .targets.kernel import Kernel, KernelWorker, Wanted
from .targets.spec import installed_version


@dataclass
class Options:
    targets: list[str]
    families: list[str]
    models: list[str]
    depth: str
    seed: int
    baseline: Path | None
    update_baseline: bool
    out: Path
    device: Wanted


def run(options: Options, progress: Callable[[int, int, str], None]) -> Results:
    specs = named_targets(options.targets)
    families = _families(options.families)
    baseline = _baseline(options)
    sampling = not {"stop", "special"}.isdisjoint(families)  # warming a kernel takes seconds
    folder = Folder(options.out)
    vocabularies: dict[str, list[Entry]] = {GENERATED: pool(options.seed)}
    unavailable: dict[str, str] = {}
    inquiries: list[Inquiry] = []
    kernels: list[KernelInquiry] = []

    with ExitStack() as workers:
        try:
            for name in options.models:
                progress(0, 0, f"reading {name}")
                try:
                    vocabularies[f"./{name}" if name == GENERATED else name] = for_model(name)
                except UnavailableError as error:
                    unavailable[name] = str(error)
            for target in start(specs, sampling, workers, progress):
                inquiries.append(Inquiry(target, families))
                if families != ("kernel",):
                    baseline.replay_on(inquiries[-1])
            for inquiry in inquiries:  # their workers warm up while the matchers are tested
                kernels += _kernels(inquiry.target, families, options.device, workers)
            complete = Suites(
                families,
                inquiries,
                kernels,
                vocabularies,
                baseline,
                options.depth,
                options.seed,
                progress,
            ).run()
            if complete:
                baseline.add_missed(list(vocabularies))
        except KeyboardInterrupt:
            complete = False

    everything: list[Inquiry | KernelInquiry] = [*inquiries, *kernels]
    cells = [
        _cell(inquiry, clause, label, unavailable.get(label), complete)
        for label in [*vocabularies, *unavailable]
        for inquiry in inquiries
        for clause in CLAUSES
        if family(clause) in families and clause not in KERNEL_CLAUSES
    ]
    targets = [inquiry.describe() for inquiry in inquiries]
    for info in targets if "kernel" in families else ():
        its = [kernel for kernel in kernels if kernel.spec.id == info.id]
        cells += [cell for kernel in its for cell in kernel.cells()] or _no_kernels(info.id)
        info.notes += [note for kernel in its for note in kernel.notes()]
    results = Results(
        format=1,
        complete=complete,
        depth=options.depth,
        seed=options.seed,
        targets=targets,
        cells=cells,
        findings=[folder.add(inquiry, each) for inquiry in everything for each in inquiry.findings],
        fixed=baseline.fixed(),
        keywords=[keyword for inquiry in inquiries for keyword in inquiry.keywords()],
        agreement=[pair for inquiry in inquiries for pair in inquiry.agreement()],
    )
    folder.finish(results)
    if options.baseline and options.update_baseline and not results.no_verdict():
        baseline.update(options.baseline, everything)
    return results


def named_targets(names: list[str]) -> list[Spec]:
    return [Spec.parse(text) for text in dict.fromkeys(names or _installed())]


def start(
    specs: list[Spec], sampling: bool, workers: ExitStack, progress: Callable[[int, int, str], None]
) -> Iterator[Target]:
    """All warm up at once, and each comes as soon as it is ready."""
    targets = []
    for spec in specs:
        progress(0, 0, f"preparing {spec.id}")
        targets.append(workers.enter_context(closing(Target(spec, sampling))))
    for target in targets:
        progress(0, 0, f"starting {target.spec.id}")
        target.connect()
        yield target


def _kernels(
    target: Target, families: tuple[str, ...], device: Wanted, workers: ExitStack
) -> list[KernelInquiry]:
    declared = target.profile.kernels if "kernel" in families else {}
    if not declared and device != "cuda":
        return []
    worker = workers.enter_context(closing(KernelWorker(target.spec, device)))
    if device == "cuda":
        worker.connect()  # so that a missing GPU is named at once
    return [KernelInquiry(Kernel(worker, name, profile)) for name, profile in declared.items()]


def _no_kernels(target: str) -> list[Cell]:
    reason = "its adapter names no kernel"
    return [Cell(target, clause, None, "unsupported", 0, 0, reason) for clause in KERNEL_CLAUSES]


def _installed() -> list[str]:
    names = [name for name in adapters() if installed_version(name)]
    if not names:
        raise UsageError(
            f"no backend is installed; install one of {', '.join(adapters())}, "
            "or pass --target NAME==VERSION to have it installed on demand"
        )
    return names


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


def _cell(
    inquiry: Inquiry, clause: str, label: str, unavailable: str | None, complete: bool
) -> Cell:
    cell = inquiry.cell(clause, label)
    if unavailable:
        cell.reason = unavailable
    elif cell.outcome == "not-run" and not complete:
        cell.reason = "the run was interrupted"
    return cell
