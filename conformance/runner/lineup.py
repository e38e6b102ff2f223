"""What the tests of one family run on: each target's matchers, kernels and own loop.

A family keeps its own books, so it finds the same whichever others run beside it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from conformance.core.contract import CLAUSES, ENGINE_CLAUSES, KERNEL_CLAUSES, family
from conformance.core.results import Cell, TargetInfo
from conformance.kinds.engine.blame import Libraries
from conformance.kinds.engine.executor import EngineInquiry
from conformance.kinds.engine.server.executor import ServerInquiry
from conformance.kinds.kernel.executor import KernelInquiry
from conformance.kinds.matcher.executor import Inquiry
from conformance.targets import Target

AnyInquiry = Inquiry | KernelInquiry | EngineInquiry | ServerInquiry

_OF_MATCHERS = [clause for clause in CLAUSES if clause not in (*KERNEL_CLAUSES, *ENGINE_CLAUSES)]


@dataclass(eq=False)
class Lineup:
    """A server has one for all families, since its requests are counted and it may not survive."""

    tested: tuple[str, ...]  # the families whose tests it runs
    matchers: list[Inquiry] = field(default_factory=list)  # for each target, even with no tests
    kernels: list[KernelInquiry] = field(default_factory=list)
    engines: list[EngineInquiry] = field(default_factory=list)
    servers: list[ServerInquiry] = field(default_factory=list)
    _beneath: dict[str, Libraries] = field(default_factory=dict)

    @property
    def everything(self) -> list[AnyInquiry]:
        return [*self.matchers, *self.engines, *self.servers, *self.kernels]

    def add(self, target: Target, libraries: Libraries | None, wanted: tuple[str, ...]) -> None:
        """Its tests may also find the faults of other families that are `wanted`."""
        has_tests = target.has_matchers and any(family(c) in self.tested for c in _OF_MATCHERS)
        self.matchers.append(Inquiry(target, wanted if has_tests else ()))
        if libraries:
            self._beneath[target.spec.id] = libraries
            self.engines += [] if "kernel" in self.tested else [EngineInquiry(target, wanted)]

    def lay_blame(self) -> None:
        inquiries: list[Inquiry | EngineInquiry] = [*self.matchers, *self.engines]
        for inquiry in inquiries:
            for finding in inquiry.findings if inquiry.spec.id in self._beneath else ():
                finding.blame = self._beneath[inquiry.spec.id].blame(finding)

    def targets(self) -> list[TargetInfo]:
        name = f"`{self.tested[0]}`"
        described = {inquiry.spec.id: inquiry.describe(name) for inquiry in self.matchers}
        for engine in self.engines:
            described[engine.spec.id].notes += engine.notes(name)
        for kernel in self.kernels:
            described[kernel.spec.id].notes += kernel.notes()
        return [*described.values(), *(server.describe() for server in self.servers)]

    def cells(self, labels: list[str]) -> list[Cell]:
        """Of another family's, only those that would otherwise pass wrongly."""
        cells = [
            inquiry.cell(clause, label)
            for label in labels
            for inquiry in self.matchers
            for clause in _OF_MATCHERS
            if family(clause) in inquiry.families
        ]
        others: list[EngineInquiry | ServerInquiry | KernelInquiry] = [
            *self.engines,
            *self.servers,
            *self.kernels,
        ]
        cells += [cell for each in others for cell in each.cells()]
        return [c for c in cells if family(c.clause) in self.tested or c.overrules_a_pass]

    def lacking(self, wanted: tuple[str, ...]) -> Iterator[Cell]:
        """A part that a target does not have gets cells only where it would be missed."""
        for target in (each.spec.id for each in self.matchers):
            is_library = target not in self._beneath
            has_kernels = any(each.spec.id == target for each in self.kernels)
            if "kernel" in self.tested and not has_kernels and (is_library or not wanted[1:]):
                for clause in KERNEL_CLAUSES:
                    yield Cell(
                        target, clause, None, "unsupported", 0, 0, "its adapter names no kernel"
                    )
            if is_library and all(c in ENGINE_CLAUSES for c in CLAUSES if family(c) in wanted):
                reason = "it is a library, and this applies to engines"
                for clause in (c for c in ENGINE_CLAUSES if family(c) in self.tested):
                    yield Cell(target, clause, None, "unsupported", 0, 0, reason, layer="engine")
