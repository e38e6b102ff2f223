"""The one place that runs Hypothesis."""

from typing import TypeVar
from unittest import mock

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.internal.conjecture import providers
from hypothesis.internal.conjecture.engine import ConjectureRunner
from hypothesis.internal.constants_ast import Constants
from hypothesis.strategies import SearchStrategy

from conformance.core.files import cache_dir

T = TypeVar("T")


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
