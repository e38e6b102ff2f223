"""From a case and what a target answered to violations. Nothing here touches a target itself."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from conformance.core.constraint import features
from conformance.core.violation import Held, Met, Narrowed, Ruling, Trial, Violation
from conformance.core.vocabulary import Model
from conformance.core.vocabulary.tokens import Tokens
from conformance.targets.transcript import Answer, Decoded, Died, Raised, Unsupported
from . import causes, fresh, jump, outputs, special, state, stop, trigger
from .follow import Follower
from .outputs.causes import essence
from .setting import Play, Setting


@dataclass
class Judgement:
    violations: list[Violation] = field(default_factory=list)
    held: set[str] = field(default_factory=set)  # clauses whose situation was reached, and met
    narrowed: set[str] = field(default_factory=set)  # fields of the dialect that were seen at work
    lacking: list[str] = field(default_factory=list)  # why single operations were unsupported
    unsupported: str | None = None  # why the whole case was
    refused: str | None = None
    timed_out: str | None = None
    over_limit: bool = False  # it ran into a resource limit of the backend
    cut_short: str | None = None  # why a matcher did not get through its valid tokens
    met: set[str] = field(default_factory=set)  # as `held`, on weaker evidence
    no_control: str | None = None  # how a plain control failed, so that nothing counts as held
    on_any_vocabulary: bool = False  # whether it fails so for the whole kind of constraint

    @classmethod
    def of(cls, rulings: list[Ruling], lacking: list[str], refused: str | None) -> "Judgement":
        return cls(
            violations=[ruling for ruling in rulings if isinstance(ruling, Violation)],
            held={ruling.clause for ruling in rulings if isinstance(ruling, Held)},
            met={ruling.clause for ruling in rulings if isinstance(ruling, Met)},
            narrowed={ruling.field for ruling in rulings if isinstance(ruling, Narrowed)},
            lacking=lacking,
            refused=refused,
        )

    @property
    def death(self) -> Violation | None:
        return next((each for each in self.violations if each.check == "alive"), None)


def judge(setting: Setting, play: Play, minimal: bool = False) -> Judgement:
    """`play` is called for the case's operations, and again for the controls that they need.

    The cause of a `minimal` case is cut down to its essence.
    """
    constraint = setting.case.constraint
    answers = play(setting.case.ops, constraint)
    if setting.case.decodes and not isinstance(answers, Died | Unsupported):
        answers = answers if isinstance(answers, list) else [answers] * len(setting.case.ops)
        judgement = Judgement.of(
            list(outputs.rulings(setting, answers, play if minimal else None)),
            [each.reason for each in answers if isinstance(each, Unsupported)],
            next((each.message for each in answers if isinstance(each, Raised)), None),
        )
        errors = (each.error for each in answers if isinstance(each, Decoded))
        judgement.over_limit = any(map(setting.profile.is_resource_limit, errors))
        return judgement
    if not isinstance(answers, list):
        return _no_answers(setting, answers, minimal)
    followed = Follower(setting, answers)
    asked = fresh.questions(setting, followed.observations)
    ops = tuple(op for question in asked for op in fresh.fresh_ops(*question))
    controls = play(ops, constraint) if asked else []
    if not isinstance(controls, list):
        return _no_answers(setting, controls, minimal)

    answered = fresh.collect(asked, controls)
    rulings = list(_rulings(setting, followed, answered))
    # Accept may refuse by raising, and rollback has to. A mask has no such excuse.
    errors = (
        a.message for (_, op), a in answered.items() if op.op == "mask" and isinstance(a, Raised)
    )
    refused = next(iter(followed.refusals), None) or next(errors, None)
    judgement = Judgement.of(rulings, followed.unsupported, refused)
    judgement.cut_short = followed.cut_short
    return judgement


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
        yield from jump.rulings(setting, seen, controls)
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


def _no_answers(setting: Setting, outcome: Raised | Unsupported | Died, minimal: bool) -> Judgement:
    if isinstance(outcome, Unsupported):
        return Judgement(unsupported=outcome.reason)
    if isinstance(outcome, Raised):
        return Judgement(refused=outcome.message)
    case = setting.case
    costs = features.costs(case.constraint).intersection(["large", *setting.profile.costly])
    if outcome.cause != "crash" and (isinstance(case.vocabulary, Model) or costs):
        return Judgement(timed_out=f"it {outcome.detail}")  # only small cases must be quick
    last = outcome.ops[-1] if outcome.ops else None
    traits, clause = causes.of_death(outcome.ops), "state.answers-in-time"
    if last and "invalid" in map(setting.vocabulary.kind, last.tokens):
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
        "an answer, or an ordinary error",
        f"{last.op if last else 'loading and compiling'} {outcome.detail}",
        {"trial": Trial(outcome.ops[-1:] if case.decodes else outcome.ops)},
        stderr=outcome.stderr,
    )
    return Judgement([violation])
