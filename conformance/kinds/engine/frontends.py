"""Fits scenarios to an engine that runs as a server, and spreads them over its APIs."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ...core.contract import family
from .case import EOS, Request, Scenario
from .generate import OTHER_STOPS

DRAFTS = 3
TOOL_CALL = Request((EOS,), tool_call=True)


def for_a_server(
    scenarios: Iterable[Scenario], apis: tuple[str, ...], clauses: tuple[str, ...]
) -> Iterator[Scenario]:
    for number, scenario in enumerate(map(_with_shared_settings, scenarios)):
        requests = scenario.requests
        ways = [requests, *([over_grpc(scenario).requests] if "grpc" in apis else [])]
        if family(clauses[0]) != "admit":
            yield replace(scenario, requests=ways[number % len(ways)])
        else:  # each route has its own validation, and all of them feed one engine
            yield from (replace(scenario, requests=each) for each in ways)
            before = requests[:-1] if ways[1:] and requests[1:] else (TOOL_CALL,)
            yield replace(scenario, requests=(*before, ways[-1][-1]), in_turn=True)


def _with_shared_settings(scenario: Scenario) -> Scenario:
    """Any other setting means another server, which takes seconds to start."""
    stop_ids, drafts = OTHER_STOPS if scenario.stop_ids else (), DRAFTS if scenario.drafts else 0
    return replace(scenario, stop_ids=stop_ids, drafts=drafts, force_preemption=False)


def over_grpc(scenario: Scenario) -> Scenario:
    """With each request that gRPC can carry sent that way."""
    moved = (replace(r, grpc=not (r.tool_call or r.route)) for r in scenario.requests)
    return replace(scenario, requests=tuple(moved))
