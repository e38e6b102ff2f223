"""One finding for each cause, on one target."""

from dataclasses import dataclass, field

from ..case import Case
from ..judge.violation import Violation
from ..targets import Target
from .shrink import shrink
from .witness import confirm


@dataclass(eq=False)
class Finding:
    case: Case
    violation: Violation
    witness: str
    vocabularies: list[str] = field(default_factory=list)
    by_search: bool = True  # otherwise only by replaying the baseline


class Findings:
    def __init__(self, target: Target) -> None:
        self.all: list[Finding] = []
        self.baseline: list[tuple[Case, Violation]] = []  # as replayed on this target
        self._target = target
        # Violations that shrank to a finding without having all of its traits.
        self._aliases: list[tuple[Violation, Violation]] = []

    def known(self, violation: Violation) -> tuple[Case, Violation] | None:
        return next((entry for entry in self.baseline if entry[1].explains(violation)), None)

    def explaining(self, violation: Violation) -> Finding | None:
        shrunk = (to for alias, to in self._aliases if alias.explains(violation))
        found = (f for each in (violation, *shrunk) for f in self.all if f.violation.explains(each))
        return next(found, None)

    def settle(self, case: Case, violation: Violation, label: str) -> Finding:
        """The finding that explains a violation, which is shrunk and confirmed if it is new."""
        finding = self.explaining(violation)
        if not finding:
            # Shrinking takes long, so a known cause keeps the case that it is known by.
            case, least = self.known(violation) or shrink(self._target, case, violation)
            self._aliases.append((violation, least))
            finding = self.explaining(least) or self.add(case, least)
        if label not in finding.vocabularies:
            finding.vocabularies.append(label)
        return finding

    def add(self, case: Case, violation: Violation) -> Finding:
        """It takes the place of those that it explains."""
        finding = Finding(case, violation, confirm(self._target, case, violation))
        for narrower in [f for f in self.all if violation.explains(f.violation)]:
            self.all.remove(narrower)
            finding.vocabularies = list(dict.fromkeys(narrower.vocabularies + finding.vocabularies))
        self.all.append(finding)
        return finding
