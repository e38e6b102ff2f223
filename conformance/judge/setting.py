"""A case as it applies to one target: its stop set, its dialect, and what is legal where."""

from .. import vocabulary
from ..case import Case
from ..reference import Positions, Reference
from ..transcript import Profile

Tokens = tuple[int, ...]


class Setting:
    def __init__(self, case: Case, profile: Profile, reference: Reference | None = None) -> None:
        self.case = case
        self.profile = profile
        self.vocabulary = vocabulary.load(case.vocabulary)
        self.stop_ids = profile.told(case, self.vocabulary.eos)
        reference = reference or Reference(case.constraint, self.vocabulary)
        self.at = Positions(reference.start(profile.dialect), self.stop_ids).at

    def terminated(self, history: Tokens) -> bool:
        return bool(history) and history[-1] in self.stop_ids

    def legal(self, history: Tokens, token: int) -> bool:
        """Whether a correct backend may accept this, with a result that the contract specifies."""
        if self.terminated(history):
            return False
        if token in self.stop_ids:
            return not self.at(history).incomplete
        return self.vocabulary.is_text(token) and not self.at((*history, token)).illegal

    def all_legal(self, history: Tokens, tokens: Tokens) -> bool:
        return all(self.legal(history + tokens[:i], token) for i, token in enumerate(tokens))

    def through_stop(self, tokens: Tokens) -> Tokens:
        ends = (index + 1 for index, token in enumerate(tokens) if token in self.stop_ids)
        return tokens[: next(ends, len(tokens))]

    def spell(self, text: bytes) -> Tokens | None:
        return self.vocabulary.spell(text, avoiding=self.stop_ids)
