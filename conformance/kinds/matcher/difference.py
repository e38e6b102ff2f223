"""Where two builds' masks differ along a case's outputs, and an output through each such bit.

The sweep follows only a few suspect bits, which known faults can use up. These leads are all new.
"""

from collections.abc import Hashable, Iterable
from random import Random

from msgspec.structs import replace

from ...core.constraint import describe
from ...core.operations import MatcherCase, Op
from ...core.results import BehaviourChange
from ...core.violation import Valid, Violation
from ...core.vocabulary.tokens import Tokens, readable
from ...oracle.reference import Reference
from ...targets import Target
from ...targets.transcript import Decoded
from .judge.context import CaseContext
from .steer import steer
from .sweep import MaskSweep, Suspects, kind_of_byte, shortest_first, varied

MOST_STATES = 60  # of one case, among those whose masks differ


class _WholeSweep(MaskSweep):
    def _swept_steps(self, op: Op, reached: range) -> Iterable[int]:
        return reached


class MaskDifference:
    def __init__(self, new: Target, old: Target, case: MatcherCase, reference: Reference) -> None:
        self._new, self._old = (_WholeSweep(each, case, reference) for each in (new, old))

    def case(self) -> MatcherCase | None:
        """The outputs through the bits that only one build sets, for the judge to rule on."""
        new, old = self._new, self._old
        shared = (each for each in new.points if each in old.points)
        differing = [h for h in shared if new.bits[h] != old.bits[h] and self._is_legal(h)]
        states = Random(0).sample(differing, min(len(differing), MOST_STATES))
        outputs = [*self._outputs(new, old, states), *self._outputs(old, new, states)]
        return new.with_outputs(outputs) if outputs else None

    def changes(self, lead: MatcherCase) -> Iterable[BehaviourChange]:
        """The outputs that only one build allows, where the contract lets it choose."""
        new, context = self._new, self._new.context
        answers = [each.target.play(lead, lead.ops) for each in (new, self._old)]
        if not (isinstance(answers[0], list) and isinstance(answers[1], list)):
            return
        for op, *pair in zip(lead.ops, answers[0], answers[1], strict=True):
            now, before = (isinstance(e, Decoded) and e.allowed == len(op.tokens) for e in pair)
            if now == before or (valid := context.is_valid(op.tokens[:-1])) is False:
                continue
            dialects = [("", context.profile.dialect), *context.profile.dialect.widenings()]
            spelling = (name for name, d in dialects if context.spelled_in(d, op.tokens).accepts)
            # An output that its dialect promises is a violation on the build that masks it.
            if (field := next(spelling, None)) != "" or not valid:
                output = readable(context.vocabulary.text(op.tokens[:-1]))
                about = describe(lead.constraint), output, valid, field or None
                yield BehaviourChange(new.target.spec.id, "new" if now else "old", *about)

    def _is_legal(self, history: Tokens) -> bool:
        return not self._new.context.at(history).illegal

    def _outputs(self, allows: MaskSweep, masks: MaskSweep, states: list[Tokens]) -> list[Tokens]:
        context, stop = allows.context, allows.context.stop_ids[0]
        illegal: Suspects = {}
        due: Suspects = {}
        open_: Suspects = {}  # which the reference cannot decide
        for history in sorted(states, key=len):
            position, only = context.at(history), allows.mask(history) & ~masks.mask(history)
            for key, token in allows.wrongly_allowed(position, only):
                illegal.setdefault(key, (*history, token))
            for key, token in masks.wrongly_masked(position, ~only):
                due.setdefault(key, (*history, token))
            undecided = only & position.may_mask & ~position.must_mask & context.vocabulary.ordinary
            for token in shortest_first(context.vocabulary, undecided):
                kind: Hashable = kind_of_byte(context.vocabulary.texts[token][0]), position.may
                open_.setdefault(kind, (*history, token))
            if only[stop]:
                due.setdefault(("stop", position.may), (*history, stop))
        most = allows.most_suspects
        starts = [*varied(illegal)[:most], *varied(open_)[:most]]
        walked = steer(allows.target, context, starts, wander=0, rng=Random(0)) if starts else []
        return [*walked, *map(allows.completed, varied(due)[:most])]


def is_clean_at(target: Target, context: CaseContext, violation: Violation) -> bool:
    """Whether this build is right where another build's output has the violation."""
    op, index = violation.ops[-1], violation.evidence[0].bits.bit_length() - 1
    if not (answer := _decoded(target, context, op)):
        return False
    if violation.check == "declined":
        return answer.allowed == len(op.tokens) and bool(context.is_valid(op.tokens[:-1]))
    if isinstance(violation.claim, Valid):
        return answer.allowed > index
    if not violation.claim and min(answer.allowed, answer.taken) >= index:
        return True
    # Masking an output anywhere but at its first illegal byte may be a matter of spelling, in an
    # output that both builds get wrong.
    if not _masks_the_first_illegal_token(context, op, answer):
        return False
    before, (token, *_) = op.tokens[: answer.allowed], op.tokens[answer.allowed :]
    is_text = context.vocabulary.is_text(token) and token not in context.stop_ids
    spelled = context.spell(context.vocabulary.texts[token]) if is_text else None
    if not spelled or spelled == (token,) or context.all_legal(before, spelled):
        return True
    op = replace(op, tokens=(*before, *spelled, context.stop_ids[0]))
    answer = _decoded(target, context, op)
    return bool(answer and _masks_the_first_illegal_token(context, op, answer))


def _decoded(target: Target, context: CaseContext, op: Op) -> Decoded | None:
    match target.play(context.case, (op,)):
        case [Decoded() as answer]:
            return answer
    return None


def _masks_the_first_illegal_token(context: CaseContext, op: Op, answer: Decoded) -> bool:
    tokens, end = op.tokens, answer.allowed
    if end == len(tokens) or end > answer.taken or (before := context.at(tokens[:end])).illegal:
        return False
    return before.incomplete if end == len(tokens) - 1 else context.at(tokens[: end + 1]).illegal


def without_the_fatal_call(case: MatcherCase, fatal: Op) -> tuple[Op, ...]:
    """The case's operations without that decoding, or without the matcher that died."""
    if case.decodes:
        return tuple(op for op in case.ops if op != fatal)
    return tuple(op for op in case.ops if op.matcher != fatal.matcher)
