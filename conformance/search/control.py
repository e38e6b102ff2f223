"""The plain control: nothing that a target refuses or masks is evidence unless this works."""

from msgspec.structs import replace

from .. import vocabulary
from ..case import Case, Op
from ..constraint import as_request
from ..constraint.controls import CONTROLS
from ..judge.fresh import MASK
from ..reference.masks import unpack
from ..targets import Target
from ..transcript import Died, Unsupported, explain


def control_for(case: Case) -> Case:
    """A plain constraint of the same kind, with a mask and the first token of a valid output."""
    constraint, output = CONTROLS[as_request(case.constraint)[0]]
    token = vocabulary.load(case.vocabulary).spell(output[:1], case.stop_ids) or ()
    return replace(case, constraint=constraint, ops=(Op("new"), MASK, Op("accept", tokens=token)))


def control_failure(target: Target, case: Case, refused: bool) -> str | None:
    """Why the target's answers to this case show nothing, if that is so.

    A case that was `refused` has a control on its own vocabulary too, which may be the cause.
    """
    plain = Case(vocabulary.BYTES, (vocabulary.BYTES.eos,), "default", case.constraint, ())
    for control in map(control_for, [plain, case] if refused else [plain]):
        kind = as_request(control.constraint)[0]
        key = kind, control.vocabulary, control.stop_ids, control.told
        if key not in target.controls:
            target.controls[key] = _failure(target, control)
        if why := target.controls[key]:
            return f"it fails even on a plain {kind.replace('_', ' ')} constraint: {why}"
    return None


def _failure(target: Target, control: Case) -> str | None:
    answers = target.play(control, control.ops)
    if isinstance(answers, Died):
        answers = target.play(control, control.ops, patient=True)
    tokens = list(control.ops[-1].tokens)
    match answers:
        case Unsupported():  # and so is the case
            return None
        case [None, bytes(mask), int(taken)]:
            works = taken == len(tokens) and unpack(mask)[tokens].all()
            return None if works else "it does not allow the start of a valid output"
    return explain(answers)
