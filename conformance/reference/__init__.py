"""Our own model of what a constraint allows. It shares no code or data with any target.

It has two sides. *may* is what can still become valid under the standard, and errs wide. *must* is
what continues a valid output within a dialect, and errs narrow. A conforming mask lies between.
"""

from dataclasses import dataclass
from functools import cached_property

from ..constraint import Constraint, Json, Regex, Tags
from ..dialect import Dialect
from ..vocabulary import Vocabulary
from ..vocabulary.tokens import Mask
from .json_schema import JsonLowering
from .masks import Masks
from .regex import lower_regex
from .tags import is_awaiting, lower_tags
from .terms import LITERAL, Term, Terms


class Reference:
    """One constraint over one vocabulary, shared by all targets and their dialects."""

    def __init__(self, constraint: Constraint, vocabulary: Vocabulary) -> None:
        self.constraint = constraint
        self.vocabulary = vocabulary
        self.terms = Terms()
        self.masks = Masks(self.terms, vocabulary)
        self._starts: dict[Dialect, Position] = {}

    def start(self, dialect: Dialect) -> "Position":
        if dialect not in self._starts:
            self._starts[dialect] = Position(self, b"", self._may, self._lower(dialect, False))
        return self._starts[dialect]

    @cached_property
    def _may(self) -> Term:
        return self._lower(Dialect(), True)

    def _lower(self, dialect: Dialect, wide: bool) -> Term:
        json = JsonLowering(self.terms, dialect, wide)
        match self.constraint:
            case Json(schema):
                return json.document(schema)
            case Regex(pattern):
                return lower_regex(self.terms, pattern, wide)
            case Tags():
                return lower_tags(self.terms, self.constraint, json, wide)


@dataclass(slots=True)
class Position:
    """Where an output stands, on both sides."""

    reference: Reference
    output: bytes
    may: Term
    must: Term
    triggers: tuple[int, ...] = ()  # the offset at which each trigger so far ended

    def after(self, text: bytes) -> "Position":
        terms, may, triggers = self.reference.terms, self.may, self.triggers
        if isinstance(self.reference.constraint, Tags):
            for offset, byte in enumerate(text, len(self.output) + 1):
                before, may = may, terms.step(may, (byte,))
                if is_awaiting(before) and not is_awaiting(may):
                    triggers += (offset,)
        else:
            may = terms.step(may, text)
        must = terms.step(self.must, text)
        return Position(self.reference, self.output + text, may, must, triggers)

    @property
    def illegal(self) -> bool:
        return self.may is self.reference.terms.dead

    @property
    def promised(self) -> bool:
        """Whether a backend of this dialect has to get this far."""
        return self.must is not self.reference.terms.dead

    @property
    def complete(self) -> bool:
        return self.must.accepts

    @property
    def incomplete(self) -> bool:
        """Between the two sides, an output is neither this nor `complete`."""
        return not self.may.accepts

    @property
    def awaiting(self) -> bool:
        return is_awaiting(self.may)

    @property
    def between_characters(self) -> bool:
        return not self.output.decode(errors="replace").endswith("\ufffd")

    @property
    def may_mask(self) -> Mask:
        return self.reference.masks.of(self.may)

    @property
    def must_mask(self) -> Mask:
        return self.reference.masks.of(self.must)

    def spells(self, text: bytes) -> bool:
        """Whether the constraint has `text` as a literal here."""
        terms = self.reference.terms
        return terms.step(self.may, (byte + LITERAL for byte in text)) is not terms.dead


class Positions:
    """The position after any tokens, each worked out once."""

    def __init__(self, start: Position, stop_ids: tuple[int, ...]) -> None:
        self._stop_ids = stop_ids
        self._known: dict[tuple[int, ...], Position] = {(): start}

    def at(self, history: tuple[int, ...]) -> Position:
        known = len(history)
        while history[:known] not in self._known:
            known -= 1
        position = self._known[history[:known]]
        for end, token in enumerate(history[known:], known + 1):
            text = b"" if token in self._stop_ids else position.reference.vocabulary.text([token])
            position = self._known[history[:end]] = position.after(text)
        return position
