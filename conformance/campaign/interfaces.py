"""What a kind of case gives the campaign. Only the abstract methods are required."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Generic, NamedTuple, Protocol, Self

from ..core.check_result import CheckResult, Obstacle
from ..core.contract import FAMILIES
from ..core.errors import UsageError
from ..core.results import Blame, Cell, Device, Finding, Results, TargetInfo
from ..core.violation import Violation
from ..targets import Spec
from .context import RunContext
from .findings import C, Counterexample, RootCause
from .reducer import Reducer


class Part(NamedTuple):
    """The part of a target that an executor tests, as cells and findings name it."""

    kernel: str | None = None
    device: Device = "cpu"
    gpu: str | None = None
    layer: str | None = None
    parser: str | None = None

    @property
    def name(self) -> str | None:
        """What it is called in every build, if a kind has several parts on one target."""
        return f"{self.layer} {self.parser}" if self.parser else self.kernel


class Described(Protocol):
    spec: Spec

    def describe(self) -> TargetInfo: ...


class Executor(ABC, Generic[C]):
    """Runs cases on one part of one target."""

    name = "it"  # as the subject of a note
    budget = 100  # of checks, to reduce one case
    clauses: tuple[str, ...] = ()  # that get a cell even if no test aims at them
    risky_clauses: tuple[str, ...] = ()  # whose tests run last, as they may end the target
    unsupported: Mapping[str, str] = {}  # for a clause that no case can reach here, why
    death_witness = "The process did the same when the case was run again."
    stalled: Obstacle | None = None  # why it takes no more cases

    def __init__(self, target: Described) -> None:
        self.spec, self.describe = target.spec, target.describe

    @property
    def part(self) -> Part:
        return Part()

    @abstractmethod
    def check(self, case: C, patient: bool = False) -> CheckResult:
        """Run the case and judge the answers. A `patient` check has a far longer deadline."""

    @abstractmethod
    def confirm(self, case: C, violation: Violation) -> str:
        """The witness, if the process survived. Raises `HarnessError` if there is none."""

    @abstractmethod
    def render(self, found: Counterexample[C]) -> tuple[Finding, str]:
        """The finding in words, and its standalone script."""

    def recheck(self, case: C) -> CheckResult:
        """Check a reduced or stored case, as carefully as this target allows."""
        return self.check(case, patient=True)

    def candidates(self, case: C) -> Iterable[C]:
        """Smaller cases, the boldest first."""
        return ()

    def reduce(self, reducer: Reducer[C]) -> None:
        """Offer the reducer its candidates."""
        reducer.exhaust(self.candidates)

    def same_fault(self, case: C, new: Violation, old: Violation) -> bool:
        """A smaller case may lose traits but gain none, so it cannot slip to another fault."""
        return new.explains(old)

    def reached(self, case: C, violation: Violation, result: CheckResult) -> int:
        """The bits of another build's violation that this one was judged on, in its `result`."""
        if (step := violation.evidence[0].step) is None:
            return -1 if result.is_answered else 0
        return result.reached.get(step, 0)

    def plays_like(self, other: Self, case: C) -> bool:
        """Whether the case means the same to both builds. If not, neither vouches for the other."""
        return True

    def answers_like(self, other: Self, case: C, result: CheckResult) -> bool:
        """Whether the other build gives the answers of `result`, if that is quicker to tell."""
        return False

    def where_it_differs(self, other: Self, case: C) -> C | None:
        """A case that follows up the answers in which the two builds differ."""
        return None

    def past(self, case: C, known: Violation) -> C | None:
        """The rest of a case that a known violation ended early."""
        return None

    def pinpoint(self, case: C, violation: Violation) -> Violation:
        """The violation, shown by one of the bits in its evidence: the others are known faults."""
        return violation

    def blame(self, found: Counterexample[C]) -> Blame | None:
        """For an engine: whether its own code or the library beneath it is at fault."""
        return None

    def root_cause(self, found: Counterexample[C]) -> RootCause | None:
        """Without one, the finding's labels give its fault and title."""
        return None

    def takes(self, case: C) -> bool:
        """Whether a stored case of this kind is for this part."""
        return True

    def runs_tests(self, argument: str) -> bool:
        """Whether it runs the suite tests that take this argument."""
        return True

    def blocks(self, violation: Violation, clause: str) -> bool:
        """Whether the violation explains why no case reached the clause."""
        return True

    def spoils(self, violation: Violation) -> str | None:
        """A clause that cannot pass beside the violation, whichever finding explains it."""
        return None

    def observe(self, result: CheckResult, clauses: tuple[str, ...]) -> None:
        """Called for each case that a test of these clauses has checked."""

    def amend(self, results: Results, family: str) -> None:
        """Add to its cells, notes and tables what only this executor knows."""


class Kind(ABC, Generic[C]):
    """A kind of case, such as a matcher's operations or a kernel's call."""

    case_type: type[C]  # a msgspec struct, with the tag that stored cases have as their `type`
    clauses: Collection[str]  # that a case of this kind can violate
    arguments: tuple[str, ...]  # by which a suite test asks for this kind
    search: Callable[..., Any]  # the subclass of `Search` that such a test is given
    per_vocabulary = False  # whether its tests run, and its cells stand, once for each

    @abstractmethod
    def executors(
        self, spec: Spec, families: tuple[str, ...], run: RunContext
    ) -> Iterable[Executor[C]]:
        """One for each part of the target that the tests of these families run on."""

    @abstractmethod
    def size(self, case: C, violation: Violation) -> tuple[int, ...]:
        """Of violations with equally many traits, the smallest is reduced first."""

    def executor_for(self, case: C, spec: Spec, run: RunContext) -> Executor[C]:
        """To replay a stored case on."""
        for executor in self.executors(spec, FAMILIES, run):
            if executor.takes(case):
                return executor
        raise UsageError(f"{spec.id} has no part that can run this case")

    def validate(self, case: C, clause: str) -> None:
        """Raise `UsageError` for what is wrong with a stored case that its types cannot say."""

    def vocabulary(self, case: C) -> str | None:
        """The label of the case's cell, for a kind that is tested `per_vocabulary`."""
        return None

    def absent(self, spec: Spec, run: RunContext) -> Iterable[Cell]:
        """Cells that say so, where a reader would miss this kind on a target."""
        return ()
