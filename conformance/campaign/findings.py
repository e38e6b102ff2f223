"""Grouping violations, so that one target has one finding for each cause."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ..core.contract import excuses
from ..core.results import Blame
from ..core.violation import Violation

C = TypeVar("C")  # the kind of case


@dataclass(frozen=True)
class RootCause:
    """What experiments on a reduced case have shown."""

    fault: str  # the id
    title: str
    cure: str = ""  # the evidence for the id, if a change to the case cures it
    warning: str = ""  # of this limit, in the backend's own words
    script: str = ""  # that calls the library directly, and was seen to fail


@dataclass(eq=False)
class Counterexample(Generic[C]):
    """A reduced and confirmed violation with its case: a finding, before it is put into words."""

    case: C
    violation: Violation
    witness: str
    vocabularies: list[str] = field(default_factory=list)
    first_seen: int | None = None  # the number of the case; None if only the baseline showed it
    blame: Blame | None = None
    root_cause: RootCause | None = None
    in_baseline: bool = False

    def met_in(self, labels: Iterable[str | None], number: int | None) -> None:
        self.vocabularies = list(dict.fromkeys(filter(None, [*self.vocabularies, *labels])))
        self.first_seen = min(filter(None, [self.first_seen, number]), default=None)


class Findings(Generic[C]):
    def __init__(self) -> None:
        self.all: list[Counterexample[C]] = []
        self.baseline: list[tuple[C, Violation]] = []  # as replayed on this target
        # Each violation that was reduced, and what it became, which may have other traits.
        self.reduced: list[tuple[Violation, Violation]] = []

    def entries_for(self, violation: Violation) -> Iterator[tuple[C, Violation]]:
        """The baseline's entries that have this violation's label."""
        entries = (each for each in self.baseline if excuses(each[1].level, violation.level))
        return (each for each in entries if each[1].explains(violation))

    def known(self, violation: Violation) -> tuple[C, Violation] | None:
        return next(self.entries_for(violation), None)

    def explaining(self, violation: Violation) -> Counterexample[C] | None:
        forms = [
            violation,
            *(after for before, after in self.reduced if _stands_for(before, violation)),
        ]
        return next((f for form in forms for f in self.all if _stands_for(f.violation, form)), None)

    def add(self, found: Counterexample[C]) -> Counterexample[C]:
        """It takes the place of the findings that it explains."""
        for narrower in [f for f in self.all if _stands_for(found.violation, f.violation)]:
            self.all.remove(narrower)
            found.met_in(narrower.vocabularies, narrower.first_seen)
        self.all.append(found)
        return found


def _stands_for(one: Violation, other: Violation) -> bool:
    """A label groups only violations that the gate treats alike, so that it excuses none."""
    alike = one.standing == other.standing and (not one.standing or excuses(one.level, other.level))
    return alike and one.explains(other)
