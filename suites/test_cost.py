"""Time and memory follow a constraint's size, and a token costs the same wherever it is."""

from conformance.kinds.cost.search import CostSearch
from conformance.strategies import growth
from conformance.strategies.constraints import any_constraint

from .marks import clauses


@clauses("cost.compile-scales")
def test_compile_time_follows_each_size(meter: CostSearch) -> None:
    meter("compile", growth.sizes())


@clauses("cost.compile-scales")
def test_compile_time_follows_the_vocabulary(meter: CostSearch) -> None:
    meter.by_vocabulary(any_constraint())


@clauses("cost.steps-are-steady")
def test_a_far_bound_costs_nothing(meter: CostSearch) -> None:
    meter("step", growth.bounds() + growth.siblings())


@clauses("cost.steps-are-steady")
def test_a_late_token_costs_what_an_early_one_does(meter: CostSearch) -> None:
    meter("step", growth.lengths())


@clauses("cost.steps-are-steady")
def test_each_character_costs_what_a_letter_does(meter: CostSearch) -> None:
    meter("step", growth.characters())


@clauses("cost.memory-scales")
def test_memory_follows_each_size_and_the_output(meter: CostSearch) -> None:
    meter("memory", growth.sizes() + growth.lengths())
