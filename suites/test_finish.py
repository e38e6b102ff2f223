"""However a request ends, the reply gives the true reason, and no other request is affected."""

from collections.abc import Callable
from random import Random

import pytest
from hypothesis import strategies as st
from msgspec.structs import replace

from conformance.core.constraint import Constraint
from conformance.core.constraint.controls import CONTROLS
from conformance.kinds.engine.case import EOS, Penalty, Request, Scenario
from conformance.kinds.engine.generate import adversarial, served, unconstrained, valid
from conformance.kinds.engine.search import EngineSearch
from conformance.strategies.constraints import closed_strings, documents

from .marks import clauses

batches = st.lists(documents(), min_size=2, max_size=4)
PENALTIES: list[tuple[Penalty, float]] = [
    ("frequency_penalty", 2),
    ("presence_penalty", -2),
    ("repetition_penalty", 1.5),
]


def mixed(constraints: list[Constraint], rng: Random) -> list[Request]:
    requests = [adversarial(each, rng) for each in constraints]
    requests += [unconstrained(rng) for _ in range(rng.choice([0, 1, 2]))]
    return rng.sample(requests, len(requests))


def limited(constraint: Constraint, rng: Random) -> Request:
    end = (request := valid(constraint, rng)).script.index(EOS)
    return replace(request, max_tokens=max(rng.choice([end, end + 1, rng.randint(0, end)]), 1))


def cut_short(constraint: Constraint, rng: Random) -> Request:
    request = valid(constraint, rng)
    text = bytes(request.script[: request.script.index(EOS)]).decode()
    start = rng.randrange(len(text) or 1)
    return replace(request, stop_string=text[start : start + 2] or "?")


ENDINGS: dict[str, Callable[[Constraint, Random], Request]] = {
    "stop id": valid,
    "limit": limited,
    "stop string": cut_short,
}


@clauses("finish.stop-means-valid")
def test_what_ends_on_a_stop_id_is_valid(engine: EngineSearch) -> None:
    engine(
        documents(), lambda constraint, rng: served(rng, adversarial(constraint, rng)), share=0.5
    )


@clauses("finish.length-is-reported")
def test_a_cut_at_the_limit_is_reported(engine: EngineSearch) -> None:
    engine(documents(), lambda constraint, rng: served(rng, limited(constraint, rng)))


@clauses("finish.stop-string-is-reported")
def test_a_cut_by_a_stop_string_can_be_told(engine: EngineSearch) -> None:
    engine(documents(), lambda constraint, rng: served(rng, cut_short(constraint, rng)), share=0.7)


@pytest.mark.parametrize("ending", ENDINGS)
@clauses("finish.stream-agrees")
def test_a_server_ends_a_stream_as_it_ends_a_whole_reply(server: EngineSearch, ending: str) -> None:
    def plan(constraint: Constraint, rng: Random) -> Scenario:
        return Scenario((replace(ENDINGS[ending](constraint, rng), stream=True),))

    server(closed_strings() | documents(), plan, share=0.5)


@clauses("finish.cancel-is-clean")
def test_a_request_is_cancelled_at_any_step(engine: EngineSearch) -> None:
    def plan(constraints: list[Constraint], rng: Random) -> Scenario:
        requests = mixed(constraints, rng)
        chosen = requests[index := rng.randrange(len(requests))]
        requests[index] = replace(chosen, cancel_at=rng.randrange(chosen.script.index(EOS) + 1))
        return served(rng, *requests, force_preemption=rng.random() < 0.3)

    engine(batches, plan, share=0.7)


@clauses("finish.requests-isolated")
def test_each_mask_stays_with_its_request(engine: EngineSearch) -> None:
    def plan(constraints: list[Constraint], rng: Random) -> Scenario:
        return served(rng, *mixed(constraints, rng), force_preemption=rng.random() < 0.5)

    engine(batches, plan, share=1.5)


@clauses("finish.options-survive")
def test_options_cause_no_error(engine: EngineSearch) -> None:
    def plan(constraint: Constraint, rng: Random) -> Scenario:
        end = (request := valid(constraint, rng)).script.index(EOS)
        early, late = (replace(request, min_tokens=n) for n in (rng.randint(0, end), end + 2))
        endless = replace(request, ignore_eos=True)
        beams = Scenario((request,), beams=2)
        return rng.choice([*(served(rng, each) for each in (early, late, endless, endless)), beams])

    engine(documents(), plan, share=2)


@clauses("finish.options-survive")
def test_min_tokens_may_lie_past_the_end_of_the_output(engine: EngineSearch) -> None:
    def plan(constraint: Constraint, rng: Random) -> Scenario:
        end = (request := valid(constraint, rng)).script.index(EOS)
        return served(rng, replace(request, min_tokens=end + rng.randint(1, 3)))

    closed = CONTROLS["regex"][0]  # after whose output only a stop id may come
    engine.serve([plan(closed, Random(engine.seed)), *engine.drawn(documents(), plan, share=0.4)])


@clauses("finish.options-survive")
def test_biases_and_penalties_leave_the_mask_in_force(engine: EngineSearch) -> None:
    def plan(constraint: Constraint, rng: Random) -> Scenario:
        request = adversarial(constraint, rng)
        pushed = {token: 100 for _, token in request.adversarial_tokens[:3]}
        bias = {rng.choice(request.script): -100, EOS: rng.choice([100, -100])} | pushed
        penalties = tuple(rng.sample(PENALTIES, rng.randint(0, len(PENALTIES))))
        biased = tuple(bias.items()) if rng.random() < 0.7 else ()
        return served(rng, replace(request, bias=biased, penalties=penalties))

    engine(documents(), plan, share=0.5)
