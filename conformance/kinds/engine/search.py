"""What a suite's test calls to draw scenarios for an engine or a server."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from random import Random
from typing import TypeVar

from hypothesis import strategies as st

from ...campaign.search import Search
from ...core.budgets import OF_ENGINES
from ...core.errors import TooLargeError
from .case import Scenario
from .executor import ScenarioExecutor
from .generate import NoShortOutput

T = TypeVar("T")
Plan = Callable[[T, Random], Scenario]


@dataclass
class EngineSearch(Search[ScenarioExecutor]):
    def __post_init__(self) -> None:
        # Requests to a server are limited, so a quick run draws no extra cases for it.
        standard = 0 if self.executor.spec.is_server else OF_ENGINES["standard"]
        self._draws = self.draws(OF_ENGINES[self.run.depth], standard)

    def __call__(self, strategy: st.SearchStrategy[T], plan: Plan[T], share: float = 1) -> None:
        more = self._draws.more(self.has_reached, strategy, share, partial(_planned, plan))
        self.serve(chain(self.drawn(strategy, plan, share), more))

    def for_each(
        self, parts: Mapping[str, st.SearchStrategy[T]], plan: Plan[T], share: float
    ) -> None:
        """Check scenarios from each of the strategies, each of which gets `share`."""
        self.serve(
            scenario
            for name, strategy in parts.items()
            for scenario in self.drawn(strategy, plan, share, name)
        )

    def drawn(
        self, strategy: st.SearchStrategy[T], plan: Plan[T], share: float = 1, part: str = ""
    ) -> list[Scenario]:
        return self._draws.drawn(strategy, share, partial(_planned, plan), part)

    def examples(self, strategy: st.SearchStrategy[T], share: float) -> list[T]:
        """Drawn values for a plan to choose from."""
        return self._draws.drawn(strategy, share, lambda example, _: example, "examples")

    def serve(self, scenarios: Iterable[Scenario]) -> None:
        self.check(self.executor.fit(scenarios, self.clauses))


def _planned(plan: Plan[T], drawn: T, rng: Random) -> Scenario | None:
    with suppress(NoShortOutput, TooLargeError):
        return plan(drawn, rng)
    return None
