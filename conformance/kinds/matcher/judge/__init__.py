"""Turns a target's answers to a case into violations. It reaches the target only through `play`."""

from collections.abc import Iterator

from ....core.check_result import CheckResult
from ....core.constraint import features
from ....core.violation import Held, Observed, Ruling, Trial, Violation
from ....core.vocabulary import is_large
from ....core.vocabulary.tokens import Tokens
from ....targets.transcript import Decoded, Died, Raised, Transcript, Unsupported
from . import (
    admission,
    causes,
    declined,
    fresh,
    jump,
    outputs,
    reports,
    special,
    state,
    stop,
    trigger,
)
from .context import CaseContext, Play
from .follow import Follower
from .output_causes import essence


def judge(context: CaseContext, play: Play, minimal: bool = False) -> CheckResult:
    """`play` is called for the case's operations, and again for their controls on fresh matchers.

    If the case is `minimal` (already reduced), its violations keep only their essential traits.
    """
    answers = play(context.case.ops, context.case.constraint)
    result = _judge(context, play, answers, minimal)
    if not isinstance(answers, Died):
        each = answers if isinstance(answers, list) else [answers] * len(context.case.ops)
        each = each if context.case.decodes or isinstance(answers, list) else each[:1]
        if not any(v.symptom == "internal-error" for v in result.violations):
            result.declined = list(declined.violations(context, each, minimal))
    return result


def _judge(context: CaseContext, play: Play, answers: Transcript, minimal: bool) -> CheckResult:
    constraint = context.case.constraint
    if context.case.decodes and not isinstance(answers, Died | Unsupported):
        answers = answers if isinstance(answers, list) else [answers] * len(context.case.ops)
        judged = outputs.rulings(context, answers, play if minimal else None)
        result = CheckResult.of(
            [*judged, *admission.rulings(context, answers, play, minimal)],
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
    points = fresh.points(context, answered)
    at_points, later = _at_points(context, [] if context.case.relative else points, answered)
    rulings = [*_rulings(context, followed, answered), *at_points]
    # Accept and rollback may refuse by raising. An error from a mask refuses the constraint.
    errors = (
        a.message for (_, op), a in answered.items() if op.op == "mask" and isinstance(a, Raised)
    )
    refused = next(iter(followed.refusals), None) or next(errors, None)
    result = CheckResult.of(rulings, followed.unsupported, refused)
    result.cut_short, result.later = followed.cut_short, later
    result.reached = {step: bits for point in points for step, bits in point.reached().items()}
    for seen in followed.observations:
        control = fresh.control(context, seen)
        if not control or (seen.history, control) in answered:
            result.reached[seen.step] = -1
    if not refused:
        result.reached |= declined.taken(context, answers)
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
        yield from reports.rulings(context, seen, controls)


def _at_points(
    context: CaseContext, points: list[fresh.Point], controls: fresh.Fresh
) -> tuple[list[Ruling], list[Violation]]:
    """The rulings on fresh matchers, and apart from them the violations after a lost trigger.

    A matcher that has lost track of a trigger gets everything wrong from there on.
    """
    rulings: list[Ruling] = []
    later: list[Ruling] = []
    lost: list[Tokens] = []
    for point in points:
        is_lost = any(point.history[: len(history)] == history for history in lost)
        about_triggers = list(trigger.rulings(context, point))
        (later if is_lost else rulings).extend(about_triggers)
        if any(isinstance(ruling, Violation) for ruling in about_triggers):
            is_lost = True
            lost.append(point.history)
        others = *stop.rulings(context, point), *special.rulings(context, point, controls)
        (later if is_lost else rulings).extend(others)
    return rulings, [each for each in later if isinstance(each, Violation)]


def _no_answers(
    context: CaseContext, outcome: Raised | Unsupported | Died, minimal: bool
) -> CheckResult:
    if isinstance(outcome, Unsupported):
        return CheckResult(unsupported=outcome.reason)
    if isinstance(outcome, Raised):
        return CheckResult(refused=outcome.message)
    case = context.case
    costs = features.costs(case.constraint).intersection(["large", *context.profile.costly])
    if outcome.cause != "crash" and (is_large(case.vocabulary) or costs):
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
        evidence=(Observed(answer=last),),
    )
    return CheckResult([violation])
