"""Putting one case to a target."""

from msgspec.structs import replace

from ..case import Case, Op
from ..constraint import Constraint
from ..errors import TooLargeError
from ..judge import Judgement, judge
from ..judge.setting import Setting
from ..reference import Reference
from ..targets import Target
from ..transcript import Transcript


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
