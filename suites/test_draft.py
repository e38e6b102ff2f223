"""Speculative decoding passes several tokens at once, with the same result as one at a time."""

from random import Random

import pytest

from conformance.core.constraint import Constraint
from conformance.core.operations import OpName
from conformance.kinds.engine.case import Scenario
from conformance.kinds.engine.generate import adversarial, served
from conformance.kinds.engine.search import EngineSearch
from conformance.kinds.matcher.generate import moves
from conformance.kinds.matcher.generate.trace import Trace
from conformance.kinds.matcher.search import MatcherSearch
from conformance.strategies.constraints import any_constraint

from .marks import clauses


@pytest.mark.parametrize("call", ["accept_batch", "accept_all", "accept_text"])
@clauses("draft.batch-equals-steps")
def test_any_split_gives_the_same_result(search: MatcherSearch, call: OpName) -> None:
    def accept_in_batches(trace: Trace) -> None:
        matcher = trace.new()
        for batch in trace.split(matcher.draft()):
            matcher.accept(batch, call)
            if trace.chance(0.3):
                moves.inspect(matcher)
        moves.conclude(matcher)

    search(any_constraint(), accept_in_batches, share=0.7)


@pytest.mark.parametrize("call", ["accept_batch", "accept_all", "validate", "draft_masks"])
@clauses("draft.ends-at-stop")
def test_a_batch_may_run_past_its_stop(search: MatcherSearch, call: OpName) -> None:
    def overshoot(trace: Trace) -> None:
        matcher = trace.new()
        document = matcher.rest()
        head = trace.prefix(document)
        matcher.accept(head)
        batch = [*document[len(head) :], trace.stop(), *trace.junk()]
        if call == "validate":
            matcher.ask(call, batch)
        elif call == "draft_masks":
            matcher.draft_masks(batch)
        else:
            matcher.accept(batch, call)
        moves.inspect(matcher)
        moves.rollback(matcher)
        moves.conclude(matcher)

    search(any_constraint(), overshoot, share=0.5)


@clauses("draft.validate-is-pure")
def test_validating_predicts_accepting_and_changes_nothing(search: MatcherSearch) -> None:
    def validate_along_the_way(trace: Trace) -> None:
        matcher = trace.new()
        moves.play(matcher, [moves.advance, moves.validate])
        moves.conclude(matcher)

    search(any_constraint(), validate_along_the_way)


@clauses("draft.rejection-keeps-state")
def test_a_refusal_leaves_no_trace(search: MatcherSearch) -> None:
    def be_refused_along_the_way(trace: Trace) -> None:
        matcher = trace.new()
        moves.play(matcher, moves.repertoire(trace, moves.refuse))
        moves.conclude(matcher)

    search(any_constraint(), be_refused_along_the_way)


@clauses("draft.rows-match-positions")
def test_each_position_of_a_draft_gets_its_own_mask(search: MatcherSearch) -> None:
    def mask_a_draft(trace: Trace) -> None:
        matcher = trace.new()
        matcher.accept(trace.prefix(matcher.rest()))
        branches = 1 if trace.chance(0.6) else 3
        matcher.draft_masks(*(matcher.draft()[:6] for _ in range(branches)))
        moves.conclude(matcher)

    search(any_constraint(), mask_a_draft)


@pytest.mark.parametrize("async_scheduling", [False, True])
@clauses("draft.batch-equals-steps", "draft.ends-at-stop", "draft.rows-match-positions")
def test_an_engine_verifies_drafts_up_to_the_stop(
    engine: EngineSearch, async_scheduling: bool
) -> None:
    def plan(constraint: Constraint, rng: Random) -> Scenario:
        request = adversarial(constraint, rng)
        return served(rng, request, drafts=rng.randint(1, 6), async_scheduling=async_scheduling)

    engine(any_constraint(), plan)
