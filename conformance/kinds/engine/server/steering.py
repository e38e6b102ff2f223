"""Turns a scenario's requests into a server's: maps the token ids, and chooses their biases."""

from collections.abc import Iterator
from itertools import product

from ....core.constraint import Raw
from ....targets.http.api import PUSH, ApiRequest
from ....targets.http.capabilities import MOST_STOP_IDS, CapabilityProbe
from ..case import EOS, ORDINARY, SPECIAL, Request, Scenario

IdMap = dict[int, int]  # the server's id for each of a scenario's

LONGEST, UNSTEERED = 128, 48  # token limits: with steering, and without
MOST_INVISIBLE = 4  # control tokens to try
STEP = 128  # of bias between two preferences: more than any model's logits span


def pushes_control_token(scenario: Scenario, request: Request) -> bool:
    adversarial = dict(request.adversarial_tokens).values()
    return SPECIAL in adversarial and SPECIAL not in scenario.stops(request)


def can_map_ids(scenario: Scenario) -> bool:
    requested = {token for each in scenario.requests for token in each.stop_ids}
    return {*scenario.stop_ids} <= {SPECIAL} and requested <= {SPECIAL, ORDINARY}


def _tokens_of(request: Request) -> tuple[int, ...]:
    return *dict(request.adversarial_tokens).values(), *request.script


def id_maps(scenario: Scenario, capabilities: CapabilityProbe) -> list[IdMap] | str:
    """Each way to map the scenario's ids to the server's, or the reason why there is none."""
    stop_ids, invisible = capabilities.stop_ids, capabilities.invisible
    requested = {token for each in scenario.requests for token in each.stop_ids}
    used = {token for each in scenario.requests for token in _tokens_of(each)}
    if requested and not capabilities.takes_stop_ids:
        return "it takes no stop ids in a request"
    choices = {EOS: stop_ids[:1]} if stop_ids else {}
    if ORDINARY in requested:
        choices[ORDINARY] = [capabilities.letter]
    if SPECIAL in used and SPECIAL in scenario.stop_ids:
        choices[SPECIAL] = stop_ids[1:MOST_STOP_IDS]
    elif SPECIAL in used | requested:
        choices[SPECIAL] = invisible[:: max(1, -(-len(invisible) // MOST_INVISIBLE))]
    if not all(choices.values()):
        kind = "second stop id" if SPECIAL in scenario.stop_ids else "control token"
        return f"no {kind} was found among the {capabilities.tried} ids that were tried"
    return [dict(zip(choices, ids, strict=True)) for ids in product(*choices.values())]


def steer(
    scenario: Scenario, request: Request, id_map: IdMap, capabilities: CapabilityProbe
) -> ApiRequest:
    limit = request.max_tokens or min(3 * len(request.script) + 24, LONGEST)
    if capabilities.unsteered:
        bias, penalty, limit = dict[int, int](), 0, UNSTEERED
    elif isinstance(request.constraint, Raw) or not capabilities.enforces:
        bias, penalty, limit = {capabilities.letter: PUSH}, 0, 4  # shows if anything is masked
    elif capabilities.api.exact and not pushes_control_token(scenario, request):
        preferences = list(dict.fromkeys(_preferences(request, id_map, capabilities)))
        bias, penalty = _in_rounds(preferences, limit)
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


def _preferences(request: Request, id_map: IdMap, capabilities: CapabilityProbe) -> Iterator[int]:
    """The server's ids for the script, a character at a time, after any adversarial tokens."""
    for place, due in enumerate(request.script):
        ahead = bytes(token for token in request.script[place : place + 4] if token < EOS)
        adversarial = [token for at, token in request.adversarial_tokens if at == place]
        for token in (*adversarial, due):
            if token in id_map:
                yield id_map[token]
            elif token < 0x80:
                yield from capabilities.spell(chr(token))
            elif 0xC0 <= token < EOS:
                yield from capabilities.spell(ahead.decode(errors="ignore")[:1])
        if due >= EOS:
            return


def _in_rounds(preferences: list[int], limit: int) -> tuple[dict[int, int], int]:
    """A bias and a penalty: the first allowed preference wins, and then goes to the back."""
    penalty = STEP * len(preferences)
    bias = {token: penalty * (limit + 1) - STEP * rank for rank, token in enumerate(preferences)}
    return bias, penalty


def _in_tiers(
    scenario: Scenario, request: Request, id_map: IdMap, capabilities: CapabilityProbe
) -> dict[int, int]:
    """A bias of at most 100 leaves room for one token that surely wins, and for punctuation."""
    bias = capabilities.punctuation
    if pushes_control_token(scenario, request):  # it wins wherever the string cannot be closed
        bias |= {token: PUSH for token in bias if capabilities.pieces[token] == b'"'}
        bias[id_map[SPECIAL]] = PUSH * 7 // 10
    # A reply that a limit or a stop string cuts would look like a leak, so push no stop id then.
    if not (request.max_tokens or request.stop_string):
        stops = [t for t in _tokens_of(request) if t in id_map and t in scenario.stops(request)]
        if stops:
            bias[id_map[stops[0]]] = PUSH
    return bias
