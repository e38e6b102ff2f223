"""A stop id comes out when the output is complete, and never before."""

from random import Random

import pytest
from msgspec.structs import replace

from conformance.core.constraint import Constraint
from conformance.core.operations import StopIdSource
from conformance.kinds.engine.case import EOS, ORDINARY, SPECIAL, Scenario
from conformance.kinds.engine.generate import (
    OTHER_STOPS,
    adversarial_in_string,
    served,
    valid,
    with_adversarial_tokens,
)
from conformance.kinds.engine.search import EngineSearch
from conformance.kinds.matcher.generate.trace import Trace
from conformance.kinds.matcher.search import MatcherSearch
from conformance.strategies.constraints import (
    any_constraint,
    closed_strings,
    documents,
    json_strings,
)

from .marks import clauses, each_stop_id_source


def push_every_stop_id_at_every_point(trace: Trace) -> None:
    matcher = trace.new()
    for token in matcher.rest():
        matcher.ask("sample", trace.stop_ids)
        matcher.accept([token])
    matcher.ask("sample", trace.stop_ids)
    matcher.accept([trace.stop()])


@each_stop_id_source
@clauses("stop.masked-until-complete", "stop.allowed-when-complete", "stop.every-id-ends")
def test_no_stop_id_is_sampled_inside_an_open_string(
    search: MatcherSearch, stop_id_source: StopIdSource
) -> None:
    search(
        json_strings(),
        push_every_stop_id_at_every_point,
        stop_id_source=stop_id_source,
        share=0.4,
        traces=2,
    )


@each_stop_id_source
@clauses("stop.masked-until-complete", "stop.allowed-when-complete", "stop.every-id-ends")
def test_stop_ids_are_sampled_only_once_complete(
    search: MatcherSearch, stop_id_source: StopIdSource
) -> None:
    search(
        any_constraint(), push_every_stop_id_at_every_point, stop_id_source=stop_id_source, traces=2
    )


@each_stop_id_source
@clauses("stop.masked-until-complete")
def test_an_early_stop_id_is_refused(search: MatcherSearch, stop_id_source: StopIdSource) -> None:
    def offer_a_stop_id(trace: Trace) -> None:
        matcher = trace.new()
        matcher.accept_watching(trace.prefix(matcher.rest()))
        matcher.accept([trace.rng.choice(trace.stop_ids)])

    search(documents(), offer_a_stop_id, stop_id_source=stop_id_source, traces=3)


@clauses("stop.default-loading")
def test_other_stop_ids_are_masked_when_it_is_not_told(search: MatcherSearch) -> None:
    search.only(
        "a special stop id besides the tokenizer's",
        lambda vocabulary, stop_ids: any(
            token != vocabulary.eos and vocabulary.kind(token) == "special" for token in stop_ids
        ),
    )
    search(
        documents(),
        push_every_stop_id_at_every_point,
        stop_id_source="default",
        share=0.5,
        traces=2,
    )


@each_stop_id_source
@clauses("stop.answers-agree")
def test_mask_validate_and_accept_agree(
    search: MatcherSearch, stop_id_source: StopIdSource
) -> None:
    def ask_each_way(trace: Trace) -> None:
        matcher, stop = trace.new(), trace.rng.choice(trace.stop_ids)
        rest = matcher.rest()
        matcher.accept(rest if trace.chance(0.8) else trace.prefix(rest))
        matcher.mask()
        matcher.ask("validate", [stop])
        matcher.accept([stop])

    search(any_constraint(), ask_each_way, stop_id_source=stop_id_source, share=0.5)


@pytest.mark.parametrize("stop", [EOS, *OTHER_STOPS])
@clauses("stop.masked-until-complete", "stop.allowed-when-complete", "stop.every-id-ends")
def test_an_engine_stops_only_on_a_complete_output(engine: EngineSearch, stop: int) -> None:
    def plan(constraint: Constraint, rng: Random) -> Scenario:
        request = with_adversarial_tokens(
            valid(constraint, rng, rng.choice([EOS, stop])), rng, (stop,)
        )
        if stop != EOS and rng.random() < 0.4:
            return served(rng, replace(request, stop_ids=(stop,)))
        return served(rng, request, stop_ids=() if stop == EOS else (stop,))

    engine(json_strings() | documents(), plan, share=0.7)


@clauses("stop.masked-until-complete", "stop.allowed-when-complete", "stop.every-id-ends")
def test_a_models_files_may_disagree_on_its_stop_ids(engine: EngineSearch) -> None:
    def plan(constraint: Constraint, rng: Random) -> Scenario:
        request = valid(constraint, rng, rng.choice([EOS, SPECIAL]))
        request = with_adversarial_tokens(request, rng, (EOS, SPECIAL))
        return served(rng, request, stop_ids=(SPECIAL,), lists_eos=False)

    engine(json_strings() | documents(), plan, share=0.4)


@pytest.mark.parametrize("stop", [EOS, SPECIAL, ORDINARY])
@clauses("stop.masked-until-complete", "stop.allowed-when-complete", "stop.every-id-ends")
def test_a_server_masks_each_stop_id_inside_a_string(server: EngineSearch, stop: int) -> None:
    def plan(constraint: Constraint, rng: Random) -> Scenario:
        request = adversarial_in_string(valid(constraint, rng, stop), stop)
        request = replace(request, stop_ids=(stop,) if stop == ORDINARY else ())
        return Scenario((request,), stop_ids=(stop,) if stop == SPECIAL else ())

    server(closed_strings(), plan, share=0.2)


@clauses("stop.default-loading")
def test_a_library_that_its_caller_told_nothing(engine: EngineSearch) -> None:
    def plan(constraint: Constraint, rng: Random) -> Scenario:
        request = with_adversarial_tokens(valid(constraint, rng), rng, OTHER_STOPS[:1])
        return Scenario((request,), stop_ids=OTHER_STOPS[:1], passes_stop_ids=False)

    engine(json_strings() | documents(), plan, share=0.7)
