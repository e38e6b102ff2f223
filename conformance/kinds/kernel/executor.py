"""All that a run learns about one kernel."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from conformance.campaign.ledger import Label
from conformance.campaign.whole import WholeInquiry
from conformance.core.contract import KERNEL_CLAUSES
from conformance.core.errors import HarnessError, UnavailableError
from conformance.core.results import Cell
from conformance.core.text import shortened
from conformance.core.violation import Violation
from conformance.targets.kernel import Kernel
from conformance.targets.transcript import Device
from ..matcher.judge import Judgement
from . import candidates as shrink
from .case import KernelCase, plain_call
from .judge import IN_BOUNDS, LAYOUT, Subject

CALLS = 300  # to shrink one finding
COMPILING_CALLS = 40  # each new layout is compiled


class KernelInquiry(WholeInquiry[KernelCase]):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel.worker.spec, ("kernel",))
        self.kernel, self.kernel_name = kernel, kernel.name
        self._calls = self._handled = 0
        self._unchecked: Counter[str] = Counter()

    @property
    def shrinking_budget(self) -> int:
        return COMPILING_CALLS if self.kernel.profile.compiles else CALLS

    def takes(self, case: object) -> bool:
        return isinstance(case, KernelCase) and case.kernel == self.kernel.name

    def smaller(self, case: KernelCase) -> Iterable[KernelCase]:
        return shrink.smaller(case)

    def size(self, case: KernelCase) -> tuple[int, ...]:
        return shrink.size(case)

    @property
    def device(self) -> Device:
        return self.kernel.device

    def fit(self, case: KernelCase) -> KernelCase:
        """The call for this kernel, less what its signature or its array library lacks."""
        profile, rows = self.kernel.profile, min(case.logits.rows, case.bitmask.rows)
        if "vocab_size" not in profile.takes:
            case = replace(case, vocab_size=None)
        if "indices" not in profile.takes:
            logits, bitmask = replace(case.logits, rows=rows), replace(case.bitmask, rows=rows)
            case = replace(case, logits=logits, bitmask=bitmask, indices=None, indices_as="list")
        if profile.style == "numpy" and case.dtype == "bfloat16":
            case = replace(case, dtype="float16")
        return replace(case, kernel=self.kernel.name)

    def examine(self, case: KernelCase, patient: bool = False) -> Judgement:
        subject = Subject(case, self.kernel.profile)
        memory = subject.logits.tobytes(), subject.bitmask.tobytes()
        return subject.judge(self.kernel.call(subject.call, *memory))

    def tally(self, judgement: Judgement, clauses: tuple[str, ...], label: Label) -> None:
        super().tally(judgement, clauses, label)
        self._calls += 1
        self._unchecked.update([judgement.unsupported] if judgement.unsupported else [])
        obstacles = judgement.refused, judgement.unsupported, judgement.timed_out, judgement.death
        self._handled += not any(obstacles)
        if judgement.death and judgement.death.symptom == "hang":
            self.stalled = f"its search was cut short: {judgement.death.observed}"

    def judge_again(self, case: KernelCase) -> Judgement:
        if self.fit(case) != case:
            return Judgement(unsupported="the kernel has no way to take one of the arguments")
        try:
            judgement = self.examine(case)
        except UnavailableError as error:
            return Judgement(unsupported=str(error))
        # Refusing is a way to get a form right, but a plain call has to be handled.
        if not judgement.refused:
            judgement.held.add(LAYOUT)
        elif LAYOUT in judgement.held and not self.examine(plain_call(case.kernel)).refused:
            judgement.held.update(KERNEL_CLAUSES)
        else:
            judgement.held.clear()
        return judgement

    def confirm(self, case: KernelCase, violation: Violation) -> str:
        """The witness, in a sentence."""
        if violation.check == "alive":
            return "The process did the same when the call was made again."
        self.kernel.worker.renew()
        if not any(each.explains(violation) for each in self.examine(case).violations):
            raise HarnessError(
                f"a violation of {violation.clause} by kernel {case.kernel} did not show again in "
                f"a new process, so the kernel is not deterministic: {violation.observed}"
            )
        return "The arguments and the memory afterwards show it, and did so again in a new process."

    def cells(self) -> list[Cell]:
        """Beside each emulated cell stands the real one, which this run could not fill."""
        cells = [self.cell(clause, None) for clause in KERNEL_CLAUSES]
        if self.device != "emulated":
            return cells
        return cells + [
            Cell(c.target, c.clause, None, "not-run", 0, 0, "no GPU has run it", c.kernel, "gpu")
            for c in cells
        ]

    def cell(self, clause: str, label: Label) -> Cell:
        kernel, cell = self.kernel, super().cell(clause, label)
        if cell.outcome in ("pass", "not-run") and self._calls and not self._handled:
            cell.outcome, cell.cases, cell.reason = "not-run", 0, self._why_nothing_was_handled()
            cell.gap = "refused" if self.refusals else "machine"
        elif clause == IN_BOUNDS and not kernel.profile.in_place:
            cell.outcome, cell.reason = "unsupported", "it returns new logits, and writes nothing"
            cell.gap = None
        elif self.stalled and self._handled and cell.reason == self.stalled:
            cell.gap = None  # the hang is a finding
        return replace(cell, kernel=kernel.name, device=kernel.device, gpu=kernel.gpu)

    def notes(self) -> list[str]:
        """What went unchecked, which passing cells do not show."""
        name, notes = f"Kernel {self.kernel.name} ({self.device})", []
        for reason, count in self._unchecked.items():
            notes.append(f"{name}: {count} of {self._calls} calls do not count, as {reason}")
        for message, _ in self.refusals.most_common(1):
            share = f"{self.refusals.total()} of {self._calls} calls"
            notes.append(f"{name} refused {share}, such as with {shortened(message, 160)}")
        return notes

    def _why_nothing_was_handled(self) -> str:
        refusals = (f"it refused every call: {each}" for each, _ in self.refusals.most_common(1))
        return next(iter([*self._unchecked, *refusals]), "it survived no call")
