"""Checks one case on a target. No clause holds unless the target also passes a plain control."""

from collections.abc import Callable
from functools import partial
from hashlib import blake2b

import msgspec
from msgspec.structs import replace

from ...core import vocabulary
from ...core.check_result import CheckResult, refused
from ...core.constraint import Constraint, ConstraintKind, as_request, named_tokens
from ...core.constraint.controls import CONTROLS, OTHER_SYNTAX
from ...core.errors import TooLargeError, UsageError
from ...core.operations import MatcherCase, Op
from ...core.text import shortened
from ...oracle.reference import Reference
from ...oracle.reference.masks import unpack
from ...targets import Target
from ...targets.transcript import Died, Raised, Transcript, Unsupported, explain, wordless
from .judge import judge
from .judge.context import CaseContext
from .judge.fresh import MASK
from .judge.loading import LOADS, in_plain_shape, not_loaded, shapes
from .judge.outputs import INTERNAL_ERROR

Call = tuple[MatcherCase, tuple[Op, ...]]  # the arguments of `Target.play`


def check_case(
    target: Target,
    case: MatcherCase,
    reference: Reference | None = None,
    patient: bool = False,
    minimal: bool = False,
    focus: int = 0,
) -> CheckResult:
    calls: list[Call] = []
    transcripts: list[Transcript] = []

    def play(ops: tuple[Op, ...], constraint: Constraint) -> Transcript:
        calls.append((replace(case, constraint=constraint), ops))
        transcripts.append(target.play(*calls[-1], patient))
        return transcripts[-1]

    try:
        result = judge(CaseContext(case, target.profile, reference, focus), play, minimal)
    except (TooLargeError, RecursionError) as error:
        return CheckResult(timed_out=f"the constraint is too large for the reference: {error}")
    result.calls, result.answers = calls, digest(transcripts)
    return result


def digest(transcripts: list[Transcript]) -> bytes:
    """Of what was answered. Of an error's text, only whether it shows a bug counts."""
    errors = (each for t in transcripts for each in (t if isinstance(t, list) else [t]))
    bugs = [
        bool(INTERNAL_ERROR.search(each.message)) for each in errors if isinstance(each, Raised)
    ]
    return blake2b(msgspec.json.encode([wordless(transcripts), bugs]), digest_size=16).digest()


def controlled(target: Target, case: MatcherCase, result: CheckResult) -> CheckResult:
    """The result, with no clause held if the target fails the control. Violations are kept."""
    if result.limit_hit:  # nothing held, and the control might be as slow
        return result
    if why := control_failure(target, case, refused=bool(result.refused)):
        result.held, result.no_control = set(), why
        if control_failure(target, case, refused=False):  # so it fails on any vocabulary
            result.inconclusive = refused(why)
        elif shapes(case) and not control_failure(target, in_plain_shape(case), refused=True):
            result.violations.append(not_loaded(case, why))
    elif shapes(case) and result.is_answered:
        result.held.add(LOADS)
    return result


def control_failure(target: Target, case: MatcherCase, refused: bool) -> str | None:
    """How the target fails a plain constraint of this case's kind, or None if it does not.

    If the case was `refused`, its own vocabulary may be the cause, so that is tried too.
    """
    plain = MatcherCase(vocabulary.BYTES, (vocabulary.BYTES.eos,), "default", case.constraint, ())
    kind = as_request(case.constraint)[0]
    for control in [plain, case] if refused else [plain]:
        key = kind, control.vocabulary, control.stop_ids, control.stop_id_source
        if key not in target.controls:
            target.controls[key] = first_failure(kind, partial(_failure, target, control))
        if why := target.controls[key]:
            return why
    return None


def first_failure(
    kind: ConstraintKind, failure: Callable[[ConstraintKind], str | Unsupported | None]
) -> str | None:
    """Why the control of this kind fails. It may fail in one syntax, if the other works."""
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


def check_ids(case: MatcherCase) -> None:
    size = vocabulary.load(case.vocabulary).size
    if not all(0 <= token < size for token in case.stop_ids):
        raise UsageError(f"the case has a stop id outside its vocabulary of {size}")
    decoded = [token for op in case.ops if case.decodes for token in op.tokens]
    if not all(0 <= token < size for token in (*decoded, *named_tokens(case.constraint))):
        raise UsageError(f"the case names a token outside its vocabulary of {size}")
