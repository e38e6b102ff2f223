"""Putting one case to a target."""

from ..case import Case
from ..judge import Judgement, judge
from ..judge.setting import Setting
from ..reference import Reference
from ..targets import Target


def examine(
    target: Target, case: Case, reference: Reference | None = None, patient: bool = False
) -> Judgement:
    setting = Setting(case, target.profile, reference)
    return judge(setting, lambda ops: target.play(case, ops, patient))
