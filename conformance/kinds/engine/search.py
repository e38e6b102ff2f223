"""What an engine's test calls: draw scenarios once, serve them, and keep what comes of it."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from random import Random
from typing import TypeVar

import pytest
from hypothesis import strategies as st

from conformance.core.errors import TooLargeError
from ..matcher.generate.cases import Cases
from ..matcher.search import fail_on_new
from .case import Scenario
from .generate import NothingToSay
from .scenario_executor import ScenarioInquiry

T = TypeVar("T")
Plan = Callable[[T, Random], Scenario]

# A test's parameters are part of its seed, and so decide the cases that stored baselines cover.
through_validation = pytest.mark.parametrize("validated", [True])


@dataclass
class EngineSearch:
    inquiry: ScenarioInquiry
    clauses: tuple[str, ...]
    cases: Cases

    def __call__(self, strategy: st.SearchStrategy[T], plan: Plan[T], share: float = 1) -> None:
        reached = partial(self.inquiry.has_reached, self.clauses, "engine")
        more = self.cases.more(reached, strategy, share, partial(_planned, plan))
        self.serve(chain(self.drawn(strategy, plan, share), more))

    def for_each(
        self, parts: Mapping[str, st.SearchStrategy[T]], plan: Plan[T], share: float
    ) -> None:
        """With a share for each of the parts."""
        self.serve(
            scenario
            for name, strategy in parts.items()
            for scenario in self.drawn(strategy, plan, share, name)
        )

    def drawn(
        self, strategy: st.SearchStrategy[T], plan: Plan[T], share: float = 1, part: str = ""
    ) -> list[Scenario]:
        return self.cases.drawn(strategy, share, partial(_planned, plan), part)

    def examples(self, strategy: st.SearchStrategy[T], share: float) -> list[T]:
        """For a plan to choose from."""
        return self.cases.drawn(strategy, share, lambda example, _: example, "examples")

    def serve(self, scenarios: Iterable[Scenario]) -> None:
        """Once in a test, since a new finding ends the test."""
        inquiry = self.inquiry
        fitted = map(inquiry.fit, scenarios)
        fail_on_new(inquiry, inquiry.investigate(fitted, self.clauses, "engine"))


def _planned(plan: Plan[T], drawn: T, rng: Random) -> Scenario | None:
    with suppress(NothingToSay, TooLargeError):
        return plan(drawn, rng)
    return None
