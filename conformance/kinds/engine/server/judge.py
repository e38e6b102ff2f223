"""From a scenario and a server's replies to violations. Nothing here touches a server itself."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from ....core.check_result import CheckResult
from ....core.dialect import NARROWEST
from ....core.violation import Held, Violation
from ....targets.http.api import ApiRequest, Body
from .. import traits
from ..case import SPECIAL, Scenario
from ..clauses import clause_of
from ..judge import with_comparable_steps
from ..violation import ReplyViolation
from .normalise import NormalisedResponse
from .reply_checker import ServerReplyChecker, describe_reply
from .steering import IdMap, pushes_control_token


@dataclass(frozen=True)
class ServerViolation(ReplyViolation):
    """A violation with the requests that showed it: the scenario's, then any control's."""

    sent: list[list[tuple[Body, int | None]]] = field(default_factory=list)
    about: str = ""  # the name of the server's id that was tested
    id_map: IdMap = field(default_factory=dict)
    others: tuple["ServerViolation", ...] = ()  # the same fault, with other ids


def control_of(
    scenario: Scenario, steered: ApiRequest, id_map: IdMap
) -> tuple[Scenario, list[ApiRequest]] | None:
    """What the last request is compared with: itself, unstreamed or with no control token."""
    request = scenario.requests[-1]
    if request.stream:
        return scenario.last_alone(stream=False), [replace(steered, stream=False)]
    if not pushes_control_token(scenario, request):
        return None
    # Nothing else may differ, or the control token would get the blame for it.
    bias = {token: each for token, each in steered.bias.items() if token != id_map[SPECIAL]}
    return scenario.last_alone(adversarial_tokens=()), [replace(steered, bias=bias)]


def judge(
    scenario: Scenario,
    replies: list[NormalisedResponse],
    control: NormalisedResponse | None,
    id_map: IdMap,
    name_theirs: Callable[[int], str],
) -> CheckResult:
    def name_ours(token: int) -> str:
        return name_theirs(id_map[token]) if token in id_map else "a stop id"

    rulings: list[Held | Violation] = []
    checkers = [ServerReplyChecker(scenario, *each, name_ours) for each in enumerate(replies)]
    for checker, reply in zip(checkers, replies, strict=True):
        own = list(checker.rulings())
        if checker.request.stream and control:
            rulings += _against_whole(scenario, reply, control)
        else:
            rulings += _of_control_tokens(checker, own, control, name_ours, name_theirs) or own
    refused = next((each.error for each in replies if each.refused), None)
    # Any other error may be the server's passing trouble, and not a refusal of the request.
    read = [c for c in checkers if not c.reply.refused or "HTTP 4" in (c.reply.error or "")[:6]]
    return with_comparable_steps(CheckResult.of([*rulings], [], refused), read)


def _against_whole(
    scenario: Scenario, streamed: NormalisedResponse, whole: NormalisedResponse
) -> Iterator[Held | Violation]:
    if streamed.refused or whole.refused:
        return
    symptom, has = "depends-on-streaming", traits.of_everything(scenario)
    # Servers trim white space around a whole reply, where it means nothing.
    one, other = ((bytes(each.tokens).strip(), each.finish) for each in (streamed, whole))
    if one == other:
        if whole.tokens:
            yield Held(clause_of(symptom, has))
        return
    expected = f"the streamed reply should equal the unstreamed one: {describe_reply(whole)}"
    clause, observed = clause_of(symptom, has), describe_reply(streamed)
    holds = 'len({(each["text"].strip(), each["cut"]) for each in (reply, control)}) == 1'
    yield ReplyViolation(clause, "control", symptom, has, expected, observed, holds=holds)


def _of_control_tokens(
    checker: ServerReplyChecker,
    own: list[Held | Violation],
    control: NormalisedResponse | None,
    name_ours: Callable[[int], str],
    name_theirs: Callable[[int], str],
) -> list[Held | Violation]:
    """The rulings that replace a reply's `own` if a control token is involved, or else none."""
    scenario, request, reply = checker.scenario, checker.request, checker.reply
    if not (request.constraint and checker.position) or "tags" in checker.traits:
        return []
    start = checker.position.reference.start(NARROWEST)
    for place, token in reply.controls:
        if start.after(bytes(reply.tokens[:place])).incomplete:
            return [checker.control_as_text(name_theirs(token))]
    if not (control and pushes_control_token(scenario, request)):
        return []
    if not any(isinstance(each, Violation) for each in own):
        return [*own, Held("special.never-text")] if checker.stopped else []
    plain = ServerReplyChecker(scenario.last_alone(adversarial_tokens=()), 0, control, name_ours)
    sound = all(isinstance(each, Held) for each in plain.rulings()) and plain.stopped
    return [checker.control_as_text(name_ours(SPECIAL))] if sound and checker.stopped else []
