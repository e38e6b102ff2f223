"""Putting one case to a target."""

from msgspec.structs import replace

from conformance.core.check_result import CheckResult
from conformance.core.constraint import Constraint
from conformance.core.errors import TooLargeError
from conformance.core.operations import MatcherCase, Op
from conformance.oracle.reference import Reference
from conformance.targets import Target
from conformance.targets.transcript import Transcript
from .judge import judge
from .judge.setting import Setting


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
        return judge(Setting(case, target.profile, reference), play, minimal)
    except (TooLargeError, RecursionError) as error:
        return CheckResult(timed_out=f"the constraint is too large for the reference: {error}")
