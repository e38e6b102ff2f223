"""The kernel kind, as the campaign sees it."""

from contextlib import closing

from ...campaign.context import RunContext
from ...campaign.interfaces import Kind
from ...core.contract import KEEPS_WORKING, KERNEL_CLAUSES
from ...core.results import Cell
from ...core.violation import Violation
from ...targets import Spec
from ...targets.kernel import Kernel, KernelWorker
from . import candidates
from .case import KernelCase
from .executor import KernelExecutor
from .search import KernelSearch


class KernelKind(Kind[KernelCase]):
    case_type = KernelCase
    clauses = (*KERNEL_CLAUSES, KEEPS_WORKING)
    arguments = ("kernel",)
    search = KernelSearch

    def executors(
        self, spec: Spec, families: tuple[str, ...], run: RunContext
    ) -> list[KernelExecutor]:
        """The kernels' worker warms up while everything else is tested."""
        if spec.is_server or spec.program or "kernel" not in families:
            return []
        target = run.target(spec)
        if not target.profile.kernels and run.device != "cuda":
            return []
        worker = run.workers.enter_context(closing(KernelWorker(spec, run.device)))
        if run.device == "cuda":
            worker.connect()  # so that a missing GPU is named at once
        return [KernelExecutor(Kernel(worker, *k), target) for k in target.profile.kernels.items()]

    def executor_for(self, case: KernelCase, spec: Spec, run: RunContext) -> KernelExecutor:
        worker = run.workers.enter_context(closing(KernelWorker(spec, run.device, case.kernel)))
        return KernelExecutor(worker.kernel(case.kernel), worker)

    def size(self, case: KernelCase, violation: Violation) -> tuple[int, ...]:
        return candidates.size(case)

    def absent(self, spec: Spec, run: RunContext) -> list[Cell]:
        """Few engines have kernels, so an engine gets these cells only in a kernel-only run."""
        profile, reason = run.target(spec).profile, "its adapter names no kernel"
        if profile.kernels or (profile.engine and run.families != ("kernel",)):
            return []
        return [Cell(spec.id, c, None, "unsupported", 0, 0, reason) for c in KERNEL_CLAUSES]


KIND = KernelKind()
