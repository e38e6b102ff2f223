"""From a case and what a target answered to violations. Nothing here touches a target itself."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ..case import Op
from ..transcript import Answer, Died, Raised, Transcript, Unsupported
from ..vocabulary import Model
from . import causes, fresh, special, state, stop, trigger
from .follow import Follower
from .setting import Setting, Tokens
from .violation import Held, Ruling, Trial, Violation

Play = Callable[[tuple[Op, ...]], Transcript]


@dataclass
class Judgement:
    violations: list[Violation] = field(default_factory=list)
    held: set[str] = field(default_factory=set)  # clauses whose situation was reached, and met
    lacking: list[str] = field(default_factory=list)  # why single operations were unsupported
    unsupported: str | None = None  # why the whole case was
    refused: str | None = None
    timed_out: str | None = None

    @property
    def death(self) -> Violation | None:
        return next((each for each in self.violations if each.check == "alive"), None)


def judge(setting: Setting, play: Play) -> Judgement:
    """`play` is called twice: for the case's operations, and for the controls that they need."""
    answers = play(setting.case.ops)
    if not isinstance(answers, list):
        return _no_answers(setting, answers)
    followed = Follower(setting, answers)
    asked = fresh.questions(setting, followed.observations)
    controls = play(tuple(op for q in asked for op in fresh.fresh_ops(*q))) if asked else []
    if not isinstance(controls, list):
        return _no_answers(setting, controls)

    answered = fresh.collect(asked, controls)
    rulings = list(_rulings(setting, followed, answered))
    # Accept may refuse by raising, and rollback has to. A mask has no such excuse.
    errors = (
        a.message for (_, op), a in answered.items() if op.op == "mask" and isinstance(a, Raised)
    )
    return Judgement(
        violations=[ruling for ruling in rulings if isinstance(ruling, Violation)],
        held={ruling.clause for ruling in rulings if isinstance(ruling, Held)},
        lacking=followed.unsupported,
        refused=next(iter(followed.refusals), None) or next(errors, None),
    )


def _rulings(
    setting: Setting, followed: Follower, controls: dict[fresh.Question, Answer]
) -> Iterator[Ruling]:
    if followed.observations:
        yield Held("state.answers-in-time")
    if followed.refused_other_shape:
        yield Held("trigger.shapes-agree")
    for seen in followed.observations:
        yield from special.bad_id(setting, seen)
        yield from state.against_fresh(setting, seen, controls)
        yield from state.forced_text(setting, seen, controls)
    # A matcher that has lost track of a trigger gets everything wrong from there on.
    lost: list[Tokens] = []
    for spot in fresh.spots(setting, controls):
        if any(spot.history[: len(history)] == history for history in lost):
            continue
        about_triggers = list(trigger.rulings(setting, spot))
        yield from about_triggers
        if any(isinstance(ruling, Violation) for ruling in about_triggers):
            lost.append(spot.history)
        else:
            yield from stop.rulings(setting, spot)
            yield from special.rulings(setting, spot, controls)


def _no_answers(setting: Setting, outcome: Raised | Unsupported | Died) -> Judgement:
    if isinstance(outcome, Unsupported):
        return Judgement(unsupported=outcome.reason)
    if isinstance(outcome, Raised):
        return Judgement(refused=outcome.message)
    if isinstance(setting.case.vocabulary, Model) and outcome.cause != "crash":
        return Judgement(timed_out=f"it {outcome.detail}")  # only small cases must be quick
    last = outcome.ops[-1] if outcome.ops else None
    bad_id = last and "invalid" in map(setting.vocabulary.kind, last.tokens)
    clause = "special.bad-id-refused" if bad_id else "state.answers-in-time"
    violation = Violation(
        clause,
        "alive",
        outcome.cause,
        causes.of_death(outcome.ops) | ({"bad-id"} if bad_id else set()),
        "an answer, or an ordinary error",
        f"{last.op if last else 'loading and compiling'} {outcome.detail}",
        {"trial": Trial(outcome.ops)},
        stderr=outcome.stderr,
    )
    return Judgement([violation])
