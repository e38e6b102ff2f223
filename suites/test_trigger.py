"""Lazy tags leave text free until a trigger, and constrain it from the very next byte."""

from random import Random

import pytest

from conformance.core.constraint import Constraint
from conformance.core.operations import OpName
from conformance.kinds.engine.case import Scenario
from conformance.kinds.engine.generate import served, valid, with_adversarial_tokens
from conformance.kinds.engine.search import EngineSearch
from conformance.kinds.matcher.generate import moves
from conformance.kinds.matcher.generate.trace import Trace
from conformance.kinds.matcher.search import MatcherSearch
from conformance.strategies.constraints import lazy_tags, single_tags

from .marks import clauses, through_validation


@clauses("trigger.free-before", "trigger.enforced-after")
def test_text_is_free_until_a_trigger_and_no_further(search: MatcherSearch) -> None:
    def decode(trace: Trace) -> None:
        matcher = trace.new()
        matcher.accept_watching(matcher.rest())

    search(lazy_tags(), decode, share=2, traces=3)


@clauses("trigger.enforced-after")
def test_a_wrong_token_after_a_trigger_is_refused(search: MatcherSearch) -> None:
    def offer_a_wrong_token(trace: Trace) -> None:
        matcher = trace.new()
        matcher.accept(matcher.wrong(trace.prefix(matcher.rest())))

    search(lazy_tags(), offer_a_wrong_token, share=0.5)


@pytest.mark.parametrize("call", ["accept_batch", "accept_all", "accept_text", "validate"])
@clauses("trigger.awaiting-is-not-terminated")
def test_a_batch_that_begins_while_awaiting_is_checked(search: MatcherSearch, call: OpName) -> None:
    def go_wrong_inside_a_tag(trace: Trace) -> None:
        matcher = trace.new()
        matcher.ask(call, matcher.wrong(trace.prefix(matcher.rest())))
        matcher.mask()

    search(lazy_tags(), go_wrong_inside_a_tag, share=0.4)


@clauses("trigger.rearms")
def test_the_grammar_awaits_again(search: MatcherSearch) -> None:
    def trigger_twice(trace: Trace) -> None:
        matcher = trace.new()
        tag = matcher.rest()
        if trace.chance(0.4):
            matcher.accept(tag)
        else:
            matcher.accept(trace.prefix(tag))
            trace.rng.choice([moves.rollback, moves.reset])(matcher)
        matcher.accept_watching(matcher.rest())

    search(lazy_tags(), trigger_twice, traces=3)


@clauses("trigger.shapes-agree")
def test_both_shapes_give_one_language(search: MatcherSearch) -> None:
    def decode_in_the_other_shape(trace: Trace) -> None:
        matcher = trace.new("new_reshaped")
        matcher.accept_watching(matcher.rest())

    search(lazy_tags(options=False), decode_in_the_other_shape, share=0.5, traces=2)


@through_validation
@clauses("trigger.free-before", "trigger.enforced-after", "trigger.shapes-agree")
def test_an_engine_serves_tags_in_either_shape(engine: EngineSearch, validated: bool) -> None:
    def plan(tags: Constraint, rng: Random) -> Scenario:
        return served(rng, with_adversarial_tokens(valid(tags, rng), rng))

    engine(lazy_tags(options=False), plan, share=1.5)


def adversarial_scenario(tag: Constraint, rng: Random) -> Scenario:
    return Scenario((with_adversarial_tokens(valid(tag, rng), rng),))


@clauses("trigger.free-before", "trigger.enforced-after")
def test_a_servers_lazy_grammar_holds_from_its_trigger(server: EngineSearch) -> None:
    server(single_tags("@#%~^;=&"), adversarial_scenario, share=2)


@clauses("state.answers-in-time")
def test_a_server_survives_triggers_that_look_like_control_tokens(server: EngineSearch) -> None:
    server(single_tags("<>|[]/_es"), adversarial_scenario, share=2)
