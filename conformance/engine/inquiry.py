"""All that a run learns about one engine's own loop."""

from collections.abc import Iterable

from msgspec.structs import replace

from ..contract import CLAUSES
from ..errors import HarnessError, TooLargeError, UnavailableError, UsageError
from ..judge import Judgement, features
from ..judge.validity import is_valid, judge_name
from ..judge.violation import Invalid, Valid, Violation
from ..report.text import shortened
from ..results import Cell, Layer
from ..search.whole import WholeInquiry
from ..targets import Target
from ..targets.worker import MISFIT
from ..transcript import Died, Unsupported
from ..vocabulary import load
from ..vocabulary.tokens import readable
from . import shrink, traits
from .case import EOS, SOURCE, Request, Scenario
from .fault import Fault, told
from .judge import judge, judge_death
from .reading import STOP_MEANS_VALID

CALLS = 80  # to shrink one finding


def layer_of(validated: bool) -> Layer:
    return "engine" if validated else "simulated frontend"


class EngineInquiry(WholeInquiry[Scenario]):
    shrinking_budget = CALLS

    def __init__(self, target: Target, families: tuple[str, ...]) -> None:
        super().__init__(target.spec, families)
        assert target.profile.engine
        self.target, self.lacks = target, target.profile.engine.lacks
        self._check_fit()

    def takes(self, case: object) -> bool:
        return isinstance(case, Scenario)

    def smaller(self, case: Scenario) -> Iterable[Scenario]:
        return shrink.smaller(case)

    def size(self, case: Scenario) -> tuple[int, ...]:
        return shrink.size(case)

    def _check_fit(self) -> None:
        """With no constraint, nothing but the adapter stands between a script and its reply."""
        request = Request((*b"plain", EOS))
        for settings in ({}, {"drafts": 2}, {"overlapped": True, "drafts": 2}):
            scenario = Scenario((request,), **settings)  # type: ignore[arg-type]
            if traits.of_everything(scenario).isdisjoint(self.lacks):
                try:
                    replies = self.target.serve(self._with_tokenizer(scenario.as_sent()), True)
                except HarnessError as error:
                    raise UsageError(f"target {self.spec.id!r}: {error}") from error
                reply = replies[0] if isinstance(replies, list) else None
                if not reply or (reply.finish, reply.text) != ("stop", "plain"):
                    raise UsageError(
                        f"target {self.spec.id!r}: {MISFIT}: "
                        f"a request with no constraint got {told(reply) if reply else replies}"
                    )

    def fit(self, scenario: Scenario) -> Scenario:
        """Without the ways to decode that this engine lacks, which no test is about."""
        return replace(scenario, overlapped=scenario.overlapped and "overlapped" not in self.lacks)

    def examine(self, case: Scenario, patient: bool = False) -> Judgement:
        if lacking := sorted(traits.of_everything(case).intersection(self.lacks)):
            return Judgement(unsupported=self.lacks[lacking[0]])
        costly = self.target.profile.costly
        constraints = (each.constraint for each in case.requests if each.constraint)
        if any(not features.costs(each).isdisjoint(costly) for each in constraints):
            return Judgement(unsupported="it takes seconds to compile such a constraint")
        patient = patient or any(each.route for each in case.requests)  # which imports a frontend
        played = []
        for sent in filter(None, [case.as_sent(), case.control()]):
            match self.target.serve(self._with_tokenizer(sent), patient):
                case Unsupported(reason):
                    return Judgement(unsupported=reason)
                case Died() as died:
                    return judge_death(case, died, costly)
                case replies:
                    played.append(replies)
        try:
            return judge(case, played[0], played[1] if played[1:] else None)
        except (TooLargeError, RecursionError) as error:
            return Judgement(timed_out=f"the constraint is too large for the reference: {error}")

    def count(self, judgement: Judgement, clauses: tuple[str, ...], label: str | None) -> None:
        super().count(judgement, clauses, label)
        for violation in judgement.violations:
            if violation.symptom == "stop-leaks":  # whose reply is invalid too
                self.tallies[STOP_MEANS_VALID, label].violated = violation
        for tally in (self.tallies[clause, label] for clause in clauses):
            if judgement.unsupported:
                tally.obstacles.append(("unsupported", judgement.unsupported))
            elif judgement.refused:
                tally.obstacles.append(("not-run", f"it refused: {shortened(judgement.refused)}"))

    def replay(self, case: Scenario, clause: str) -> list[Violation]:
        judgement = self.examine(case, patient=True)
        violations = [each for each in judgement.violations if each.clause == clause]
        death = judgement.death and judgement.death.observed
        refused = None if clause in judgement.held else judgement.refused
        obstacle = judgement.unsupported or judgement.timed_out or death or refused
        if obstacle and not violations:
            raise UnavailableError(f"the case cannot run on {self.spec.id}: {obstacle}")
        return violations

    def confirm(self, case: Scenario, violation: Violation) -> str:
        assert isinstance(violation, Fault)
        if violation.check == "alive":
            return "The process did the same when the case was run again."
        if not any(each.explains(violation) for each in self.examine(case, True).violations):
            raise HarnessError(
                f"a violation of {violation.clause} did not show again, so the engine is not "
                f"deterministic: {violation.observed}"
            )
        constraint, claim = case.requests[violation.request].constraint, violation.claim
        if violation.symptom == "escapes" and constraint and violation.question:
            before, token, _ = violation.question
            claim = Invalid(load(SOURCE).text([*before, token]))
        if not constraint or not isinstance(claim, Valid | Invalid):
            return "The engine's own replies show it. No reference is involved."
        verdict = "valid" if isinstance(claim, Valid) else "invalid"
        if is_valid(constraint, claim.output) is not isinstance(claim, Valid):
            raise HarnessError(
                f"the reference calls {readable(claim.output)} {verdict}, and the independent "
                "judge does not"
            )
        doomed = ", and no valid output begins so" * (violation.symptom == "escapes")
        judged = f"({judge_name(constraint)}) finds {readable(claim.output)} {verdict}"
        return f"An independent judge {judged}{doomed}."

    def cells(self) -> list[Cell]:
        """For what the tests aim at, and for any other clause under which there is a finding."""
        wanted = {key for key, tally in self.tallies.items() if tally.aimed_at}
        wanted |= {(f.violation.clause, layer) for f in self.findings for layer in f.vocabularies}
        return [
            replace(self.cell(clause, layer), vocabulary=None, layer=layer)
            for layer in map(layer_of, (True, False))
            for clause in CLAUSES
            if (clause, layer) in wanted
        ]

    def notes(self) -> list[str]:
        notes = list(self.unreplayed)
        for message, _ in self.refusals.most_common(1):
            count = f"a request in {self.refusals.total()} scenarios"
            notes.append(f"The engine refused {count}, such as with {shortened(message, 160)}")
        return notes

    @staticmethod
    def _with_tokenizer(sent: dict[str, object]) -> dict[str, object]:
        return sent | {"tokenizer": load(SOURCE).tokenizer_json}
