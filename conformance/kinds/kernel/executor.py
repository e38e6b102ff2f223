"""Runs calls on one kernel."""

import dataclasses
from collections.abc import Iterable

from msgspec.structs import replace

from ...campaign.findings import Counterexample, RootCause
from ...campaign.interfaces import Described, Executor, Part
from ...core.check_result import CheckResult, Obstacle, refused
from ...core.contract import KERNEL_CLAUSES
from ...core.errors import UnavailableError
from ...core.results import Cell, Finding, Results
from ...core.violation import Violation
from ...targets.kernel import Kernel
from ...targets.transcript import Applied, Died
from . import cures
from .candidates import smaller
from .case import KernelCase, plain_call
from .direct_script import direct_script
from .judge import EAGER, IN_BOUNDS, LAYOUT, CallChecker, has_places
from .render import render_finding
from .traits import MEANINGS

CALLS = 300  # to reduce one finding
COMPILING_CALLS = 40  # each new layout is compiled


class KernelExecutor(Executor[KernelCase]):
    clauses = KERNEL_CLAUSES

    def __init__(self, kernel: Kernel, target: Described) -> None:
        super().__init__(target)
        self.kernel, self.name = kernel, f"kernel {kernel.name}"
        self.budget = COMPILING_CALLS if kernel.profile.compiles else CALLS
        self._calls = self._handled = self._eager = 0
        self._refusal: str | None = None

    @property
    def part(self) -> Part:
        return Part(self.kernel.name, self.kernel.device, self.kernel.gpu)

    def fit(self, case: KernelCase) -> KernelCase:
        """The call, without what this kernel's signature or its array library lacks."""
        profile, rows = self.kernel.profile, min(case.logits.rows, case.bitmask.rows)
        if "vocab_size" not in profile.takes:
            case = replace(case, vocab_size=None)
        if "indices" not in profile.takes:
            logits, bitmask = replace(case.logits, rows=rows), replace(case.bitmask, rows=rows)
            case = replace(case, logits=logits, bitmask=bitmask, indices=None, indices_as="list")
        if profile.style == "numpy" and case.dtype == "bfloat16":
            case = replace(case, dtype="float16")
        return replace(case, kernel=self.kernel.name)

    def check(self, case: KernelCase, patient: bool = False) -> CheckResult:
        checker = CallChecker(case, self.kernel.profile)
        if forms := sorted(checker.traits.intersection(self.kernel.profile.never_given)):
            return CheckResult(unsupported=f"the engine never gives it {MEANINGS[forms[0]]}")
        try:
            return checker.judge(self._call(checker))
        except UnavailableError as error:
            if not self.kernel.is_optional:
                raise
            return CheckResult(unsupported=str(error))

    def _call(self, checker: CallChecker) -> Applied | Died:
        memory = {"logits": checker.logits.tobytes(), "bitmask": checker.bitmask.tobytes()}
        return self.kernel.worker.call(self.kernel, call=checker.call, **memory)

    def pinpoint(self, case: KernelCase, violation: Violation) -> Violation:
        checker = CallChecker(case, self.kernel.profile)
        if has_places(violation) and isinstance(answer := self._call(checker), Applied):
            return checker.pinpointed(violation, answer)
        return violation

    def recheck(self, case: KernelCase) -> CheckResult:
        """Check in a new process, which no earlier call can have damaged."""
        if self.fit(case) != case:
            return CheckResult(unsupported="the kernel has no way to take one of the arguments")
        self.kernel.worker.renew()
        try:
            result = self.check(case)
        except UnavailableError as error:
            return CheckResult(unsupported=str(error))
        # A kernel may refuse an unusual layout or argument, but it has to handle a plain call.
        if result.unsupported:
            return result
        if not result.refused:
            result.held.add(LAYOUT)
        elif LAYOUT in result.held and not self.check(plain_call(case.kernel)).refused:
            result.held.update(KERNEL_CLAUSES)
        else:
            result.held.clear()
        return result

    def candidates(self, case: KernelCase) -> Iterable[KernelCase]:
        return smaller(case)

    def confirm(self, case: KernelCase, violation: Violation) -> str:
        return "The arguments and the memory after the call show it, in a new process."

    def root_cause(self, found: Counterexample[KernelCase]) -> RootCause:
        root = cures.root_cause(self, self.kernel, found.case, found.violation)
        script = direct_script(self.kernel, found.case, found.violation, root.title)
        return dataclasses.replace(root, script=script)

    def render(self, found: Counterexample[KernelCase]) -> tuple[Finding, str]:
        return render_finding(self.kernel, self.part, found)

    def takes(self, case: KernelCase) -> bool:
        return case.kernel == self.kernel.name

    def observe(self, result: CheckResult, clauses: tuple[str, ...]) -> None:
        self._calls += 1
        self._eager += bool(result.skipped)
        self._handled += not (result.refused or result.skipped or result.timed_out or result.death)
        self._refusal = self._refusal or result.refused
        if result.death and result.death.symptom == "hang":
            reason = f"its search was cut short: {result.death.observed}"
            # The hang is a finding, so it leaves a gap only if the kernel has handled no call.
            self.stalled = Obstacle("timeout", reason, None if self._handled else "machine")

    def amend(self, results: Results, family: str) -> None:
        for cell in results.cells:
            if cell.outcome in ("pass", "not-run") and self._calls and not self._handled:
                cell.outcome, cell.reason, cell.gap = self._why_nothing_was_handled()
                cell.cases = 0
            elif cell.clause == IN_BOUNDS and not self.kernel.profile.in_place:
                reason = "it returns new logits, and writes nothing"
                cell.outcome, cell.reason, cell.gap = Obstacle("unsupported", reason)
        if self.kernel.device == "emulated":  # each emulated cell gets a "not-run" twin for the GPU
            reason = "no GPU has run it"
            results.cells += [
                Cell(c.target, c.clause, None, "not-run", 0, 0, reason, c.kernel, "gpu")
                for c in results.cells
            ]
        if self._eager:
            share = f"{self._eager} of {self._calls} calls of {self.name} ({self.kernel.device})"
            results.targets[0].notes.append(f"{share} do not count, as {EAGER}")

    def _why_nothing_was_handled(self) -> Obstacle:
        if self._refusal and not self._eager:
            return refused(f"it refused every call: {self._refusal}")
        return Obstacle("not-run", EAGER if self._eager else "it survived no call", "machine")
