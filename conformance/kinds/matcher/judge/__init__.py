"""Turns a target's answers to a case into violations. It reaches the target only through `play`."""

from collections.abc import Iterator

from ....core.check_result import CheckResult
from ....core.constraint import features
from ....core.violation import Held, Ruling, Trial, Violation
from ....core.vocabulary import Model
from ....core.vocabulary.tokens import Tokens
from ....targets.transcript import Decoded, Died, Raised, Unsupported
from . import causes, fresh, jump, outputs, special, state, stop, trigger
from .context import CaseContext, Play
from .follow import Follower
from .output_causes import essence


def judge(context: CaseContext, play: Play, minimal: bool = False) -> CheckResult:
    """`play` is called for the case's operations, and again for their controls on fresh matchers.

    If the case is `minimal` (already reduced), its violations keep only their essential traits.
    """
    constraint = context.case.constraint
    answers = play(context.case.ops, constraint)
    if context.case.decodes and not isinstance(answers, Died | Unsupported):
        answers = answers if isinstance(answers, list) else [answers] * len(context.case.ops)
        result = CheckResult.of(
            list(outputs.rulings(context, answers, play if minimal else None)),
            [each.reason for each in answers if isinstance(each, Unsupported)],
            next((each.message for each in answers if isinstance(each, Raised)), None),
        )
        errors = (each.error for each in answers if isinstance(each, Decoded))
        result.over_limit = any(map(context.profile.is_resource_limit, errors))
        return result
    if not isinstance(answers, list):
        return _no_answers(context, answers, minimal)
    followed = Follower(context, answers)
    asked = fresh.questions(context, followed.observations)
    ops = tuple(op for question in asked for op in fresh.fresh_ops(*question))
    controls = play(ops, constraint) if asked else []
    if not isinstance(controls, list):
        return _no_answers(context, controls, minimal)

    answered = fresh.collect(asked, controls)
    rulings = list(_rulings(context, followed, answered))
    # Accept and rollback may refuse by raising. An error from a mask refuses the constraint.
    errors = (
        a.message for (_, op), a in answered.items() if op.op == "mask" and isinstance(a, Raised)
    )
    refused = next(iter(followed.refusals), None) or next(errors, None)
    result = CheckResult.of(rulings, followed.unsupported, refused)
    result.cut_short = followed.cut_short
    return result


def _rulings(context: CaseContext, followed: Follower, controls: fresh.Fresh) -> Iterator[Ruling]:
    if followed.observations:
        yield Held("state.answers-in-time")
    if followed.refused_other_shape:
        yield Held("trigger.shapes-agree")
    for seen in followed.observations:
        yield from special.bad_id(context, seen)
        yield from state.against_fresh(context, seen, controls)
        yield from jump.rulings(context, seen, controls)
    # A matcher that has lost track of a trigger gets everything wrong from there on.
    lost: list[Tokens] = []
    for point in fresh.points(context, controls):
        if any(point.history[: len(history)] == history for history in lost):
            continue
        about_triggers = list(trigger.rulings(context, point))
        yield from about_triggers
        if any(isinstance(ruling, Violation) for ruling in about_triggers):
            lost.append(point.history)
        else:
            yield from stop.rulings(context, point)
            yield from special.rulings(context, point, controls)


def _no_answers(
    context: CaseContext, outcome: Raised | Unsupported | Died, minimal: bool
) -> CheckResult:
    if isinstance(outcome, Unsupported):
        return CheckResult(unsupported=outcome.reason)
    if isinstance(outcome, Raised):
        return CheckResult(refused=outcome.message)
    case = context.case
    costs = features.costs(case.constraint).intersection(["large", *context.profile.costly])
    if outcome.cause != "crash" and (isinstance(case.vocabulary, Model) or costs):
        return CheckResult(timed_out=f"it {outcome.detail}")  # only small cases must be quick
    last = outcome.ops[-1] if outcome.ops else None
    traits, clause = causes.of_death(outcome.ops), "state.answers-in-time"
    if last and "invalid" in map(context.vocabulary.kind, last.tokens):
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
        "the call should return, or raise an ordinary error",
        f"during {last.op if last else 'loading and compiling'}, the process {outcome.detail}",
        {"trial": Trial(outcome.ops[-1:] if case.decodes else outcome.ops)},
        stderr=outcome.stderr,
    )
    return CheckResult([violation])
