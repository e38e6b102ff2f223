"""What is the same for all that serves scenarios: an engine in a worker, or a server."""

from abc import abstractmethod
from collections.abc import Iterable

from msgspec.structs import replace

from conformance.campaign.counts import Obstacle, refused
from conformance.campaign.whole import WholeInquiry
from conformance.core.contract import CLAUSES
from conformance.core.errors import HarnessError
from conformance.core.results import Cell
from conformance.core.text import shortened
from conformance.core.violation import Invalid, Valid, Violation
from conformance.core.vocabulary import load
from conformance.core.vocabulary.tokens import readable
from conformance.oracle.validators import is_valid, judge_name
from ..matcher.judge import Judgement
from . import candidates as shrink
from . import traits
from .case import SOURCE, Scenario
from .clauses import clause_of
from .reply_checker import STOP_MEANS_VALID
from .violation import Fault


class ScenarioInquiry(WholeInquiry[Scenario]):
    @abstractmethod
    def fit(self, scenario: Scenario) -> Scenario:
        """Without the ways to decode that this target lacks, which no test is about."""

    def takes(self, case: object) -> bool:
        return isinstance(case, Scenario)

    def smaller(self, case: Scenario) -> Iterable[Scenario]:
        return shrink.smaller(case)

    def size(self, case: Scenario) -> tuple[int, ...]:
        return shrink.size(case)

    def tally(self, judgement: Judgement, clauses: tuple[str, ...], label: str | None) -> None:
        super().tally(judgement, clauses, label)
        for violation in judgement.violations:
            if violation.symptom == "stop-leaks":  # whose reply is invalid too
                self.tallies[STOP_MEANS_VALID, label].violated = violation
        for tally in (self.tallies[clause, label] for clause in clauses):
            if judgement.unsupported:
                tally.obstacles.append(Obstacle("unsupported", judgement.unsupported))
            elif judgement.refused:
                tally.obstacles.append(refused(f"it refused: {shortened(judgement.refused)}"))

    def judge_again(self, case: Scenario) -> Judgement:
        if not case.validated:
            return Judgement(unsupported="it needs a frontend that skips validation, and none runs")
        judgement = self.examine(case, patient=True)
        if not (judgement.refused or judgement.violations):  # it met all it could be filed under
            symptoms = ["blocked", "reasoning-blocked", "invalid", "error", "crash"]
            if any(each.lures for each in case.requests):
                symptoms.append("escapes")
            judgement.met |= {clause_of(each, traits.of_everything(case)) for each in symptoms}
        return judgement

    def confirm(self, case: Scenario, violation: Violation) -> str:
        assert isinstance(violation, Fault)
        if violation.check == "alive":
            return "The process did the same when the case was run again."
        constraint, claim = case.requests[violation.request].constraint, violation.claim
        if violation.symptom == "escapes" and violation.question and not claim:
            before, token, _ = violation.question
            return (
                "The reference finds that no valid output begins with "
                f"{readable(load(SOURCE).text([*before, token]))}. The reply did not get to a "
                "stop, so no independent judge has ruled on it."
            )
        if not constraint or not isinstance(claim, Valid | Invalid):
            return "The engine's own replies show it. No reference is involved."
        verdict = "valid" if isinstance(claim, Valid) else "invalid"
        if is_valid(constraint, claim.output) is not isinstance(claim, Valid):
            raise HarnessError(
                f"the reference calls {readable(claim.output)} {verdict}, and the independent "
                "judge does not"
            )
        judged = f"({judge_name(constraint)}) finds {readable(claim.output)} {verdict}"
        return f"An independent judge {judged}."

    def cells(self) -> list[Cell]:
        """For what the tests aim at, and for any other clause under which there is a finding."""
        wanted = {key for key, tally in self.tallies.items() if tally.aimed_at}
        if self.tallies[STOP_MEANS_VALID, "engine"].violated and "finish" in self.families:
            wanted.add((STOP_MEANS_VALID, "engine"))  # by a leak that another family's test met
        wanted |= {(f.violation.clause, layer) for f in self.findings for layer in f.vocabularies}
        return [
            replace(self.cell(clause, "engine"), vocabulary=None, layer="engine")
            for clause in CLAUSES
            if (clause, "engine") in wanted
        ]

    def notes(self, family: str) -> list[str]:
        notes = []
        for message, _ in self.refusals.most_common(1):
            count = f"a request in {self.refusals.total()} scenarios"
            notes.append(
                f"In {family}, the engine refused {count}, such as with {shortened(message, 160)}"
            )
        return notes
