"""Smaller scenarios."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import structs

from ...core.constraint import Json, Raw, Regex, as_request
from ...core.constraint.pattern import Text
from ...strategies.simpler.constraints import simpler_constraints
from . import traits
from .case import END_THINK, EOS, ORDINARY, SPECIAL, Request, Scenario
from .reply_checker import start_of

Changes = dict[str, Any]

PLAIN = (Regex(Text("a")), b"a"), (Regex(Text("ab")), b"ab"), (Json({"type": "string"}), b'"a"')


def size(scenario: Scenario) -> tuple[int, ...]:
    requests = scenario.requests
    return (
        len(traits.of_everything(scenario)),
        len(requests),
        len(scenario.stop_ids) + sum(len(r.stop_ids) + len(r.adversarial_tokens) for r in requests),
        sum(len(as_request(each.constraint)[1]) for each in requests if each.constraint),
        sum(len(each.script) + each.drafts_adversarial for each in requests),
        scenario.drafts + sum(token for each in requests for _, token in each.adversarial_tokens),
    )


def smaller(scenario: Scenario) -> Iterator[Scenario]:
    limit = size(scenario)
    for changes in _of_scenario(scenario):
        with suppress(ValueError, msgspec.ValidationError):
            # Only decoding checks all the bounds of a stored case.
            written = msgspec.json.encode(structs.replace(scenario, **changes))
            if size(candidate := msgspec.json.decode(written, type=Scenario)) < limit:
                yield candidate


def _defaults(struct: Scenario | Request) -> Iterator[Changes]:
    fields = (each for each in structs.fields(struct) if not each.required)
    return ({f.name: f.default} for f in fields if getattr(struct, f.name) != f.default)


def _of_scenario(scenario: Scenario) -> Iterator[Changes]:
    requests = scenario.requests
    for index in range(len(requests)) if len(requests) > 1 else ():
        yield {"requests": requests[index : index + 1], "in_turn": False}
        yield {"requests": requests[:index] + requests[index + 1 :]}
    yield from _defaults(scenario)
    yield {"reasoning": None, "requests": tuple(map(_without_reasoning, requests))}
    yield {"reasoning": scenario.reasoning and "gated"}
    yield {"drafts": min(scenario.drafts, 1)}
    yield from ({"stop_ids": (token,)} for token in scenario.stop_ids)
    moved = tuple(token for each in requests for token in each.stop_ids)
    plain = tuple(structs.replace(each, stop_ids=()) for each in requests)
    yield {"stop_ids": (*scenario.stop_ids, *moved), "requests": plain}
    for token in (EOS, SPECIAL):
        swapped = tuple(_with_stop(scenario, each, token) for each in requests)
        yield {"stop_ids": () if token == EOS else (token,), "requests": swapped}
    for index, request in enumerate(requests):
        for changes in _of_request(request):
            with suppress(ValueError):
                (changed := structs.replace(request, **changes)).__post_init__()
                yield {"requests": (*requests[:index], changed, *requests[index + 1 :])}


def _cut(request: Request, start: int, end: int) -> Changes:
    """The changes that remove `script[start:end]`."""
    kept = ((at, token) for at, token in request.adversarial_tokens if not start <= at < end)
    moved = tuple((at - (end - start) if at >= end else at, token) for at, token in kept)
    script = request.script[:start] + request.script[end:]
    return {"script": script or request.script, "adversarial_tokens": moved}


def _reasoning_length(request: Request) -> int:
    return request.script.index(END_THINK) + 1 if END_THINK in request.script else 0


def _without_reasoning(request: Request) -> Request:
    plain = {"prompt": "open", "reasoning_ended": None, "min_tokens": 0}
    return structs.replace(request, **_cut(request, 0, _reasoning_length(request)), **plain)


def _with_stop(scenario: Scenario, request: Request, stop: int) -> Request:
    swap = {token: stop for token in scenario.stops(request) if token > EOS}
    return structs.replace(
        request,
        script=tuple(swap.get(token, token) for token in request.script),
        adversarial_tokens=tuple(
            (place, swap.get(t, t)) for place, t in request.adversarial_tokens
        ),
        stop_ids=tuple(token for token in request.stop_ids if token < EOS),
    )


def _of_request(request: Request) -> Iterator[Changes]:
    script, thought, adversarial = (
        request.script,
        _reasoning_length(request),
        request.adversarial_tokens,
    )
    yield from (each for each in _defaults(request) if "constraint" not in each)
    if request.route:  # such requests are slow, and their findings read best on a whole output
        yield {"route": "chat"}
        yield from ({"constraint": each} for each, _ in PLAIN)
        return
    yield from ({"adversarial_tokens": (pair,)} for pair in adversarial)
    end = next((index for index, token in enumerate(script) if EOS <= token <= ORDINARY), None)
    if request.constraint and end is not None and not isinstance(request.constraint, Raw):
        for constraint, text in PLAIN:
            plain = {"constraint": constraint, "script": (*script[:thought], *text, *script[end:])}
            yield plain | {"adversarial_tokens": ()}
            for place in range(thought, thought + len(text) + 1) if adversarial else ():
                yield plain | {"adversarial_tokens": ((place, adversarial[0][1]),)}
        shortest = start_of(request.constraint).must.example or b""
        yield {"script": (*script[:thought], *shortest, *script[end:]), "adversarial_tokens": ()}
    for simpler in simpler_constraints(request.constraint) if request.constraint else ():
        yield {"constraint": simpler}
    for width in (len(script) // 2, 4, 2, 1):
        for start in reversed(range(0, len(script), width or 1)):
            if end is None or not start <= end < start + width:  # keep the stop id
                yield _cut(request, start, start + width)
