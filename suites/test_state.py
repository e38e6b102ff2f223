"""Whatever a matcher has been through, it answers as a fresh one that holds the same tokens."""

import pytest
from hypothesis import strategies as st

from conformance.core.constraint import Structure
from conformance.core.operations import OpName
from conformance.kinds.matcher.generate import detours, moves, orders
from conformance.kinds.matcher.generate.trace import Plan, Trace
from conformance.kinds.matcher.search import MatcherSearch
from conformance.strategies import (
    extensions,
    long,
    patterns,
    rule_boundaries,
    schemas,
    structures,
    styles,
)
from conformance.strategies.constraints import any_constraint, branching_schemas, documents
from conformance.strategies.patterns import spelled_alike

from .marks import clauses

# Not only the plain constraints, since these tests never ask what one allows.
EVERY_KIND = {
    **extensions.EXTENDED,
    **{name: each.map(Structure) for name, each in structures.ALONE.items()},
    **{shape: schemas.schemas(shape) for shape in schemas.SHAPES},
    "regex": patterns.regexes(),
    "grammar": patterns.grammars(),
    "fields": extensions.fields(),
    "long count": st.one_of(*rule_boundaries.LONG_COUNTS.values()),
    "options": st.one_of(*styles.STYLED.values()),
}


def any_order_of(*main: moves.Move) -> Plan:
    def plan(trace: Trace) -> None:
        matcher = trace.new()
        moves.play(matcher, moves.repertoire(trace, *main))
        moves.conclude(matcher)

    return plan


@clauses("state.rollback-restores")
def test_rollback_restores(search: MatcherSearch) -> None:
    search(any_constraint(), any_order_of(moves.rollback, moves.finish))


@clauses("state.rollback-restores")
def test_rollback_forgets_what_masks_cached(search: MatcherSearch) -> None:
    def change_course(trace: Trace) -> None:
        matcher = trace.new()
        for _ in range(3):
            moves.redraft(matcher)

    search(branching_schemas() | documents(), change_course, share=1.5, traces=3)


@clauses("state.rollback-restores")
def test_each_kind_of_constraint_survives_detours(search: MatcherSearch) -> None:
    search.travel(EVERY_KIND, detours.with_detours(), rounds=3)


@clauses("state.rollback-restores")
def test_rollback_by_thousands_of_tokens(search: MatcherSearch) -> None:
    search.travel_far(long.OUTPUTS, detours.with_detours(detours.back_and_forth))


@clauses("state.reset-is-fresh")
def test_reset_is_fresh(search: MatcherSearch) -> None:
    search(any_constraint(), any_order_of(moves.reset, moves.finish))


@clauses("state.mask-is-pure")
def test_asking_changes_nothing(search: MatcherSearch) -> None:
    search(any_constraint(), any_order_of(moves.mask, moves.flags, moves.decode))


@clauses("state.masks-agree")
def test_every_call_for_a_mask_gives_the_same(search: MatcherSearch) -> None:
    search(any_constraint(), any_order_of(moves.mask_otherwise), share=0.4, traces=3)


@clauses("state.copies-independent")
def test_one_call_changes_each_matcher_as_its_own_would(search: MatcherSearch) -> None:
    def serve_a_batch(trace: Trace) -> None:
        matchers = [trace.new() for _ in range(3)]
        for matcher in matchers:
            moves.play(matcher, [moves.advance], most=2)
        for _ in range(trace.rng.randint(1, 5)):
            moves.step_together(matchers)
        for matcher in matchers:
            moves.conclude(matcher)

    search(any_constraint(), serve_a_batch, share=0.5, traces=2)


@clauses("state.copies-independent")
def test_a_batch_of_matchers_in_any_state(search: MatcherSearch) -> None:
    """More matchers than threads. Some have stopped, which the call may refuse but must survive."""

    def mask_a_crowd(trace: Trace) -> None:
        matchers = [trace.new() for _ in range(trace.rng.choice([2, 5, 9]))]
        states = [moves.mask, moves.advance, moves.advance, moves.refuse]
        for matcher in matchers:
            trace.rng.choice(states if trace.chance(0.8) else [moves.finish])(matcher)
        for _ in range(2):
            matchers[0].mask_together(matchers[1:])
            tokens = [[*each.rest(), trace.stop()][0] for each in matchers]
            matchers[0].together("accept_together", matchers[1:], tokens)

    search(any_constraint(), mask_a_crowd, share=0.4, traces=1)


@pytest.mark.parametrize("forked", [True, False])
@clauses("state.copies-independent")
def test_copies_do_not_affect_each_other(search: MatcherSearch, forked: bool) -> None:
    def interleave(trace: Trace) -> None:
        first, repertoire = trace.new(), moves.repertoire(trace)
        moves.play(first, repertoire, most=2)
        matchers = [first, *(first.fork() if forked else trace.new() for _ in range(2))]
        for matcher in trace.rng.choices(matchers, k=5):
            moves.play(matcher, repertoire, most=2)
        first.mask_together(matchers[1:] if trace.chance(0.5) else [])
        for matcher in matchers:
            moves.conclude(matcher)

    search(any_constraint(), interleave, share=0.7, traces=2)


@clauses("state.round-trips")
def test_a_serialised_grammar_behaves_the_same(search: MatcherSearch) -> None:
    def use_the_loaded_grammar(trace: Trace) -> None:
        matcher = trace.new("new_reloaded")
        moves.play(matcher, moves.repertoire(trace, moves.decode))
        moves.conclude(matcher)

    search(any_constraint(), use_the_loaded_grammar, share=0.7, traces=2)


@pytest.mark.parametrize("how", ["new_reloaded", "new_reprinted", "new_embedded"])
@clauses("state.round-trips")
def test_each_kind_of_grammar_round_trips(search: MatcherSearch, how: OpName) -> None:
    search.travel(EVERY_KIND, detours.made_by(how), rounds=2)


@clauses("state.compiles-alike")
def test_one_compiler_serves_near_copies(search: MatcherSearch) -> None:
    search.travel(EVERY_KIND | {"plain": any_constraint()}, detours.after_near_copies, rounds=3)


@clauses("state.reports-are-true")
def test_a_matcher_knows_where_it_is(search: MatcherSearch) -> None:
    search(any_constraint(), any_order_of(moves.report, moves.finish), share=0.5, traces=3)


@clauses("state.reports-are-true")
def test_captures_and_temperatures(search: MatcherSearch) -> None:
    search.travel({"fields": extensions.fields()}, detours.reporting, rounds=40)


@clauses("state.round-trips")
def test_a_serialised_matcher_behaves_the_same(search: MatcherSearch) -> None:
    search(documents(), any_order_of(moves.reload, moves.rollback), share=0.4)


@clauses("state.forced-text-is-forced")
def test_jump_forward_text_is_forced(search: MatcherSearch) -> None:
    search(any_constraint(), any_order_of(moves.jump_forward))


@clauses("state.forced-text-is-forced")
def test_jump_forward_text_can_end_inside_a_character(search: MatcherSearch) -> None:
    search(spelled_alike(), any_order_of(moves.jump_forward), share=0.2)


@clauses("state.answers-in-time")
def test_every_call_answers(search: MatcherSearch) -> None:
    search(any_constraint(), any_order_of(*moves.SIDE_MOVES))


@clauses("state.answers-in-time")
def test_any_call_can_follow_any_other(search: MatcherSearch) -> None:
    search(documents(), orders.each_after_each, traces=6)
