"""The two experiments on a reduced case: does a change cure it, and does a part of it go unread?"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from ....campaign.interfaces import Executor
from ....core import vocabulary
from ....core.constraint import Constraint, features
from ....core.operations import MatcherCase
from ....core.violation import Valid, Violation
from ....core.vocabulary import Vocabulary
from ....core.vocabulary.tokens import Tokens
from ....targets import Target
from ..judge.context import CaseContext


class Cure(NamedTuple):
    key: tuple[object, ...]  # which findings of one fault share
    title: str
    evidence: str
    case: MatcherCase | None = None  # on which the target is right


@dataclass
class Experiments:
    executor: Executor[MatcherCase]
    target: Target
    case: MatcherCase
    violation: Violation

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return vocabulary.load(self.case.vocabulary)

    @property
    def tokens(self) -> Tokens:
        """Of the output, in a case that decodes."""
        return (self.violation.ops or self.case.ops)[-1].tokens[:-1]

    @property
    def output(self) -> bytes:
        return self.vocabulary.text(self.tokens)

    def is_valid(self, length: int) -> bool | None:
        """Whether the output is valid if it is cut to this many tokens."""
        return CaseContext(self.case, self.target.profile).is_valid(self.tokens[:length])

    def changed(self, constraint: Constraint, output: bytes | None = None) -> MatcherCase | None:
        """A case that decodes, with the old tokens as far as they spell the new output."""
        output, kept = self.output if output is None else output, self.tokens
        while not output.startswith(self.vocabulary.text(kept)):
            kept = kept[:-1]
        rest = self.vocabulary.spell(output[len(self.vocabulary.text(kept)) :], self.case.stop_ids)
        if rest is None:
            return None
        op = (self.violation.ops or self.case.ops)[-1]
        op = replace(op, tokens=kept + rest + self.case.stop_ids[:1])
        return replace(self.case, constraint=constraint, ops=(op,))

    def is_cured(self, case: MatcherCase | None) -> bool:
        """Whether the target is right on a changed case that still asks the same of it."""
        if not case or case == self.case:
            return False
        return self._asks_the_same(case) and self.is_right_on(case)

    def is_right_on(self, case: MatcherCase) -> bool:
        if not self.affords(case):
            return False
        result = self.executor.check(case)
        if not result.is_answered or result.no_control:
            return False
        if not case.decodes or self.violation.check == "alive":
            return not any(map(self.violation.is_like, result.violations))
        # An output that only the dialect rules out has no violation either.
        clause = "mask.sound" if self.violation.claim else "mask.matches-accept"
        return clause in result.held and not result.violations

    def affords(self, case: MatcherCase) -> bool:
        costly = features.costs(case.constraint).intersection(self.target.profile.costly)
        return costly <= features.costs(self.case.constraint)

    def _asks_the_same(self, case: MatcherCase) -> bool:
        """Making an invalid output valid cures nothing, unless it was not even JSON."""
        claim = self.violation.claim
        if not (case.decodes and claim) or "not-json" in self.violation.traits:
            return True
        valid = CaseContext(case, self.target.profile).is_valid(case.ops[-1].tokens[:-1])
        return valid is isinstance(claim, Valid)

    def reads_alike(self, other: MatcherCase, case: MatcherCase | None = None) -> bool:
        """Whether the target gives both the same answers."""
        case = case or self.case
        if not (self.affords(case) and self.affords(other)):
            return False
        answers = self.target.play(case, case.ops)
        return isinstance(answers, list) and answers == self.target.play(other, case.ops)
