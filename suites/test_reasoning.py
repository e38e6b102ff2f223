"""A gated constraint leaves the reasoning free, and applies from the token after it ends."""

from random import Random

import pytest
from msgspec.structs import replace

from conformance.core.constraint import Constraint
from conformance.kinds.engine.case import Scenario
from conformance.kinds.engine.generate import adversarial, after_reasoning, in_blocks, served, valid
from conformance.kinds.engine.search import EngineSearch
from conformance.strategies.constraints import any_constraint, documents, json_schemas

from .marks import clauses


@clauses("reasoning.free-until-end", "reasoning.enforced-after-end")
def test_the_constraint_begins_after_the_end_marker(engine: EngineSearch) -> None:
    def plan(constraint: Constraint, rng: Random) -> Scenario:
        return served(rng, after_reasoning(adversarial(constraint, rng), rng), reasoning="gated")

    engine(any_constraint(), plan)


@clauses("reasoning.enforced-after-end")
def test_a_draft_may_cross_the_end_marker(engine: EngineSearch) -> None:
    def plan(constraint: Constraint, rng: Random) -> Scenario:
        request = after_reasoning(adversarial(constraint, rng), rng)
        return served(rng, request, reasoning="gated", drafts=rng.randint(2, 6))

    engine(documents(), plan)


@clauses("reasoning.hint-honoured")
def test_the_hint_decides_and_else_the_prompt(engine: EngineSearch) -> None:
    def plan(constraint: Constraint, rng: Random) -> Scenario:
        request = rng.choice(
            [
                replace(request := adversarial(constraint, rng), reasoning_ended=True),
                replace(request, prompt="closed"),
                replace(after_reasoning(request, rng), reasoning_ended=False),
            ]
        )
        return served(rng, request, reasoning="gated")

    engine(documents(), plan)


@pytest.mark.parametrize("parser", ["gated", "framed"])
@pytest.mark.parametrize(("route", "hint"), [("chat", True), ("chat", None), ("responses", None)])
@clauses("reasoning.hint-survives")
def test_a_rendered_request_is_gated_as_a_direct_one(
    engine: EngineSearch, route: str, hint: bool | None, parser: str
) -> None:
    def plan(constraint: Constraint, rng: Random) -> Scenario:
        request = replace(in_blocks(valid(constraint, rng), rng), route=route, reasoning_ended=hint)
        return served(rng, request, reasoning=parser, drafts=0, async_scheduling=False)

    engine(json_schemas(), plan, share=0.3)
