"""From a case and what a target answered to violations. Nothing here touches a target itself."""

from collections.abc import Iterator

from conformance.core.check_result import CheckResult
from conformance.core.constraint import features
from conformance.core.violation import Held, Ruling, Trial, Violation
from conformance.core.vocabulary import Model
from conformance.core.vocabulary.tokens import Tokens
from conformance.targets.transcript import Answer, Decoded, Died, Raised, Unsupported
from . import causes, fresh, jump, outputs, special, state, stop, trigger
from .follow import Follower
from .outputs.causes import essence
from .setting import Play, Setting


def judge(setting: Setting, play: Play, minimal: bool = False) -> CheckResult:
    """`play` is called for the case's operations, and again for the controls that they need.

    The cause of a `minimal` case is cut down to its essence.
    """
    constraint = setting.case.constraint
    answers = play(setting.case.ops, constraint)
    if setting.case.decodes and not isinstance(answers, Died | Unsupported):
        answers = answers if isinstance(answers, list) else [answers] * len(setting.case.ops)
        result = CheckResult.of(
            list(outputs.rulings(setting, answers, play if minimal else None)),
            [each.reason for each in answers if isinstance(each, Unsupported)],
            next((each.message for each in answers if isinstance(each, Raised)), None),
        )
        errors = (each.error for each in answers if isinstance(each, Decoded))
        result.over_limit = any(map(setting.profile.is_resource_limit, errors))
        return result
    if not isinstance(answers, list):
        return _no_answers(setting, answers, minimal)
    followed = Follower(setting, answers)
    asked = fresh.questions(setting, followed.observations)
    ops = tuple(op for question in asked for op in fresh.fresh_ops(*question))
    controls = play(ops, constraint) if asked else []
    if not isinstance(controls, list):
        return _no_answers(setting, controls, minimal)

    answered = fresh.collect(asked, controls)
    rulings = list(_rulings(setting, followed, answered))
    # Accept may refuse by raising, and rollback has to. A mask has no such excuse.
    errors = (
        a.message for (_, op), a in answered.items() if op.op == "mask" and isinstance(a, Raised)
    )
    refused = next(iter(followed.refusals), None) or next(errors, None)
    result = CheckResult.of(rulings, followed.unsupported, refused)
    result.cut_short = followed.cut_short
    return result


def _rulings(
    setting: Setting, followed: Follower, controls: dict[fresh.Question, Answer]
) -> Iterator[Ruling]:
    if followed.observations:
        yield Held("state.answers-in-time")
    if followed.refused_other_shape:
        yield Held("trigger.shapes-agree")
    for seen in followed.observations:
        yield from special.bad_id(setting, seen)
        yield from state.against_fresh(setting, seen, controls)
        yield from jump.rulings(setting, seen, controls)
    # A matcher that has lost track of a trigger gets everything wrong from there on.
    lost: list[Tokens] = []
    for spot in fresh.spots(setting, controls):
        if any(spot.history[: len(history)] == history for history in lost):
            continue
        about_triggers = list(trigger.rulings(setting, spot))
        yield from about_triggers
        if any(isinstance(ruling, Violation) for ruling in about_triggers):
            lost.append(spot.history)
        else:
            yield from stop.rulings(setting, spot)
            yield from special.rulings(setting, spot, controls)


def _no_answers(
    setting: Setting, outcome: Raised | Unsupported | Died, minimal: bool
) -> CheckResult:
    if isinstance(outcome, Unsupported):
        return CheckResult(unsupported=outcome.reason)
    if isinstance(outcome, Raised):
        return CheckResult(refused=outcome.message)
    case = setting.case
    costs = features.costs(case.constraint).intersection(["large", *setting.profile.costly])
    if outcome.cause != "crash" and (isinstance(case.vocabulary, Model) or costs):
        return CheckResult(timed_out=f"it {outcome.detail}")  # only small cases must be quick
    last = outcome.ops[-1] if outcome.ops else None
    traits, clause = causes.of_death(outcome.ops), "state.answers-in-time"
    if last and "invalid" in map(setting.vocabulary.kind, last.tokens):
        traits, clause = traits | {"bad-id"}, "special.bad-id-refused"
    if case.decodes:
        made_of = features.of_constraint(case.constraint)
        traits |= essence(made_of) if minimal else made_of
        clause = "admit.bad-input-refused" if outputs.is_hostile(case.constraint) else clause
    violation = Violation(
        clause,
        "alive",
        outcome.cause,
        traits,
        "an answer, or an ordinary error",
        f"{last.op if last else 'loading and compiling'} {outcome.detail}",
        {"trial": Trial(outcome.ops[-1:] if case.decodes else outcome.ops)},
        stderr=outcome.stderr,
    )
    return CheckResult([violation])
