"""Tokens that are not text are never taken for text, and tokens that are text always are."""

from collections.abc import Callable
from random import Random

from hypothesis import strategies as st

from conformance.core.constraint import Constraint
from conformance.core.operations import StopIdSource
from conformance.kinds.engine.case import SPECIAL, Scenario
from conformance.kinds.engine.generate import adversarial_in_string, valid
from conformance.kinds.engine.search import EngineSearch
from conformance.kinds.matcher.generate.trace import Plan, Trace
from conformance.kinds.matcher.search import MatcherSearch
from conformance.strategies.constraints import (
    any_constraint,
    closed_strings,
    documents,
    json_strings,
    regexes,
)

from .marks import clauses, each_stop_id_source


def push(tokens: Callable[[Trace], list[int]]) -> Plan:
    """A plan that samples with each token as the likeliest, and then offers one to `accept`."""

    def plan(trace: Trace) -> None:
        matcher, favourites = trace.new(), tokens(trace)
        favourites = trace.rng.sample(favourites, min(len(favourites), 4))
        matcher.accept(trace.prefix(matcher.rest()))
        matcher.ask("sample", favourites)
        matcher.accept(favourites[:1])

    return plan


@each_stop_id_source
@clauses("special.never-text")
def test_control_tokens_are_never_sampled(
    search: MatcherSearch, stop_id_source: StopIdSource
) -> None:
    search.only("special tokens besides eos", lambda vocabulary, _: vocabulary.ids("special")[1:])
    plan = push(lambda trace: trace.vocabulary.ids("special"))
    search(json_strings() | regexes() | documents(), plan, stop_id_source=stop_id_source, traces=3)


@each_stop_id_source
@clauses("special.padding-masked")
def test_padding_is_never_sampled(search: MatcherSearch, stop_id_source: StopIdSource) -> None:
    search.only("padding ids", lambda vocabulary, _: vocabulary.ids("padding"))
    plan = push(lambda trace: trace.vocabulary.ids("padding"))
    search(any_constraint(), plan, stop_id_source=stop_id_source, share=0.3, traces=3)


@clauses("special.tail-bits-clear")
def test_bits_past_the_vocabulary_are_clear(search: MatcherSearch) -> None:
    def decode(trace: Trace) -> None:
        matcher = trace.new()
        matcher.accept_watching(matcher.rest())

    search.only("a size not divisible by 32", lambda vocabulary, _: vocabulary.size % 32)
    search(any_constraint(), decode, share=0.5, traces=2)


@clauses("special.added-is-text")
def test_added_tokens_count_as_their_text(search: MatcherSearch) -> None:
    search.only("added tokens that are not special", lambda vocabulary, _: vocabulary.ids("added"))
    search(json_strings() | any_constraint(), push(lambda trace: trace.vocabulary.ids("added")))


@clauses("special.bad-id-refused")
def test_ids_outside_the_vocabulary_are_refused(search: MatcherSearch) -> None:
    def offer_a_bad_id(trace: Trace) -> None:
        matcher, size = trace.new(), trace.vocabulary.size
        matcher.accept(trace.prefix(matcher.rest()))
        legal = [*matcher.rest(), trace.stop()][0]
        # Just outside, at the edges of machine integers, and legal once wrapped around.
        bad = [size, size + trace.rng.randrange(64), -1, 2**31 - 1, legal - size, legal + 2**32]
        token = trace.rng.choice(bad)
        if trace.chance(0.2):
            matcher.draft_masks([token])
        else:
            matcher.ask(trace.rng.choice(["accept", "accept", "accept_batch", "validate"]), [token])

    search(any_constraint(), offer_a_bad_id, share=0.5)


@clauses("special.never-text")
def test_a_server_lets_no_control_token_fill_a_string(server: EngineSearch) -> None:
    def plan(constraint: Constraint, rng: Random) -> Scenario:
        return Scenario((adversarial_in_string(valid(constraint, rng), SPECIAL),))

    server(closed_strings(st.integers(1, 8)), plan, share=0.5)
