"""From a case and what a target answered to violations. Nothing here touches a target itself."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec import structs

from ..constraint import Raw, as_request
from ..transcript import Answer, Decoded, Died, Raised, Unsupported
from ..vocabulary import Model
from ..worker.portable import REPORT
from . import causes, features, fresh, output_causes, special, state, stop, trigger
from .decoding import Decoding, Play, forcing
from .follow import Follower
from .setting import Setting, Tokens
from .violation import Held, Narrowed, Ruling, Trial, Violation

# What a backend's own bug looks like, as against its refusing the input.
_INTERNAL = re.compile(r"(?i)panic|internal (check|error)|^(System|Assertion|Key|Index)Error")


@dataclass
class Judgement:
    violations: list[Violation] = field(default_factory=list)
    held: set[str] = field(default_factory=set)  # clauses whose situation was reached, and met
    narrowed: set[str] = field(default_factory=set)  # fields of the dialect that were seen to
    lacking: list[str] = field(default_factory=list)  # why single operations were unsupported
    unsupported: str | None = None  # why the whole case was
    refused: str | None = None
    timed_out: str | None = None

    @classmethod
    def of(cls, rulings: list[Ruling], lacking: list[str], refused: str | None) -> "Judgement":
        return cls(
            violations=[ruling for ruling in rulings if isinstance(ruling, Violation)],
            held={ruling.clause for ruling in rulings if isinstance(ruling, Held)},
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
        return _decodings(setting, answers, play if minimal else None)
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
    return Judgement.of(rulings, followed.unsupported, refused)


def _decodings(setting: Setting, answers: list[Answer], play: Play | None) -> Judgement:
    by_op = dict(zip(setting.case.ops, answers, strict=True))
    rulings: list[Ruling] = [Held("admit.bad-input-refused")] if _is_hostile(setting) else []
    for op, answer in by_op.items():
        if isinstance(answer, Decoded):
            rulings += Decoding(setting, op, answer, play).rulings()
            free = by_op.get(structs.replace(op, op="decode"))
            if op.op == "decode_forced" and isinstance(free, Decoded):
                rulings += forcing(setting, op, answer, free)
    refused = next((each.message for each in answers if isinstance(each, Raised)), None)
    if refused and _INTERNAL.search(refused):
        traits = features.of_constraint(setting.case.constraint)
        trial = Trial(setting.case.ops[:1], on_error=REPORT)
        rulings.append(
            Violation(
                "admit.bad-input-refused",
                "output",
                "internal-error",
                output_causes.essence(traits) if play else traits,
                "it works, or is refused with an ordinary error",
                f"it fails with {refused}",
                {"answer": trial},
                f"not re.search({_INTERNAL.pattern!r}, str(answer))",
            )
        )
    elif refused:
        rulings.append(Held("admit.enforced-or-refused"))
    lacking = [each.reason for each in answers if isinstance(each, Unsupported)]
    return Judgement.of(rulings, lacking, refused)


def _is_hostile(setting: Setting) -> bool:
    constraint = setting.case.constraint
    return isinstance(constraint, Raw) or "\0" in as_request(constraint)[1]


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
        traits |= output_causes.essence(made_of) if minimal else made_of
        clause = "admit.bad-input-refused" if _is_hostile(setting) else clause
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
