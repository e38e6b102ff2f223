"""From a scenario and a server's replies to violations. Nothing here touches a server itself."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from conformance.core.check_result import CheckResult
from conformance.core.dialect import NARROWEST
from conformance.core.violation import Held, Violation
from conformance.targets.http.api import ApiRequest, Body
from .. import traits
from ..case import SPECIAL, Scenario
from ..clauses import clause_of
from ..violation import ReplyViolation
from .normalise import NormalisedResponse
from .reply_checker import ServerReplyChecker, describe_reply
from .steering import IdMap, pushes_control_token


@dataclass(frozen=True)
class ServerViolation(ReplyViolation):
    """With the requests that showed it: the scenario's, and then those of any control."""

    sent: list[list[tuple[Body, int | None]]] = field(default_factory=list)
    about: str = ""  # the id that was on trial
    id_map: IdMap = field(default_factory=dict)
    others: tuple["ServerViolation", ...] = ()  # the same fault, with other ids


def control_of(
    scenario: Scenario, ask: ApiRequest, id_map: IdMap
) -> tuple[Scenario, list[ApiRequest]] | None:
    """What the last request is compared with: itself, sent whole or with no control token."""
    request = scenario.requests[-1]
    if request.stream:
        return scenario.last_alone(stream=False), [replace(ask, stream=False)]
    if not pushes_control_token(scenario, request):
        return None
    # Nothing else may differ, or the control token would get the blame for it.
    bias = {token: each for token, each in ask.bias.items() if token != id_map[SPECIAL]}
    return scenario.last_alone(adversarial_tokens=()), [replace(ask, bias=bias)]


def judge(
    scenario: Scenario,
    replies: list[NormalisedResponse],
    control: NormalisedResponse | None,
    id_map: IdMap,
    name: Callable[[int], str],
) -> CheckResult:
    def part(token: int) -> str:
        return name(id_map[token]) if token in id_map else "a stop id"

    rulings: list[Held | Violation] = []
    for number, reply in enumerate(replies):
        reading = ServerReplyChecker(scenario, number, reply, part)
        own = list(reading.rulings())
        if reading.request.stream and control:
            rulings += _against_whole(scenario, reply, control)
        else:
            rulings += _of_control_tokens(reading, own, control, part, name) or own
    refused = next((each.error for each in replies if each.refused), None)
    return CheckResult.of([*rulings], [], refused)


def _against_whole(
    scenario: Scenario, streamed: NormalisedResponse, whole: NormalisedResponse
) -> Iterator[Held | Violation]:
    if streamed.refused or whole.refused:
        return
    symptom, has = "depends-on-streaming", traits.of_everything(scenario)
    # Servers trim white space around a whole reply, where it means nothing.
    one, other = ((bytes(each.tokens).strip(), each.finish) for each in (streamed, whole))
    if one == other:
        yield from [Held(clause_of(symptom, has))] if whole.tokens else []
        return
    words = f"what it gets when it is sent whole: {describe_reply(whole)}", describe_reply(streamed)
    holds = 'len({(each["text"].strip(), each["cut"]) for each in (reply, control)}) == 1'
    yield ReplyViolation(clause_of(symptom, has), "control", symptom, has, *words, holds=holds)


def _of_control_tokens(
    reading: ServerReplyChecker,
    own: list[Held | Violation],
    control: NormalisedResponse | None,
    part: Callable[[int], str],
    name: Callable[[int], str],
) -> list[Held | Violation]:
    """What replaces a reply's own rulings, where a control token has a part in it."""
    scenario, request, reply = reading.scenario, reading.request, reading.reply
    faults = [each for each in own if isinstance(each, Violation)]
    if not (request.constraint and reading.position) or "tags" in reading.traits:
        return []
    start = reading.position.reference.start(NARROWEST)
    for place, token in reply.controls:
        if start.after(bytes(reply.tokens[:place])).incomplete:
            return [reading.control_as_text(name(token))]
    if not (control and pushes_control_token(scenario, request)):
        return []
    if not faults:
        return [*own, Held("special.never-text")] if reading.stopped else []
    unlured = ServerReplyChecker(scenario.last_alone(adversarial_tokens=()), 0, control, part)
    sound = all(isinstance(each, Held) for each in unlured.rulings()) and unlured.stopped
    return [reading.control_as_text(part(SPECIAL))] if sound and reading.stopped else []
