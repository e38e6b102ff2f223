"""All that a run learns about one engine's own loop."""

from msgspec.structs import replace

from conformance.core.constraint import Kind, as_request, features
from conformance.core.errors import HarnessError, TooLargeError, UsageError
from conformance.core.violation import Violation
from conformance.core.vocabulary import load
from conformance.targets import Target
from conformance.targets.transcript import Died, Unsupported, explain
from conformance.targets.worker import MISFIT
from ..matcher.control import first_failure
from ..matcher.judge import Judgement
from . import traits
from .case import EOS, SOURCE, Request, Scenario, plain_scenario
from .empty_replies import told_from_leaks
from .judge import judge, judge_death
from .scenario_executor import ScenarioInquiry
from .violation import told

CALLS = 80  # to shrink one finding


class EngineInquiry(ScenarioInquiry):
    shrinking_budget = CALLS

    def __init__(self, target: Target, families: tuple[str, ...]) -> None:
        super().__init__(target.spec, families)
        assert target.profile.engine
        self.target = target
        self.lacks = {"stream": "only a server streams", **target.profile.engine.lacks}
        self._controls: dict[Kind, str | None] = {}  # why each failed, if it did
        self._check_fit()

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
        return replace(scenario, overlapped=scenario.overlapped and "overlapped" not in self.lacks)

    def examine(self, case: Scenario, patient: bool = False) -> Judgement:
        judgement = self._examine(case, patient)
        judgement = told_from_leaks(
            case, judgement, lambda control: self._examine(control, patient)
        )
        kinds = (as_request(each.constraint)[0] for each in case.requests if each.constraint)
        for kind in kinds if judgement.refused or judgement.death else ():
            if kind not in self._controls:
                self._controls[kind] = first_failure(kind, self._control_failure)
            if why := self._controls[kind]:
                judgement.held, judgement.no_control = set(), why
                judgement.on_any_vocabulary = True
        return judgement

    def _control_failure(self, kind: Kind) -> str | Unsupported | None:
        match self.target.serve(self._with_tokenizer(plain_scenario(kind).as_sent()), True):
            case Unsupported() as lacking:
                return lacking
            case Died() as died:
                return explain(died)
            case replies:
                return None if replies[0].tokens else told(replies[0])

    def _examine(self, case: Scenario, patient: bool) -> Judgement:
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

    def confirm(self, case: Scenario, violation: Violation) -> str:
        if violation.check != "alive" and not any(
            each.explains(violation) for each in self.examine(case, True).violations
        ):
            raise HarnessError(
                f"a violation of {violation.clause} did not show again, so the engine is not "
                f"deterministic: {violation.observed}"
            )
        return super().confirm(case, violation)

    @staticmethod
    def _with_tokenizer(sent: dict[str, object]) -> dict[str, object]:
        return sent | {"tokenizer": load(SOURCE).tokenizer_json}
