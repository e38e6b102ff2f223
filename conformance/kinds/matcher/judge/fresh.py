"""Controls: each question is put again to a new matcher that was fed the same tokens one by one.

An answer that differs from a fresh matcher's is a fault of state, whatever the grammar allows.
Only fresh matchers are compared with the reference, so state handling plays no part there.
"""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from ....core.operations import AT_ONCE, Op
from ....core.violation import Observed, Trial, bits_at
from ....core.vocabulary.tokens import Mask, Tokens
from ....oracle.reference import Position
from ....oracle.reference.masks import unpack
from ....targets.transcript import Answer, Raised, Unsupported
from .context import CaseContext
from .follow import Observation

Question = tuple[Tokens, Op]  # a history, and the call to make after it
Fresh = dict[Question, Answer]

MASK = Op("mask")
JUMPS = ("forced_text", "forced_tokens")
REPEATABLE = ("accept", "mask", "sample", "flags", "report", "rollback", *JUMPS)
FORCED_BYTES_CHECKED = 8  # from each end of the text


def fresh_ops(history: Tokens, query: Op) -> tuple[Op, ...]:
    return (Op("new"), *([Op("accept", tokens=history)] if history else []), query)


def control(context: CaseContext, seen: Observation) -> Op | None:
    """What to ask a fresh matcher in order to judge this observation."""
    query = seen.query
    if "invalid" in map(context.vocabulary.kind, query.tokens):
        return None
    if query.op in AT_ONCE:
        return Op("accept", tokens=context.through_stop(query.tokens))
    return query if query.op in REPEATABLE else None


def jump_of(context: CaseContext, seen: Observation) -> tuple[bytes, Op | None]:
    """The observed jump-forward text, and the call that accepts it if it came as tokens."""
    if seen.query.op not in JUMPS or isinstance(seen.answer, Raised):
        return b"", None
    if isinstance(seen.answer, bytes):
        return seen.answer, None
    tokens = tuple(takewhile(lambda token: token not in context.stop_ids, seen.answer))
    return context.vocabulary.text(tokens), Op("accept", tokens=tokens) if tokens else None


def along_forced_text(
    context: CaseContext, history: Tokens, text: bytes
) -> list[tuple[Tokens, bytes]]:
    """Points inside jump-forward text, each with the part of it that is still to come."""
    ends = [n for n in range(len(text)) if min(n, len(text) - 1 - n) < FORCED_BYTES_CHECKED]
    spelled = ((context.spell(text[:n]), text[n:]) for n in ends)
    return [
        (history + tokens, rest)
        for tokens, rest in spelled
        if tokens is not None and context.all_legal(history, tokens)
    ]


def as_bytes(context: CaseContext, token: int) -> Op | None:
    """The call that accepts an added token's text byte by byte, or None for other tokens."""
    if context.vocabulary.kind(token) != "added" or token in context.stop_ids:
        return None
    tokens = context.spell(context.vocabulary.texts[token])
    return Op("accept", tokens=tokens) if tokens else None


def after_triggers(context: CaseContext, history: Tokens) -> Iterator[Tokens]:
    """The first point between characters after each trigger, where a missed one would show."""
    passed = 0
    for end in range(1, len(history) + 1) if context.at(history).triggers else ():
        position = context.at(history[:end])
        if len(position.triggers) > passed and position.between_characters:
            passed = len(position.triggers)
            yield history[:end]


def questions(context: CaseContext, observations: Iterable[Observation]) -> list[Question]:
    def for_one(seen: Observation) -> Iterator[Question]:
        if query := control(context, seen):
            yield seen.history, query
        if seen.query.op == "report" and not context.terminated(seen.history):
            yield seen.history, MASK
        if seen.query.op in ("accept", "sample"):  # to compare with the mask
            yield seen.history, MASK
        yield from ((history, MASK) for history in after_triggers(context, seen.history))
        if seen.query.op == "accept":
            spelled = (as_bytes(context, token) for token in seen.query.tokens)
            yield from ((seen.history, query) for query in spelled if query)
        text, accepting = jump_of(context, seen)
        if accepting:
            yield seen.history, accepting
        yield from ((point, MASK) for point, _ in along_forced_text(context, seen.history, text))

    return list(dict.fromkeys(question for seen in observations for question in for_one(seen)))


def collect(asked: list[Question], answers: list[Answer]) -> Fresh:
    """The answers of those fresh matchers that got as far as their question."""
    fresh, stream = {}, iter(answers)
    for history, query in asked:
        made = next(stream) is None
        fed = not history or next(stream) == len(history)
        answer = next(stream)
        if made and fed and not isinstance(answer, Unsupported):
            fresh[history, query] = answer
    return fresh


@dataclass
class Point:
    """All that fresh matchers answered after one history."""

    history: Tokens
    position: Position
    mask: Mask
    stop_ids: Tokens
    verdicts: dict[int, dict[str, bool]] = field(default_factory=dict)  # by token, then by call

    def step(self, via: str) -> Hashable:
        """Builds that stop on different ids cannot be compared here."""
        return self.stop_ids, self.history, via

    def reached(self) -> dict[Hashable, int]:
        asked = {via: [t for t in self.verdicts if via in self.verdicts[t]] for via in ALLOWS}
        steps = {self.step(via): bits_at(tokens) for via, tokens in asked.items() if tokens}
        return steps | {self.step("mask"): -1}

    def evidence(self, tokens: Iterable[int], allowed: bool, via: str) -> tuple[Observed, ...]:
        """Each call that allowed any of the tokens, or that did not. `via` comes first."""
        calls = {token: self.by_call(token) for token in tokens}
        return tuple(
            Observed(self.step(each), bits_at(wrong))
            for each in dict.fromkeys([via, *ALLOWS])
            if (wrong := [token for token in calls if calls[token].get(each) == allowed])
        )

    def by_call(self, token: int) -> dict[str, bool]:
        return {"mask": bool(self.mask[token]), **self.verdicts.get(token, {})}

    def allowed_by(self, token: int) -> str | None:
        return next((via for via, allowed in self.by_call(token).items() if allowed), None)

    def trial(self, token: int, via: str) -> Trial:
        """A trial whose value is whether that call allows the token."""
        if via == "mask":
            return Trial(fresh_ops(self.history, MASK), bit=token)
        query, view = {
            "accept": (Op("accept", tokens=(token,)), "{} == 1"),
            "sample": (Op("sample", tokens=(token,)), f"{{}} == [{token}]"),
        }[via]
        return Trial(fresh_ops(self.history, query), view, False if via == "accept" else None)


ALLOWS = {"mask": "the mask allows", "accept": "accept takes", "sample": "sampling gives"}
REFUSES = {"mask": "the mask lacks", "accept": "accept refuses", "sample": "sampling never gives"}


def points(context: CaseContext, fresh: Fresh) -> list[Point]:
    """One for each history that has a mask, the shortest first."""
    found = {
        history: Point(history, context.at(history), unpack(answer), context.stop_ids)
        for (history, query), answer in fresh.items()
        if query == MASK and isinstance(answer, bytes)
    }
    for (history, query), answer in fresh.items():
        if history not in found:
            continue
        verdicts = found[history].verdicts
        if query.op == "accept" and len(query.tokens) == 1:
            verdicts.setdefault(query.tokens[0], {})["accept"] = answer == 1
        if query.op == "sample" and isinstance(answer, list):
            for token, sampled in zip(query.tokens, answer, strict=True):
                verdicts.setdefault(token, {})["sample"] = sampled == token
    return sorted(found.values(), key=lambda point: len(point.history))
