"""Follows each matcher through a transcript: what it held, and what it had been through, each time
it answered. A matcher is followed until it leaves what the contract specifies.
"""

from dataclasses import dataclass, field, replace

from ..case import CREATORS, Op
from ..reference.masks import unpack
from ..transcript import Answer, Raised, Unsupported
from . import causes
from .setting import Setting, Tokens


@dataclass(frozen=True)
class Observation:
    ops: tuple[Op, ...]  # end with the one that gave the answer
    history: Tokens
    query: Op  # the same question, as put to a fresh matcher
    answer: Answer
    marks: frozenset[str]
    row: int | None = None  # where in the answer, if that was a list of masks


@dataclass
class Track:
    # The history after each step that a rollback counts, beginning with the empty one.
    steps: list[Tokens] = field(default_factory=lambda: [()])
    deepest: int = 0
    marks: frozenset[str] = frozenset()

    @property
    def history(self) -> Tokens:
        return self.steps[-1]

    def mark(self, *marks: str) -> None:
        self.marks = self.marks.union(marks)

    def push(self, tokens: Tokens) -> None:
        self.steps.append(self.history + tokens)
        self.deepest = max(self.deepest, len(self.steps))


class Follower:
    def __init__(self, setting: Setting, answers: list[Answer]) -> None:
        self.observations: list[Observation] = []
        self.unsupported: list[str] = []
        self.refusals: list[str] = []
        self.refused_other_shape = False
        self._setting = setting
        self._tracks: dict[int, Track] = {}
        self._used: set[int] = set()
        for index, (op, answer) in enumerate(zip(setting.case.ops, answers, strict=True)):
            self._ops = setting.case.ops[: index + 1]
            if not self._step(op, answer):
                self._tracks.pop(op.matcher, None)

    def _step(self, op: Op, answer: Answer) -> bool:
        """Returns whether the matcher is still in a specified state."""
        if any(other not in self._tracks for other in op.others):
            return False
        if op.op not in CREATORS and op.matcher not in self._tracks:
            return False
        if isinstance(answer, Unsupported):
            self.unsupported.append(answer.reason)
            if op.op != "sample":  # whose mask can still be judged
                return op.op not in CREATORS
        if op.op in CREATORS:
            return self._create(op, answer)

        track = self._tracks[op.matcher]
        if self._used - {op.matcher}:
            track.mark("sibling")
        self._used.add(op.matcher)
        if op.op in ("rollback", "reset"):
            return self._go_back(track, op, answer)
        if op.op == "flags":
            return self._ask(track, op, answer)
        if self._setting.terminated(track.history):
            return False
        if "invalid" in map(self._setting.vocabulary.kind, op.tokens):
            self._see(track, op, answer)
            return False
        if op.op == "accept":
            return self._accept(track, op, answer)
        if op.op in ("accept_batch", "accept_text"):
            return self._accept_at_once(track, op, answer)
        if op.op in ("mask_together", "draft_masks") and not isinstance(answer, Raised):
            return self._split_rows(track, op, answer)
        return self._ask(track, op, answer)

    def _see(self, track: Track, op: Op, answer: Answer, *marks: str) -> None:
        query = Op(op.op, tokens=op.tokens, count=op.count, parents=op.parents)
        seen = Observation(self._ops, track.history, query, answer, track.marks.union(marks))
        self.observations.append(seen)

    def _create(self, op: Op, answer: Answer) -> bool:
        track = Track()
        if op.op == "fork":
            source = self._tracks[op.others[0]]
            source.mark("fork")
            track = replace(source, steps=list(source.steps))
        track.mark(*causes.of_op(op))
        self._tracks[op.matcher] = track
        if not isinstance(answer, Raised):
            return True
        if op.op == "new":
            self.refusals.append(answer.message)
        elif op.op == "new_reshaped":
            self.refused_other_shape = True
        elif not self.refusals:
            self._see(track, op, answer)
        return False

    def _ask(self, track: Track, op: Op, answer: Answer) -> bool:
        self._see(track, op, answer)
        track.mark(*causes.of_op(op))
        return not isinstance(answer, Raised)

    def _split_rows(self, track: Track, op: Op, masks: list[bytes]) -> bool:
        setting, mask = self._setting, Op("mask")
        rows = [(track, path) for path in op.paths()]
        rows += [(self._tracks[number], ()) for number in op.others]
        # A row is never read if an earlier row masks a token on the way to it.
        read = [True]
        for token, parent in zip(op.tokens, op.parents, strict=True):
            read.append(read[parent + 1] and bool(unpack(masks[parent + 1])[token]))
        for row, (owner, path) in enumerate(rows):
            history = owner.history + path
            specified = setting.all_legal(owner.history, path) and not setting.terminated(history)
            if specified and (not path or read[row]):
                marks = owner.marks | causes.of_row(setting, op, owner.history, path)
                self.observations.append(
                    Observation(self._ops, history, mask, masks[row], marks, row)
                )
        for owner, _ in rows:
            owner.mark(*causes.of_op(op), *causes.of_draft(setting, owner.history, op))
        return True

    def _accept(self, track: Track, op: Op, count: Answer) -> bool:
        setting = self._setting
        if isinstance(count, Raised):
            self._see(track, op, count)
            return False
        for index, token in enumerate(op.tokens):
            taken, legal = index < count, setting.legal(track.history, token)
            routine = setting.vocabulary.kind(token) == "ordinary" and token not in setting.stop_ids
            if not (taken and legal and routine):
                self._see_token(track, op, index, taken)
            if not taken:
                track.mark("refusal")
                return not setting.profile.refusal_is_fatal
            if not legal or (token in setting.stop_ids and op.tokens[index + 1 :]):
                return False
            track.push((token,))
        return True

    def _see_token(self, track: Track, op: Op, index: int, taken: bool) -> None:
        """Record one token of an `accept` as if it had been an operation of its own."""
        before = [Op("accept", op.matcher, op.tokens[:index])] if index else []
        ops = (*self._ops[:-1], *before, Op("accept", op.matcher, (op.tokens[index],)))
        query = Op("accept", tokens=(op.tokens[index],))
        self.observations.append(Observation(ops, track.history, query, int(taken), track.marks))

    def _accept_at_once(self, track: Track, op: Op, answer: Answer) -> bool:
        setting, as_text = self._setting, op.op == "accept_text"
        plain = all(setting.vocabulary.is_text(t) and t not in setting.stop_ids for t in op.tokens)
        if as_text and not (op.tokens and plain):
            return False
        self._see(track, op, answer)
        if isinstance(answer, Raised):
            return False
        whole = setting.through_stop(op.tokens)
        taken = whole * answer if isinstance(answer, bool) else op.tokens[:answer]
        if answer is False and not as_text and setting.profile.refusal_is_fatal:
            return False
        if not setting.all_legal(track.history, taken):
            return False
        for step in [taken] if as_text and taken else [(token,) for token in taken]:
            track.push(step)
        track.mark(*causes.of_op(op))
        if taken != op.tokens:
            track.mark("past-stop" if setting.terminated(taken) else "refusal")
        return True

    def _go_back(self, track: Track, op: Op, answer: Answer) -> bool:
        window = self._setting.profile.rollback_window
        left = 1 if op.op == "reset" else len(track.steps) - op.count
        if op.op == "rollback" and op.count > len(track.history):
            self._see(track, op, answer, "history-length")
            return False
        beyond_window = op.op == "rollback" and window is not None and track.deepest - left > window
        if left < 1 or beyond_window or (op.op == "rollback" and not op.count):
            return False
        marks = causes.of_going_back(self._setting, op, track.history, track.steps[left - 1])
        if isinstance(answer, Raised):
            self._see(track, op, answer, *marks)
            return False
        del track.steps[left:]
        track.mark(*marks)
        if op.op == "reset":
            track.deepest = 0
        return True
