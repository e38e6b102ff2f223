"""Follows each matcher through a transcript, and records its tokens and traits at each answer.
A matcher is dropped once it reaches a state that the contract does not specify.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from ....core.operations import CREATORS, TOGETHER, Op
from ....core.vocabulary.tokens import Tokens
from ....oracle.reference.masks import unpack
from ....targets.transcript import Answer, Raised, Unsupported
from . import causes
from .context import CaseContext


@dataclass(frozen=True)
class Observation:
    ops: tuple[Op, ...]  # up to and including the one that gave the answer
    history: Tokens
    query: Op  # the same question, as put to a fresh matcher
    answer: Answer
    traits: frozenset[str]
    row: int | None = None  # where in the answer, if that was a list

    @property
    def step(self) -> Hashable:
        """The same for each build that gets to this question with these tokens."""
        return len(self.ops), self.ops[-1], self.history, self.row


@dataclass
class Track:
    # The history after each step that a rollback counts, beginning with the empty one.
    steps: list[Tokens] = field(default_factory=lambda: [()])
    deepest: int = 0
    traits: frozenset[str] = frozenset()

    @property
    def history(self) -> Tokens:
        return self.steps[-1]

    def add_traits(self, *traits: str) -> None:
        self.traits = self.traits.union(traits)

    def push(self, tokens: Tokens) -> None:
        self.steps.append(self.history + tokens)
        self.deepest = max(self.deepest, len(self.steps))


class Follower:
    def __init__(self, context: CaseContext, answers: list[Answer]) -> None:
        self.observations: list[Observation] = []
        self.unsupported: list[str] = []
        self.refusals: list[str] = []
        self.refused_other_shape = False
        self.cut_short: str | None = None
        self._context = context
        self._tracks: dict[int, Track] = {}
        self._used: set[int] = set()
        for index, (op, answer) in enumerate(zip(context.case.ops, answers, strict=True)):
            self._ops = context.case.ops[: index + 1]
            if not self._step(op, answer):
                for number in op.matchers if op.op in TOGETHER else [op.matcher]:
                    self._tracks.pop(number, None)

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
            track.add_traits("sibling")
        self._used.add(op.matcher)
        if op.op in ("rollback", "reset"):
            return self._go_back(track, op, answer)
        if op.op in TOGETHER:
            return self._together(op, answer)
        if op.op in ("flags", "report"):
            return self._ask(track, op, answer)
        if op.op == "mask_together" and any(map(self._is_terminated, op.matchers)):
            # The call may refuse such a batch. If it does not, the other rows count.
            return isinstance(answer, Raised) or self._split_rows(track, op, answer)
        if self._context.terminated(track.history):
            return False
        if "invalid" in map(self._context.vocabulary.kind, op.tokens):
            self._observe(track, op, answer)
            return False
        if op.op == "accept":
            return self._accept(track, op, answer)
        if op.op in ("accept_batch", "accept_all", "accept_text"):
            return self._accept_at_once(track, op, answer)
        if op.op in ("mask_otherwise", "mask_together", "draft_masks") and isinstance(answer, list):
            return self._split_rows(track, op, answer)
        return self._ask(track, op, answer)

    def _is_terminated(self, matcher: int) -> bool:
        return self._context.terminated(self._tracks[matcher].history)

    def _observe(self, track: Track, op: Op, answer: Answer, *traits: str) -> None:
        query = Op(op.op, tokens=op.tokens, count=op.count, parents=op.parents)
        seen = Observation(self._ops, track.history, query, answer, track.traits.union(traits))
        self.observations.append(seen)

    def _create(self, op: Op, answer: Answer) -> bool:
        track = Track()
        if op.op == "fork":
            source = self._tracks[op.others[0]]
            source.add_traits("fork")
            track = replace(source, steps=list(source.steps))
        track.add_traits(*causes.of_op(op))
        self._tracks[op.matcher] = track
        if not isinstance(answer, Raised):
            return True
        if op.op == "new":
            self.refusals.append(answer.message)
        elif op.op == "new_reshaped":
            self.refused_other_shape = True
        elif not self.refusals:
            self._observe(track, op, answer)
        return False

    def _ask(self, track: Track, op: Op, answer: Answer) -> bool:
        self._observe(track, op, answer)
        track.add_traits(*causes.of_op(op))
        return not isinstance(answer, Raised)

    def _split_rows(self, track: Track, op: Op, masks: list[bytes]) -> bool:
        context, mask = self._context, Op("mask")
        paths = [()] * len(masks) if op.op == "mask_otherwise" else op.paths()
        rows = [(track, path) for path in paths]
        rows += [(self._tracks[number], ()) for number in op.others]
        # A row is never read if an earlier row masks a token on the way to it.
        read = [True]
        for token, parent in zip(op.tokens, op.parents, strict=True):
            read.append(read[parent + 1] and bool(unpack(masks[parent + 1])[token]))
        for row, (owner, path) in enumerate(rows):
            history = owner.history + path
            specified = context.all_legal(owner.history, path) and not context.terminated(history)
            if specified and (not path or read[row]):
                traits = owner.traits | causes.of_row(context, op, owner.history, path)
                seen = Observation(self._ops, history, mask, masks[row], traits, row)
                self.observations.append(seen)
        for owner, _ in rows:
            owner.add_traits(*causes.of_op(op), *causes.of_draft(context, owner.history, op))
        return True

    def _accept(self, track: Track, op: Op, count: Answer) -> bool:
        context = self._context
        if isinstance(count, Raised):
            self._observe(track, op, count)
            self._note_refusal(track, op.tokens)
            return False
        for index, token in enumerate(op.tokens):
            taken, legal = index < count, context.legal(track.history, token)
            routine = context.vocabulary.kind(token) == "ordinary" and token not in context.stop_ids
            if not (taken and legal and routine):
                self._observe_token(track, op, index, taken)
            if not taken:
                self._note_refusal(track, (token,))
                track.add_traits("refusal")
                return not context.profile.refusal_is_fatal
            if not legal or (token in context.stop_ids and op.tokens[index + 1 :]):
                return False
            track.push((token,))
        return True

    def _note_refusal(self, track: Track, tokens: Tokens) -> None:
        """After refusing legal text, a matcher is not where the rest of its case expects."""
        context, goes_on = self._context, len(self._ops) < len(self._context.case.ops)
        if goes_on and self._is_plain(tokens) and context.all_legal(track.history, tokens):
            self.cut_short = f"accept does not take {context.vocabulary.show(*tokens)}"

    def _observe_token(self, track: Track, op: Op, index: int, taken: bool) -> None:
        """Record one token of an `accept` as if it had been an operation of its own."""
        before = [Op("accept", op.matcher, op.tokens[:index])] if index else []
        ops = (*self._ops[:-1], *before, Op("accept", op.matcher, (op.tokens[index],)))
        query = Op("accept", tokens=(op.tokens[index],))
        self.observations.append(Observation(ops, track.history, query, int(taken), track.traits))

    def _accept_at_once(self, track: Track, op: Op, answer: Answer) -> bool:
        context, as_text = self._context, op.op == "accept_text"
        if as_text and not self._is_plain(op.tokens):
            return False
        whole = context.through_stop(op.tokens)
        if op.op == "accept_all" and not context.all_legal(track.history, whole):
            # The batch should be refused, and this call may refuse by raising.
            self._observe(track, op, False if isinstance(answer, Raised) else answer)
            return False
        self._observe(track, op, answer)
        if isinstance(answer, Raised):
            return False
        taken = whole if answer is True else op.tokens[:answer]
        fatal = op.op == "accept_all" or context.profile.refusal_is_fatal
        if answer is False and fatal and not as_text:
            return False
        if not context.all_legal(track.history, taken):
            return False
        for step in [taken] if as_text and taken else [(token,) for token in taken]:
            track.push(step)
        track.add_traits(*causes.of_op(op))
        if taken != op.tokens:
            track.add_traits("past-stop" if context.terminated(taken) else "refusal")
        return True

    def _is_plain(self, tokens: Tokens) -> bool:
        vocab, stop_ids = self._context.vocabulary, self._context.stop_ids
        return bool(tokens) and all(vocab.is_text(t) and t not in stop_ids for t in tokens)

    def _together(self, op: Op, answer: Answer) -> bool:
        """If one matcher's part is unspecified, the call may have ended there, so all are."""
        parts = [(self._tracks[part.matcher], part) for part in op.apart()]
        if len({*op.matchers}) < len(parts) or not all(self._is_defined(*p) for p in parts):
            return False
        for row, (track, part) in enumerate(parts):
            track.add_traits(*causes.of_op(op))
            if part.op == "rollback":
                going = self._go_back(track, part, answer)
            else:
                going = self._accept_row(track, part.tokens[0], answer, row)
            if not going:
                del self._tracks[part.matcher]
        return True

    def _is_defined(self, track: Track, op: Op) -> bool:
        if op.op == "rollback":
            return self._can_roll_back(track, op.count)
        vocab = self._context.vocabulary
        fits = self._is_plain(op.tokens) if op.op == "accept_text" else op.tokens[0] < vocab.size
        return fits and op.tokens[0] >= 0 and not self._context.terminated(track.history)

    def _accept_row(self, track: Track, token: int, answer: Answer, row: int) -> bool:
        query = Op("accept", tokens=(token,))
        seen = Observation(self._ops, track.history, query, answer, track.traits)
        if isinstance(answer, Raised):
            self.observations.append(seen)
            return False
        self.observations.append(replace(seen, answer=int(answer[row]), row=row))
        if not answer[row]:
            track.add_traits("refusal")
            return not self._context.profile.refusal_is_fatal
        legal = self._context.legal(track.history, token)
        track.push((token,))
        return legal

    def _can_roll_back(self, track: Track, count: int) -> bool:
        window, left = self._context.profile.rollback_window, len(track.steps) - count
        return count > 0 and left > 0 and (window is None or track.deepest - left <= window)

    def _go_back(self, track: Track, op: Op, answer: Answer) -> bool:
        if op.op == "rollback" and op.count > len(track.history):
            self._observe(track, op, answer, "history-length")
            return False
        if op.op == "rollback" and not self._can_roll_back(track, op.count):
            return False
        left = 1 if op.op == "reset" else len(track.steps) - op.count
        traits = causes.of_going_back(self._context, op, track.history, track.steps[left - 1])
        if isinstance(answer, Raised):
            self._observe(track, op, answer, *traits)
            return False
        del track.steps[left:]
        track.add_traits(*traits)
        if op.op == "reset":
            track.deepest = 0
        return True
