"""Putting one case to a target."""

from msgspec.structs import replace

from conformance.core.constraint import Constraint
from conformance.core.errors import TooLargeError
from conformance.core.operations import Case, Op
from conformance.oracle.reference import Reference
from conformance.targets import Target
from conformance.targets.transcript import Transcript
from .judge import Judgement, judge
from .judge.setting import Setting


def examine(
    target: Target,
    case: Case,
    reference: Reference | None = None,
    patient: bool = False,
    minimal: bool = False,
) -> Judgement:
    def play(ops: tuple[Op, ...], constraint: Constraint) -> Transcript:
        return target.play(replace(case, constraint=constraint), ops, patient)

    try:
        return judge(Setting(case, target.profile, reference), play, minimal)
    except (TooLargeError, RecursionError) as error:
        return Judgement(timed_out=f"the constraint is too large for the reference: {error}")
