"""Backends that are as correct as `Matcher`, and differ from it where they may."""

from correct import Matcher
from faults import TailBitsSet

from conformance.core.dialect import NARROWEST, NARROWINGS


class Narrow(Matcher):
    """Correct in the narrowest dialect."""

    dialect, documented = NARROWEST, NARROWINGS


class Unusual(Matcher):
    """Correct, but takes every freedom that the contract leaves."""

    def allowed(self):
        allowed = super().allowed()
        allowed[self.vocabulary.ids("special")] = self.position.complete
        return allowed

    def accept(self, token):
        return self.terminated or super().accept(token)

    def take(self, tokens):
        refused = (i for i, token in enumerate(tokens) if self.terminated or not self.accept(token))
        return next(refused, len(tokens))

    def accept_batch(self, tokens):
        """All or nothing."""
        trial = self.copy()
        if whole := trial.take(tokens) == len(tokens) or trial.terminated:
            self.take(tokens)
        return whole

    def accept_all(self, tokens):
        if not super().accept_all(tokens):
            raise RuntimeError("a refusal on this path may be an error")
        return True

    def rollback(self, count):
        super().rollback(count or len(self.states))

    @staticmethod
    def mask_together(matchers):
        return [TailBitsSet.mask(matcher) for matcher in matchers]
