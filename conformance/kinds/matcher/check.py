"""Playing one case on a target, and the plain control without which nothing counts as held."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from conformance.core import vocabulary
from conformance.core.check_result import CheckResult, refused
from conformance.core.constraint import Constraint, ConstraintKind, as_request
from conformance.core.constraint.controls import CONTROLS, OTHER_SYNTAX
from conformance.core.errors import TooLargeError
from conformance.core.operations import MatcherCase, Op
from conformance.core.text import shortened
from conformance.oracle.reference import Reference
from conformance.oracle.reference.masks import unpack
from conformance.targets import Target
from conformance.targets.transcript import Died, Transcript, Unsupported, explain
from .judge import judge
from .judge.context import CaseContext
from .judge.fresh import MASK


def check_case(
    target: Target,
    case: MatcherCase,
    reference: Reference | None = None,
    patient: bool = False,
    minimal: bool = False,
) -> CheckResult:
    def play(ops: tuple[Op, ...], constraint: Constraint) -> Transcript:
        return target.play(replace(case, constraint=constraint), ops, patient)

    try:
        return judge(CaseContext(case, target.profile, reference), play, minimal)
    except (TooLargeError, RecursionError) as error:
        return CheckResult(timed_out=f"the constraint is too large for the reference: {error}")


def controlled(target: Target, case: MatcherCase, result: CheckResult) -> CheckResult:
    """Its violations stand either way."""
    if why := control_failure(target, case, refused=bool(result.refused)):
        result.held, result.no_control = set(), why
        if control_failure(target, case, refused=False):  # so it fails on any vocabulary
            result.inconclusive = refused(why)
    return result


def control_failure(target: Target, case: MatcherCase, refused: bool) -> str | None:
    """Why the target's answers to this case show nothing, if that is so.

    A case that was `refused` has a control on its own vocabulary too, which may be the cause.
    """
    plain = MatcherCase(vocabulary.BYTES, (vocabulary.BYTES.eos,), "default", case.constraint, ())
    kind = as_request(case.constraint)[0]
    for context in [plain, case] if refused else [plain]:
        key = kind, context.vocabulary, context.stop_ids, context.stop_id_source
        if key not in target.controls:
            target.controls[key] = first_failure(kind, partial(_failure, target, context))
        if why := target.controls[key]:
            return why
    return None


def first_failure(
    kind: ConstraintKind, failure: Callable[[ConstraintKind], str | Unsupported | None]
) -> str | None:
    """A backend may refuse one way to write a kind of constraint, if it takes the other."""
    if not isinstance(why := failure(kind), str):
        return None
    if kind in OTHER_SYNTAX and failure(OTHER_SYNTAX[kind]) is None:
        return None
    return f"it fails even on a plain {kind.replace('_', ' ')} constraint: {shortened(why, 300)}"


def control_of(case: MatcherCase, kind: ConstraintKind) -> MatcherCase:
    """A plain constraint, with a mask and the first token of a valid output."""
    constraint, output = CONTROLS[kind]
    token = vocabulary.load(case.vocabulary).spell(output[:1], case.stop_ids) or ()
    return replace(case, constraint=constraint, ops=(Op("new"), MASK, Op("accept", tokens=token)))


def _failure(target: Target, case: MatcherCase, kind: ConstraintKind) -> str | Unsupported | None:
    control = control_of(case, kind)
    answers = target.play(control, control.ops)
    if isinstance(answers, Died):
        answers = target.play(control, control.ops, patient=True)
    tokens = list(control.ops[-1].tokens)
    match answers:
        case Unsupported():
            return answers
        case [None, bytes(mask), int(taken)]:
            works = taken == len(tokens) and unpack(mask)[tokens].all()
            return None if works else "it does not allow the start of a valid output"
    return explain(answers)
