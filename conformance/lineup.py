"""Everything that a run tests: each target's matchers, kernels and own loop, and servers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing

from .contract import CLAUSES, ENGINE_CLAUSES, KERNEL_CLAUSES, family
from .engine.blame import Libraries
from .engine.inquiry import EngineInquiry
from .errors import UsageError
from .kernel.inquiry import KernelInquiry
from .results import Cell, TargetInfo
from .search.inquiry import Inquiry
from .server.inquiry import ServerInquiry
from .targets import Spec, Target, adapters
from .targets.kernel import Kernel, KernelWorker, Wanted
from .targets.spec import installed_version

Progress = Callable[[int, int, str], None]
AnyInquiry = Inquiry | KernelInquiry | EngineInquiry | ServerInquiry


def libraries_or_none(names: Sequence[str]) -> list[Spec]:
    """By default the installed libraries. An engine takes minutes, and has to be asked for."""
    if names:
        return [Spec.parse(text) for text in dict.fromkeys(names)]
    return [spec for spec in _libraries() if installed_version(spec.name)]


def named_targets(names: Sequence[str]) -> list[Spec]:
    if specs := libraries_or_none(names):
        return specs
    raise UsageError(
        f"no backend is installed; install one of {', '.join(spec.name for spec in _libraries())}, "
        "or pass --target NAME==VERSION to have it installed on demand"
    )


def _libraries() -> list[Spec]:
    return [spec for spec in map(Spec.parse, adapters()) if not spec.recipe]


def start(
    specs: list[Spec], sampling: bool, workers: ExitStack, progress: Progress
) -> Iterator[tuple[Target, Libraries | None]]:
    """All warm up at once, and each comes as soon as it is ready, with any libraries beneath it."""
    targets = []
    for spec in specs:
        progress(0, 0, f"preparing {spec.id}")
        targets.append(workers.enter_context(closing(Target(spec, sampling and not spec.recipe))))
    for target in targets:
        progress(0, 0, f"starting {target.spec.id}")
        target.connect()
        yield target, Libraries(target, workers) if target.profile.engine else None


def start_matchers(specs: list[Spec], workers: ExitStack, progress: Progress) -> Iterator[Target]:
    for target, _ in start(specs, False, workers, progress):
        if not target.has_matchers:
            raise UsageError(f"{target.spec.id} has no matcher of its own, which this needs")
        yield target


class Lineup:
    def __init__(self, families: tuple[str, ...]) -> None:
        self.families = families
        self.matchers: list[Inquiry] = []  # one for each target, even if it has none to test
        self.kernels: list[KernelInquiry] = []
        self.engines: list[EngineInquiry] = []
        self.servers: list[ServerInquiry] = []
        self._beneath: dict[str, Libraries] = {}

    @property
    def everything(self) -> list[AnyInquiry]:
        return [*self.matchers, *self.engines, *self.servers, *self.kernels]

    def add(self, target: Target, libraries: Libraries | None) -> list[Inquiry | EngineInquiry]:
        """Returns those of its inquiries that have tests to run."""
        own = tuple(dict.fromkeys(map(family, self._of_matchers())))
        added: list[Inquiry | EngineInquiry] = []
        self.matchers.append(Inquiry(target, own if target.has_matchers else ()))
        added += self.matchers[-1:] if self.matchers[-1].families else []
        if libraries and self.families != ("kernel",):
            self._beneath[target.spec.id] = libraries
            self.engines.append(EngineInquiry(target, self.families))
            added.append(self.engines[-1])
        return added

    def start_kernels(self, device: Wanted, workers: ExitStack) -> None:
        """Their workers warm up while all else is tested."""
        for target in (inquiry.target for inquiry in self.matchers):
            declared = target.profile.kernels if "kernel" in self.families else {}
            if declared or device == "cuda":
                worker = workers.enter_context(closing(KernelWorker(target.spec, device)))
                if device == "cuda":
                    worker.connect()  # so that a missing GPU is named at once
                self.kernels += [KernelInquiry(Kernel(worker, *each)) for each in declared.items()]

    def lay_blame(self) -> None:
        inquiries: list[Inquiry | EngineInquiry] = [*self.matchers, *self.engines]
        for inquiry in inquiries:
            for finding in inquiry.findings if inquiry.spec.id in self._beneath else ():
                finding.blame = self._beneath[inquiry.spec.id].blame(finding)

    def targets(self) -> list[TargetInfo]:
        described = {inquiry.spec.id: inquiry.describe() for inquiry in self.matchers}
        others: list[KernelInquiry | EngineInquiry] = [*self.engines, *self.kernels]
        for inquiry in others:
            described[inquiry.spec.id].notes += inquiry.notes()
        return [*described.values(), *(server.describe() for server in self.servers)]

    def cells(self, labels: list[str]) -> list[Cell]:
        cells = [
            inquiry.cell(clause, label)
            for label in labels
            for inquiry in self.matchers
            for clause in self._of_matchers()
            if inquiry.families
        ]
        cells += [cell for each in (*self.engines, *self.servers) for cell in each.cells()]
        for target in (inquiry.spec.id for inquiry in self.matchers):
            cells += [
                c for kernel in self.kernels if kernel.spec.id == target for c in kernel.cells()
            ]
            cells += self._lacking(target, [cell for cell in cells if cell.target == target])
        return cells

    def _of_matchers(self) -> list[str]:
        chosen = (clause for clause in CLAUSES if family(clause) in self.families)
        return [clause for clause in chosen if clause not in (*KERNEL_CLAUSES, *ENGINE_CLAUSES)]

    def _lacking(self, target: str, its: list[Cell]) -> Iterator[Cell]:
        """A part that a target does not have gets cells only where it would be missed."""
        is_library = target not in self._beneath
        if "kernel" in self.families and not any(cell.kernel for cell in its):
            for clause in KERNEL_CLAUSES if is_library or not its else ():
                yield Cell(target, clause, None, "unsupported", 0, 0, "its adapter names no kernel")
        for clause in ENGINE_CLAUSES if not its else ():
            if family(clause) in self.families:
                reason = "it is a library, and this applies to engines"
                yield Cell(target, clause, None, "unsupported", 0, 0, reason, layer="engine")
