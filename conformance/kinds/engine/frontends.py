"""Fits scenarios to an engine that runs as a server, and spreads them over its APIs."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ...core.contract import family
from .case import Request, Scenario, plain_scenario
from .generate import OTHER_STOPS

DRAFTS = 3


def for_a_server(
    scenarios: Iterable[Scenario], apis: tuple[str, ...], clauses: tuple[str, ...]
) -> Iterator[Scenario]:
    for number, scenario in enumerate(map(_with_shared_settings, scenarios)):
        requests = scenario.requests
        if "grpc" not in apis or requests[0].route:
            yield scenario
        elif family(clauses[0]) != "admit":
            yield replace(scenario, requests=_over_grpc(requests)) if number % 2 else scenario
        else:  # each API has its own validation, and both feed one engine
            yield scenario
            yield replace(scenario, requests=_over_grpc(requests))
            before = requests[:-1] or plain_scenario("format_tags").requests
            yield replace(scenario, requests=(*before, *_over_grpc(requests[-1:])), in_turn=True)


def _with_shared_settings(scenario: Scenario) -> Scenario:
    """Any other setting means another server, which takes seconds to start."""
    stop_ids, drafts = OTHER_STOPS if scenario.stop_ids else (), DRAFTS if scenario.drafts else 0
    return replace(scenario, stop_ids=stop_ids, drafts=drafts, force_preemption=False)


def _over_grpc(requests: tuple[Request, ...]) -> tuple[Request, ...]:
    return tuple(replace(each, grpc=True) for each in requests)
