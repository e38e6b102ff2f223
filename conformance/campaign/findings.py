"""One finding for each cause, on one target."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from conformance.core.contract import excuses
from conformance.core.results import Blame
from conformance.core.violation import Violation

C = TypeVar("C")  # the kind of case


@dataclass(eq=False)
class Finding(Generic[C]):
    case: C
    violation: Violation
    witness: str
    vocabularies: list[str] = field(default_factory=list)
    first_seen: int | None = None  # the number of the case; None if only the baseline showed it
    blame: Blame | None = None

    def met_in(self, labels: Iterable[str | None], number: int | None) -> None:
        self.vocabularies = list(dict.fromkeys(filter(None, [*self.vocabularies, *labels])))
        self.first_seen = min(filter(None, [self.first_seen, number]), default=None)


class Findings(Generic[C]):
    def __init__(
        self,
        shrink: Callable[[C, Violation], tuple[C, Violation]],
        confirm: Callable[[C, Violation], str],
    ) -> None:
        self.all: list[Finding[C]] = []
        self.baseline: list[tuple[C, Violation]] = []  # as replayed on this target
        self._shrink, self._confirm = shrink, confirm
        # Violations that shrank to a finding without having all of its traits.
        self._aliases: list[tuple[Violation, Violation]] = []

    def known(self, violation: Violation) -> tuple[C, Violation] | None:
        entries = (each for each in self.baseline if excuses(each[1].level, violation.level))
        return next((each for each in entries if each[1].explains(violation)), None)

    def explaining(self, violation: Violation) -> Finding[C] | None:
        shrunk = (to for alias, to in self._aliases if alias.explains(violation))
        found = (f for each in (violation, *shrunk) for f in self.all if f.violation.explains(each))
        return next(found, None)

    def settle(self, case: C, violation: Violation, number: int, label: str | None) -> Finding[C]:
        """The finding that explains a violation, which is shrunk and confirmed if it is new."""
        finding = self.explaining(violation)
        if not finding:
            # Shrinking takes long, so a known cause keeps the case that it is known by.
            case, least = self.known(violation) or self._shrink(case, violation)
            self._aliases.append((violation, least))
            finding = self.explaining(least) or self.add(case, least)
        finding.met_in([label], number)
        return finding

    def add(self, case: C, violation: Violation) -> Finding[C]:
        """It takes the place of those that it explains."""
        finding = Finding(case, violation, self._confirm(case, violation))
        for narrower in [f for f in self.all if violation.explains(f.violation)]:
            self.all.remove(narrower)
            finding.met_in(narrower.vocabularies, narrower.first_seen)
        self.all.append(finding)
        return finding
