"""From a scenario's requests to a server's: which id plays each part, and with what bias."""

from collections.abc import Iterator
from itertools import product

from conformance.core.constraint import Raw
from conformance.targets.http.api import PUSH, ApiRequest
from conformance.targets.http.capabilities import MOST_STOP_IDS, CapabilityProbe
from ..case import EOS, ORDINARY, SPECIAL, Request, Scenario

IdMap = dict[int, int]  # the server's id for each of a scenario's

LONGEST, UNSTEERED = 128, 48  # tokens
MOST_INVISIBLE = 4
STEP = 128  # between two ranks, and more than any model's logits span


def pushes_control_token(scenario: Scenario, request: Request) -> bool:
    return (
        SPECIAL not in scenario.stops(request)
        and SPECIAL in dict(request.adversarial_tokens).values()
    )


def can_map_ids(scenario: Scenario) -> bool:
    requested = {token for each in scenario.requests for token in each.stop_ids}
    return {*scenario.stop_ids} <= {SPECIAL} and requested <= {SPECIAL, ORDINARY}


def id_maps(scenario: Scenario, capabilities: CapabilityProbe) -> list[IdMap] | str:
    """One for each id that can play a part, or else why there is none."""
    stop_ids, invisible = capabilities.stop_ids, capabilities.invisible
    requested = {token for each in scenario.requests for token in each.stop_ids}
    used = {
        t
        for each in scenario.requests
        for t in (*each.script, *dict(each.adversarial_tokens).values())
    }
    if requested and not capabilities.takes_stop_ids:
        return "it takes no stop ids in a request"
    parts = {EOS: stop_ids[:1]} if stop_ids else {}
    if ORDINARY in requested:
        parts[ORDINARY] = [capabilities.letter]
    if SPECIAL in used and SPECIAL in scenario.stop_ids:
        parts[SPECIAL] = stop_ids[1:MOST_STOP_IDS]
    elif SPECIAL in used | requested:
        parts[SPECIAL] = invisible[:: max(1, -(-len(invisible) // MOST_INVISIBLE))]
    if not all(parts.values()):
        kind = "second stop id" if SPECIAL in scenario.stop_ids else "control token"
        return f"no {kind} was found among the {capabilities.tried} ids that were tried"
    return [dict(zip(parts, ids, strict=True)) for ids in product(*parts.values())]


def steer(
    scenario: Scenario, request: Request, id_map: IdMap, capabilities: CapabilityProbe
) -> ApiRequest:
    limit = request.max_tokens or min(3 * len(request.script) + 24, LONGEST)
    if capabilities.unsteered:
        bias, penalty, limit = dict[int, int](), 0, UNSTEERED
    elif isinstance(request.constraint, Raw) or not capabilities.enforces:
        bias, penalty, limit = (
            {capabilities.letter: PUSH},
            0,
            4,
        )  # which shows whether anything holds
    elif capabilities.api.exact and not pushes_control_token(scenario, request):
        bias, penalty = _in_rounds(
            list(dict.fromkeys(_wishes(request, id_map, capabilities))), limit
        )
    elif request.constraint:
        bias, penalty = _in_tiers(scenario, request, id_map, capabilities), 0
    else:
        bias, penalty, limit = {capabilities.letter: PUSH}, 0, min(limit, 4)
    return ApiRequest(
        limit,
        bias,
        penalty,
        request.constraint,
        tuple(id_map[token] for token in request.stop_ids if capabilities.enforces),
        request.stop_string,
        request.ignore_eos,
        stream=request.stream or request.cancel_at is not None,
    )


def _wishes(request: Request, id_map: IdMap, capabilities: CapabilityProbe) -> Iterator[int]:
    """The script with its lures, a character at a time."""
    for place, due in enumerate(request.script):
        ahead = bytes(token for token in request.script[place : place + 4] if token < EOS)
        for token in (
            *(adversary for at, adversary in request.adversarial_tokens if at == place),
            due,
        ):
            if token in id_map:
                yield id_map[token]
            elif token < 0x80:
                yield from capabilities.spell(chr(token))
            elif 0xC0 <= token < EOS:
                yield from capabilities.spell(ahead.decode(errors="ignore")[:1])
        if due >= EOS:
            return


def _in_rounds(wishes: list[int], limit: int) -> tuple[dict[int, int], int]:
    """It says the first wish that is allowed, and that one then goes to the back of the line."""
    penalty = STEP * len(wishes)
    return {
        token: penalty * (limit + 1) - STEP * rank for rank, token in enumerate(wishes)
    }, penalty


def _in_tiers(
    scenario: Scenario, request: Request, id_map: IdMap, capabilities: CapabilityProbe
) -> dict[int, int]:
    """A bias of at most 100 leaves room for one token that surely wins, and for punctuation."""
    bias = capabilities.punctuation
    if pushes_control_token(scenario, request):  # it wins wherever the string cannot be closed
        bias |= {token: PUSH for token in bias if capabilities.pieces[token] == b'"'}
        bias[id_map[SPECIAL]] = PUSH * 7 // 10
    # Where a limit or a stop string may cut the reply, a leak could not be told from that.
    if not (request.max_tokens or request.stop_string):
        stops = (
            t for t in (*dict(request.adversarial_tokens).values(), *request.script) if t in id_map
        )
        if (stop := next((t for t in stops if t in scenario.stops(request)), None)) is not None:
            bias[id_map[stop]] = PUSH
    return bias
