"""The base of both executors of scenarios: an engine in a worker, and a live server."""

from abc import abstractmethod
from collections.abc import Iterable

from conformance.campaign.interfaces import Executor, Part
from conformance.core.check_result import CheckResult
from conformance.core.violation import Violation, WholeOutput
from conformance.core.vocabulary import load
from conformance.core.vocabulary.tokens import readable
from conformance.oracle.validators import confirm_validity
from . import traits
from .candidates import smaller
from .case import ENGINE, SOURCE, Scenario
from .clauses import clause_of
from .reply_checker import STOP_MEANS_VALID
from .violation import ReplyViolation


class ScenarioExecutor(Executor[Scenario]):
    name = "the engine"
    budget = 80

    @property
    def part(self) -> Part:
        return ENGINE

    @abstractmethod
    def fit(self, scenarios: Iterable[Scenario], clauses: tuple[str, ...]) -> Iterable[Scenario]:
        """A test's cases, without the ways to decode that this target lacks."""

    def candidates(self, case: Scenario) -> Iterable[Scenario]:
        return smaller(case)

    def spoils(self, violation: Violation) -> str | None:
        """A stop id that leaks also ends the reply on an invalid output."""
        return STOP_MEANS_VALID if violation.symptom == "stop-leaks" else None

    def recheck(self, case: Scenario) -> CheckResult:
        if not case.validated:
            return CheckResult(unsupported="it needs a frontend that skips validation")
        result = self.check(case, patient=True)
        if not (result.refused or result.violations):  # so each clause it could violate is met
            symptoms = ["blocked", "reasoning-blocked", "invalid", "error", "crash"]
            if any(each.adversarial_tokens for each in case.requests):
                symptoms.append("escapes")
            result.weakly_held |= {clause_of(each, traits.of_everything(case)) for each in symptoms}
        return result

    def confirm(self, case: Scenario, violation: Violation) -> str:
        assert isinstance(violation, ReplyViolation)
        constraint, claim = case.requests[violation.request].constraint, violation.claim
        if violation.symptom == "escapes" and violation.question and not claim:
            before, token, _ = violation.question
            return (
                "The reference finds that no valid output begins with "
                f"{readable(load(SOURCE).text([*before, token]))}. The reply never stopped, "
                "so no independent validator has checked it."
            )
        if not constraint or not isinstance(claim, WholeOutput):
            return "The engine's own replies show it. No reference is involved."
        return confirm_validity(constraint, claim, load(SOURCE))
