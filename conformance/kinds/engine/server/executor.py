"""All that a run learns about one server."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, fields
from dataclasses import replace as changed

from msgspec.structs import replace

from conformance.campaign.counts import Obstacle, timed_out
from conformance.campaign.findings import Finding
from conformance.campaign.ledger import Label
from conformance.core.contract import family
from conformance.core.dialect import STANDARD
from conformance.core.errors import TooLargeError, UsageError
from conformance.core.results import Cell, Gap, TargetInfo
from conformance.core.violation import Violation
from conformance.oracle.validators import is_valid
from conformance.targets.http.api import Ask
from conformance.targets.http.capabilities import MOST_STOP_IDS
from conformance.targets.http.client import RefusedError, SpentError
from conformance.targets.transcript import Died
from ...matcher.judge import Judgement
from .. import traits
from ..case import EOS, ORDINARY, Scenario
from ..empty_replies import told_from_leaks
from ..judge import judge_death
from ..scenario_executor import ScenarioInquiry
from ..violation import Fault
from .answer import MAIN_CLAUSE, UNTRIED_IDS
from .judge import Witnessed, control_of, judge
from .plain import SURE_TO_REACH
from .risk import AT_RISK, may_crash
from .script_checks import is_fixed
from .steering import UNSTEERED, Cast, casts, is_castable
from .target import Server

# Requests to a server that is not our own, from the first to the last.
MOST_REQUESTS = {"quick": 1000, "standard": 2000, "deep": 20_000}

_NOT_FROM_OUTSIDE = "it cannot be set in a request"
LACKS = {
    "reasoning": f"a reasoning parser is part of a server's set-up, and {_NOT_FROM_OUTSIDE}",
    "drafts": f"speculation is part of a server's set-up, and {_NOT_FROM_OUTSIDE}",
    "untold": "a server tells its library itself",
    "beams": "the API has no beams",
    "min-tokens": "the API has no `min_tokens`",
    "route": "a server's render routes are not driven",
    "unvalidated": "a server validates",
}

RISKY = "some of its probes can take a server down, so they wait for --allow-crash"
NO_NEAR_MISS = "nothing invalid came out, but this API cannot steer a model to a near miss"


@dataclass
class Untried(Judgement):
    """The case was not sent, or shows nothing. Unlike what is unsupported, that could change."""


class ServerInquiry(ScenarioInquiry):
    def __init__(self, server: Server, families: tuple[str, ...]) -> None:
        super().__init__(server.spec, families)
        self.server, self.survey = server, server.survey
        self._withheld: set[str] = set()  # clauses of which some cases were not sent
        self._failure: UsageError | None = None
        self._fatal: tuple[Scenario, Judgement] | None = None  # the case that it has not survived

    @property
    def shrinking_budget(self) -> int:
        return 80 if self.server.own else 15

    def fit(self, scenario: Scenario) -> Scenario:
        return replace(scenario, overlapped=False, tight=False, drafts=0)

    def investigate(
        self, cases: Iterable[Scenario], clauses: tuple[str, ...], label: Label = None
    ) -> list[Finding[Scenario]]:
        if family(clauses[0]) == "draft":  # whose cases, once fitted, are like any others
            self.tally(Judgement(unsupported=LACKS["drafts"]), clauses, label)
            return []
        sure = [SURE_TO_REACH[clause] for clause in clauses if clause in SURE_TO_REACH]
        return super().investigate([*sure, *cases], clauses, label)

    def tally(self, judgement: Judgement, clauses: tuple[str, ...], label: Label) -> None:
        if not isinstance(judgement, Untried):
            return super().tally(judgement, clauses, label)
        for clause in clauses:
            self.tallies[clause, label].obstacles.append(Obstacle("not-run", judgement.unsupported))
            self._withheld.update({clause} & {*AT_RISK} if judgement.unsupported == RISKY else ())
            if judgement.timed_out:
                self.tallies[clause, label].inconclusive = timed_out(judgement.timed_out)
        return None

    def examine(self, case: Scenario, patient: bool = False) -> Judgement:
        if self._fatal:
            return self._fatal[1] if case == self._fatal[0] else Untried(timed_out=self.stalled)
        if self._failure:
            raise self._failure
        if obstacle := self._obstacle(case):
            return obstacle
        try:
            return self._with_each_cast(case)
        except SpentError as error:
            self.stalled = str(error)
            return Untried(timed_out=self.stalled)
        except (TooLargeError, RecursionError) as error:
            return Judgement(timed_out=f"the constraint is too large for the reference: {error}")
        except UsageError as error:
            self._failure = error  # so that a server in trouble is left alone
            raise

    def _obstacle(self, case: Scenario) -> Judgement | None:
        if lacking := sorted(traits.of_everything(case).intersection(LACKS)):
            return Judgement(unsupported=LACKS[lacking[0]])
        if not all(
            self.server.api.constrained(r.constraint) for r in case.requests if r.constraint
        ):
            return Judgement(unsupported="its API has no way to send such a constraint")
        if not is_castable(case):
            return Judgement(unsupported="a stop id's kind cannot be chosen from outside")
        if self.survey.unusable:
            return Untried(unsupported=self.survey.unusable)
        if may_crash(case, self.survey) and not self.server.allow_crash:
            return Untried(unsupported=RISKY)
        return None

    def _with_each_cast(self, case: Scenario) -> Judgement:
        """One violation for each cause, which names every id that showed it."""
        unsteered = self.survey.unsteered
        found = (
            (self._from_greedy_output(case) or unsteered) if unsteered else casts(case, self.survey)
        )
        if isinstance(found, str):
            return Untried(unsupported=found)
        whole, causes = Judgement(), dict[str, list[Witnessed]]()
        for cast in found:
            judgement = self._twice_if_it_fails(case, cast)
            if judgement.death or judgement.timed_out:
                return judgement
            whole.held |= judgement.held
            whole.refused = whole.refused or judgement.refused
            for each in judgement.violations:
                assert isinstance(each, Witnessed)
                causes.setdefault(each.cause, []).append(each)
        for first, *others in causes.values():
            ids = [each.about for each in others if each.about]
            more = f". The same goes for {', '.join(dict.fromkeys(ids))}" if ids else ""
            of_other_ids = tuple(each for each in others if each.cast != first.cast)
            whole.violations.append(
                changed(first, observed=first.observed + more, others=of_other_ids)
            )
        return whole

    def _from_greedy_output(self, case: Scenario) -> list[Cast]:
        """With no bias, a token that the model says anyway is sent back as a stop id."""
        (request, *others), tokens = case.requests, list[int]()
        if not others and request.stop_ids == (ORDINARY,) and request.constraint:
            with suppress(RefusedError):
                said = self.server.api.ask(
                    Ask(UNSTEERED, constraint=request.constraint, wants_ids=True)
                )
                if said.finish == "length" or is_valid(request.constraint, said.text.encode()):
                    tokens = [each for each in said.tokens if each not in said.tokens[-2:]]
        # The last to come for the first time is the likeliest to be inside a string.
        return [{ORDINARY: token} for token in list(dict.fromkeys(tokens))[-1:]]

    def _twice_if_it_fails(self, case: Scenario, cast: Cast) -> Judgement:
        judgement = self._once(case, cast)
        if not judgement.violations or judgement.death:
            return judgement
        again = self._once(case, cast)
        if again.violations != judgement.violations:
            doubt = f"{judgement.violations[0].observed}, but not when it was asked again"
            return again if again.death else Untried(timed_out=doubt)
        return told_from_leaks(case, judgement, lambda control: self._once(control, cast))

    def _once(self, case: Scenario, cast: Cast) -> Judgement:
        server, played, sent = self.server, [], []
        asks = server.asks(case, cast)
        for scenario, its_asks in filter(None, [(case, asks), control_of(case, asks[-1], cast)]):
            sent.append(server.sent(scenario, its_asks))
            if isinstance(replies := server.serve(scenario, its_asks, cast), Died):
                judgement = self._of_death(case, replies)
                break
            played.append(replies)
        else:
            control = played[1][0] if played[1:] else None
            judgement = judge(case, played[0], control, cast, self.survey.named)
        about = [self.survey.named(token) for part, token in cast.items() if part != EOS]
        for place, fault in enumerate(judgement.violations):
            assert isinstance(fault, Fault)
            kept = {field.name: getattr(fault, field.name) for field in fields(fault)}
            if not judgement.death:
                request, reply = case.requests[fault.request], played[0][fault.request]
                kept["holds"] = is_fixed(fault, request, reply, cast, self.survey)
            witnessed = Witnessed(**kept, sent=sent, about="".join(about[:1]), cast=cast)
            judgement.violations[place] = witnessed
        return judgement

    def _of_death(self, case: Scenario, died: Died) -> Judgement:
        judgement = judge_death(case, died, ())
        if (death := judgement.death) and "format-shape" in death.traits:
            has = death.traits - {"format-shape"}  # which is only how a lazy grammar is stored
            judgement = Judgement([changed(death, clause="state.answers-in-time", traits=has)])
        if not self.server.own:
            if not may_crash(case, self.survey):  # so anything else may have stopped it
                raise UsageError(f"{self.server.link.url} {died.detail} in the middle of the run")
            self._fatal, self.stalled = (case, judgement), "a probe took the server down"
        return judgement

    def confirm(self, case: Scenario, violation: Violation) -> str:
        if violation.check == "alive" and not self.server.own:
            return "It broke off this request, and refused the next connection."
        return super().confirm(case, violation)

    def cell(self, clause: str, label: Label) -> Cell:
        """What was only partly tried does not pass."""
        cell = super().cell(clause, label)
        if cell.outcome in ("fail", "error", "unsupported") or cell.gap == "machine":
            return cell
        if not (shortfall := self._shortfall(cell)):
            return cell
        return replace(cell, outcome="not-run", reason=shortfall[0], gap=shortfall[1])

    def _shortfall(self, cell: Cell) -> tuple[str | None, Gap | None] | None:
        survey, passed = self.survey, cell.outcome == "pass"
        if survey.unusable:
            return survey.unusable, "refused"
        if survey.unsteered:
            return survey.unsteered, "unreached"
        if not survey.enforces:
            return "it does not enforce even a plain schema", "unreached"
        if cell.clause == MAIN_CLAUSE:
            if survey.doubts:
                return survey.doubts[0], "unreached"
            if not passed and not any(f.violation.level == "MUST" for f in self.findings):
                return cell.reason, cell.gap or "unreached"
        if cell.clause in self._withheld and cell.gap != "refused":
            return RISKY, None
        unreached = passed or cell.gap == "unreached"
        if unreached and family(cell.clause) == "admit" and not self.server.api.exact:
            return NO_NEAR_MISS, None
        return None

    def describe(self) -> TargetInfo:
        survey, notes = self.survey, self.notes("all")
        if survey.tried:
            stops = ", ".join(map(survey.named, survey.stop_ids[:MOST_STOP_IDS])) or "none"
            notes.insert(0, f"Of {survey.tried} ids that were tried, these stop it: {stops}")
            if not survey.candidates.models and not self.server.own:
                basis = f"the stop ids found among {survey.tried} are {stops}"
                notes.insert(1, f"{UNTRIED_IDS}: {basis}; to try more, {survey.how_to_try_more}")
        info = TargetInfo(self.spec.id, self.server.api.version, STANDARD, [], notes)
        if self.server.own:
            info.real, info.scripted = "the whole server, over HTTP", "the model, by `logit_bias`"
        return info
