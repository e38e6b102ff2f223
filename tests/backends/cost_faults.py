"""Backends whose costs are set, and not measured off the reference. They allow any output."""

import time

from correct import Matcher
from faults import breaks


def burn(seconds):
    """In CPU time, so that it takes as much on any machine."""
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass


class Hollow(Matcher):
    def __init__(self, grammar, stop_ids):
        self.grammar, self.vocabulary, self.output = grammar, grammar.vocabulary, []

    @staticmethod
    def start(vocabulary, kind, text):
        return None

    def mask(self):
        return b"\xff" * 4 * -(-self.vocabulary.size // 32)

    def accept(self, token):
        self.output.append(token)
        return True


@breaks("cost.compile-scales")
class CompileIsCubic(Hollow):
    @staticmethod
    def start(vocabulary, kind, text):
        burn(min(len(text) / 1400, 1) ** 3 * 0.8)


@breaks("cost.steps-are-steady")
class RereadsItsOutput(Hollow):
    def mask(self):
        burn(len(self.output) ** 2 * 3e-10)
        return super().mask()


@breaks("cost.memory-scales")
class UnrollsLargeSchemas(Hollow):
    @staticmethod
    def start(vocabulary, kind, text):
        return b"x" * (900 << 20) if len(text) > 3000 else None


class SlowSteps(Hollow):
    """Steady, so only a comparison with `Hollow` shows it."""

    def mask(self):
        burn(2e-4)
        return super().mask()
