"""Drawing a test's cases. Nothing else runs Hypothesis."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import cycle, islice, takewhile
from random import Random
from typing import Any, TypeVar
from unittest import mock

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.internal.conjecture import providers
from hypothesis.internal.conjecture.engine import ConjectureRunner
from hypothesis.internal.constants_ast import Constants
from hypothesis.strategies import SearchStrategy

from ..core.budgets import OF_DECODINGS
from ..core.files import cache_dir

T = TypeVar("T")
U = TypeVar("U")


def draw(strategy: SearchStrategy[T], count: int, seed: str) -> list[T]:
    """The same examples for the same seed, wherever the package is installed.

    Nothing is checked here: an exception would end the search at the first known fault.
    """
    drawn: list[T] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count,
        phases=[Phase.generate],
        deadline=None,
        database=None,
        derandomize=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @hypothesis.given(strategy)
    def collect(example: T) -> None:
        drawn.append(example)

    set_hypothesis_home_dir(cache_dir() / "hypothesis")
    # Hypothesis mixes in constants that it harvests from modules outside site-packages, so any
    # edit would change the cases, and a wheel would differ from its checkout.
    # It also follows each example with near copies, which a small budget cannot spare.
    with (
        mock.patch.object(providers, "_get_local_constants", Constants),
        mock.patch.object(ConjectureRunner, "generate_mutations_from", lambda *_: None),
    ):
        providers.CONSTANTS_CACHE.cache.clear()
        collect()
    return drawn


@dataclass
class Draws:
    """One test's cases. They are made once, and shared by all the targets that run the test."""

    budget: int  # of examples, for a share of 1
    seed: str
    made: dict[str, list[Any]]  # by the name of each part of the test
    standard_budget: int = 0  # for `more`

    def drawn(
        self,
        strategy: st.SearchStrategy[T],
        share: float,
        prepare: Callable[[T, Random], U | None],
        part: str = "",
    ) -> list[U]:
        """`share` times the budget of examples. `prepare` makes a case of each, or drops it."""
        return self._made(strategy, range(self._count(share)), prepare, part)

    def more(
        self,
        reached: Callable[[], bool],
        strategy: st.SearchStrategy[T],
        share: float,
        prepare: Callable[[T, Random], U | None],
    ) -> Iterator[U]:
        """If a quick run's cases miss a clause, add a standard run's until one reaches it."""
        if self.budget < self.standard_budget and not reached():
            if "standard" not in self.made:
                standard = replace(self, budget=self.standard_budget, made={})
                self.made["standard"] = standard.drawn(strategy, share, prepare)
            yield from takewhile(lambda _: not reached(), self.made["standard"])

    def spread(
        self,
        kinds: dict[str, st.SearchStrategy[T]],
        rounds: float,
        prepare: Callable[[T, Random], U | None],
    ) -> list[U]:
        """Each kind `rounds` times in a standard run. None comes twice until each has come once."""
        order = Random(self.seed).sample(list(kinds), len(kinds))
        share = rounds * len(kinds) / OF_DECODINGS["standard"]
        counts = Counter(islice(cycle(order), self._count(share)))
        # Hypothesis begins with the plainest example, which is the same for every seed.
        parts = (self._made(kinds[k], range(1, n + 1), prepare, k) for k, n in counts.items())
        return [each for part in parts for each in part]

    def _count(self, share: float) -> int:
        return max(1, round(share * self.budget))

    def _made(
        self,
        strategy: st.SearchStrategy[T],
        numbers: range,
        prepare: Callable[[T, Random], U | None],
        part: str,
    ) -> list[U]:
        if part not in self.made:
            name = self.seed + part
            examples = draw(st.tuples(strategy, st.integers(0, 2**32)), numbers.stop, name)
            wanted = islice(enumerate(examples), numbers.start, None)
            rngs = ((each, Random(f"{name} {n} {seed}")) for n, (each, seed) in wanted)
            self.made[part] = list(filter(None, (prepare(*pair) for pair in rngs)))
        return self.made[part]
