"""From a scenario and the engine's replies to violations. Nothing here touches an engine itself."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ...core import vocabulary
from ...core.check_result import CheckResult
from ...core.constraint import Raw, features
from ...core.contract import KEEPS_WORKING
from ...core.violation import Held, Invalid, Observed, Ruling, Violation, WeaklyHeld
from ...oracle.validators import is_valid
from ...targets.transcript import Died, Reply
from ...worker.model import fate
from ..matcher.judge.output_causes import breaches
from . import traits
from .case import EOS, SOURCE, Request, Scenario
from .clauses import clause_of
from .reply_checker import ReplyChecker
from .violation import REPLY_OR_ERROR, ReplyViolation, describe_reply, is_clean_refusal


def judge(scenario: Scenario, replies: list[Reply], control: list[Reply] | None) -> CheckResult:
    against = _against_whole if scenario.requests[-1].stream else _against_control
    compared = list(against(scenario, replies[-1], control[-1])) if control else []
    # After an empty mask the model emits an arbitrary token, which may crash the whole engine.
    any_stuck = any(reply.stuck for reply in replies)
    # A reply that differs from its control is reported only for that. On a route the parser may
    # write the grammar, so the control is all that the reply can be checked against.
    readable = not scenario.requests[-1].route and all(isinstance(e, Held) for e in compared)
    read = (
        (number, reply)
        for number, reply in enumerate(replies if readable else [])
        if not scenario.requests[number].tool_call
    )
    checkers = [ReplyChecker(scenario, number, reply, any_stuck) for number, reply in read]
    rulings: list[Ruling] = [
        _with_whole_output(r, scenario, c.reply) for c in checkers for r in c.rulings()
    ]
    # Refusing a stop id that the output may need is one way to avoid a dead end.
    for request, reply in zip(scenario.requests, replies, strict=True):
        if is_clean_refusal(reply) and min(scenario.stops(request)) < EOS:
            rulings.append(Held("mask.no-dead-end"))
    # To refuse a request in either order is a fix too, if the engine serves the other.
    is_serving = any(each.finish in ("stop", "length") for each in replies)
    if scenario.in_turn and is_serving and not compared and is_clean_refusal(replies[-1]):
        rulings.append(WeaklyHeld("admit.order-independent"))
    refused = next((each.error or describe_reply(each) for each in replies if each.refused), None)
    result = with_comparable_steps(CheckResult.of([*compared, *rulings], [], refused), checkers)
    answers = [(each.tokens, each.finish, each.text, each.stop_reason) for each in replies]
    result.answers = repr(answers).encode()
    return result


def with_comparable_steps(result: CheckResult, checkers: Iterable[ReplyChecker]) -> CheckResult:
    """Adds how far each reply was judged, and the requests that were refused."""
    violated = {each.request for each in result.violations if isinstance(each, ReplyViolation)}
    for checker in checkers:
        number, request, reply = checker.number, checker.request, checker.reply
        if not reply.refused:
            ended_early = checker.off_script or number in violated
            result.reached[number] = (2 << checker.index) - 1 if ended_early else -1
            if reply.tokens and number not in violated:  # refusing what it got wrong is a fix
                result.reached["takes", number] = -1
        elif is_clean_refusal(reply) and not isinstance(request.constraint, Raw):
            declined = ReplyViolation(
                KEEPS_WORKING,
                "declined",
                "refused",
                checker.traits | traits.of_mask(request.constraint, b""),
                "the request should be served, as on the earlier build",
                f"it gets {describe_reply(reply)}",
                holds='bool(reply["tokens"])',
                request=number,
                evidence=(Observed(("takes", number)),),
            )
            result.declined.append(declined)
    return result


def _with_whole_output(
    ruling: Held | Violation, scenario: Scenario, reply: Reply
) -> Held | Violation:
    """If a token escaped the mask and the reply later stopped, claim the output is invalid."""
    if not isinstance(ruling, ReplyViolation) or ruling.symptom != "escapes":
        return ruling
    request = scenario.requests[ruling.request]
    constraint_start = traits.constraint_start(scenario, request, tuple(reply.tokens))
    stopped = reply.finish == "stop" and reply.tokens[-1] in scenario.stops(request)
    output = vocabulary.load(SOURCE).text(reply.tokens[constraint_start:-1])
    judged = stopped and request.constraint and is_valid(request.constraint, output) is False
    return replace(ruling, claim=Invalid(output)) if judged else ruling


def judge_death(scenario: Scenario, died: Died, costly: tuple[str, ...]) -> CheckResult:
    constraints = [each.constraint for each in scenario.requests if each.constraint]
    costs = {cost for each in constraints for cost in features.costs(each)}
    if died.cause != "crash" and costs.intersection(["large", *costly]):
        return CheckResult(timed_out=f"it {died.detail}")  # only small cases must be quick
    has = traits.of_everything(scenario)
    clause, texts = clause_of(died.cause, has), (REPLY_OR_ERROR, f"the engine {died.detail}")
    violation = ReplyViolation(clause, "alive", died.cause, has, *texts, stderr=died.stderr)
    return CheckResult([violation])


def _against_control(
    scenario: Scenario, reply: Reply, control: Reply
) -> Iterator[Held | Violation]:
    request = scenario.requests[-1]
    symptom = "depends-on-route" if request.route else "depends-on-order"
    has = traits.of_scenario(scenario) | (traits.of_request(request) if request.route else set())
    if any(each.grpc or each.tool_call for each in scenario.requests):
        has |= traits.of_request(request) | _change(request, reply)
    clause, pair = clause_of(symptom, has), (reply, control)
    if fate(reply.as_sent()) == fate(control.as_sent()):
        if reply.tokens and reply.finish != "crash":
            yield Held(clause)
        return
    crashed = any(each.finish == "crash" for each in pair)
    clean = not request.route and not crashed and any(map(is_clean_refusal, pair))
    invalid, holds = None, "fate(reply) == fate(control)"
    for each in pair:
        if invalid := _invalid_output(request, each):
            holds += f" or {fate(each.as_sent())} not in (fate(reply), fate(control))"
            break
    mild = {
        "clean-refusal": clean,
        "nothing-invalid": not (invalid or request.route),
        "no-stop": request.route and reply.finish != "stop",
    }
    how = "directly" if request.route else "first"
    yield ReplyViolation(
        clause,
        "control",
        symptom,
        has.union(filter(mild.get, mild)),
        f"the reply should be as when the request is served {how}: {describe_reply(control)}",
        describe_reply(reply),
        holds=holds,
        claim=invalid,
        drawn=(reply.tokens, None),
        excuse="the difference is a clean refusal" if clean else "",
        request=len(scenario.requests) - 1,
        evidence=(Observed(answer=repr([fate(each.as_sent()) for each in pair])),),
    )


def _change(request: Request, reply: Reply) -> frozenset[str]:
    """What a request comes to after one on another route. Each way harms a client differently."""
    if reply.refused:
        return frozenset({"then-fails"})
    if request.constraint and (invalid := _invalid_output(request, reply)):
        gists = (breach.gist for breach in breaches(request.constraint, invalid.output))
        return frozenset({"then-invalid"}).union(*gists)
    return frozenset({"then-differs"})


def _against_whole(scenario: Scenario, reply: Reply, whole: Reply) -> Iterator[Held | Violation]:
    has, fields = traits.of_everything(scenario), ["finish", "text"]
    clause = clause_of("depends-on-streaming", has)
    if (reply.finish, reply.text) == (whole.finish, whole.text):
        if reply.tokens:
            yield Held(clause)
    elif whole.finish in ("stop", "length"):  # an error has no text, and is judged by itself
        yield ReplyViolation(
            clause,
            "control",
            "depends-on-streaming",
            has,
            f"the stream should add up to {whole.text!r}, with finish reason `{whole.finish}`",
            f"it adds up to {reply.text!r}: {describe_reply(reply)}",
            holds=f"all(reply.get(name) == control.get(name) for name in {fields})",
            evidence=(Observed(answer=repr((reply.finish, reply.text))),),
        )


def _invalid_output(request: Request, reply: Reply) -> Invalid | None:
    if request.route or not request.constraint or reply.finish != "stop":
        return None
    output = vocabulary.load(SOURCE).text(reply.tokens[:-1])
    return Invalid(output) if is_valid(request.constraint, output) is False else None
