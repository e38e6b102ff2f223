"""A case as it applies to one target: its stop set, its dialect, and what is legal where."""

from collections.abc import Callable, Iterable
from functools import cached_property

from ....core import vocabulary
from ....core.constraint import Constraint
from ....core.dialect import STANDARD, WIDEST, Dialect
from ....core.operations import MatcherCase, Op
from ....core.vocabulary.tokens import Tokens
from ....oracle.reference import Position, Positions, Reference
from ....oracle.reference.terms import Term
from ....oracle.validators import is_valid
from ....targets.transcript import Profile, Transcript

Play = Callable[[tuple[Op, ...], Constraint], Transcript]


class CaseContext:
    def __init__(
        self,
        case: MatcherCase,
        profile: Profile,
        reference: Reference | None = None,
        focus: int = 0,
    ) -> None:
        """Where several tokens could show a violation, one of the bits in `focus` is chosen."""
        self.focus = focus
        self.case = case
        self.profile = profile
        self.vocabulary = vocabulary.load(case.vocabulary)
        self.stop_ids = profile.stop_set(case, self.vocabulary.eos)
        self.warm = reference is not None  # a given reference has built its states, so is cheap
        self.reference = reference or Reference(case.constraint, self.vocabulary)

    @cached_property
    def _positions(self) -> Positions:
        return Positions(self.reference.start(self.profile.dialect), self.stop_ids)

    def at(self, history: Tokens) -> Position:
        return self._positions.at(history)

    def in_focus(self, tokens: Iterable[int]) -> list[int]:
        """Those of the tokens that are in focus, if any are."""
        listed = list(tokens)
        return (self.focus and [token for token in listed if self.focus >> token & 1]) or listed

    def spelled_in(self, dialect: Dialect, history: Tokens, wide: bool = True) -> Term:
        """What can follow the history in this dialect. `wide` leaves validity to the validator."""
        term = self.reference.language(dialect, wide)
        for token in history:
            term = term if token in self.stop_ids else self.reference.step(term, token)
        return term

    def is_valid(self, tokens: Tokens) -> bool | None:
        pieces = [(token, self.vocabulary.texts[token]) for token in tokens]
        return is_valid(self.case.constraint, self.vocabulary.text(tokens), pieces)

    def is_satisfiable(self) -> bool:
        return self.reference.language(STANDARD) is not self.reference.terms.dead

    def is_unsatisfiable(self) -> bool:
        """Where the reference is not exact, a constraint can be neither this nor satisfiable."""
        return self.reference.language(WIDEST, wide=True) is self.reference.terms.dead

    def terminated(self, history: Tokens) -> bool:
        return bool(history) and history[-1] in self.stop_ids

    def legal(self, history: Tokens, token: int) -> bool:
        """Whether a correct backend may accept this, with a result that the contract specifies."""
        if self.terminated(history):
            return False
        if token in self.stop_ids:
            return not self.at(history).incomplete
        return self.is_readable(token) and not self.at((*history, token)).illegal

    def is_readable(self, token: int) -> bool:
        """Whether it is text, or the constraint names it."""
        return self.vocabulary.is_text(token) or token in self.reference.terms.symbols

    def all_legal(self, history: Tokens, tokens: Tokens) -> bool:
        return all(self.legal(history + tokens[:i], token) for i, token in enumerate(tokens))

    def through_stop(self, tokens: Tokens) -> Tokens:
        ends = (index + 1 for index, token in enumerate(tokens) if token in self.stop_ids)
        return tokens[: next(ends, len(tokens))]

    def spell(self, text: bytes) -> Tokens | None:
        return self.reference.spell(text, avoiding=self.stop_ids)
