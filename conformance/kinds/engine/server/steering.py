"""From a scenario's requests to a server's: which id plays each part, and with what bias."""

from collections.abc import Iterator
from itertools import product

from conformance.core.constraint import Raw
from conformance.targets.http.api import PUSH, Ask
from conformance.targets.http.capabilities import MOST_STOP_IDS, Survey
from ..case import EOS, ORDINARY, SPECIAL, Request, Scenario

Cast = dict[int, int]  # the server's id for each of a scenario's

LONGEST, UNSTEERED = 128, 48  # tokens
MOST_INVISIBLE = 4
STEP = 128  # between two ranks, and more than any model's logits span


def lures_control(scenario: Scenario, request: Request) -> bool:
    return SPECIAL not in scenario.stops(request) and SPECIAL in dict(request.lures).values()


def is_castable(scenario: Scenario) -> bool:
    requested = {token for each in scenario.requests for token in each.stop_ids}
    return {*scenario.stop_ids} <= {SPECIAL} and requested <= {SPECIAL, ORDINARY}


def casts(scenario: Scenario, survey: Survey) -> list[Cast] | str:
    """One for each id that can play a part, or else why there is none."""
    stop_ids, invisible = survey.stop_ids, survey.invisible
    requested = {token for each in scenario.requests for token in each.stop_ids}
    used = {t for each in scenario.requests for t in (*each.script, *dict(each.lures).values())}
    if requested and not survey.takes_stop_ids:
        return "it takes no stop ids in a request"
    parts = {EOS: stop_ids[:1]} if stop_ids else {}
    if ORDINARY in requested:
        parts[ORDINARY] = [survey.letter]
    if SPECIAL in used and SPECIAL in scenario.stop_ids:
        parts[SPECIAL] = stop_ids[1:MOST_STOP_IDS]
    elif SPECIAL in used | requested:
        parts[SPECIAL] = invisible[:: max(1, -(-len(invisible) // MOST_INVISIBLE))]
    if not all(parts.values()):
        kind = "second stop id" if SPECIAL in scenario.stop_ids else "control token"
        return f"no {kind} was found among the {survey.tried} ids that were tried"
    return [dict(zip(parts, ids, strict=True)) for ids in product(*parts.values())]


def steer(scenario: Scenario, request: Request, cast: Cast, survey: Survey) -> Ask:
    limit = request.max_tokens or min(3 * len(request.script) + 24, LONGEST)
    if survey.unsteered:
        bias, penalty, limit = dict[int, int](), 0, UNSTEERED
    elif isinstance(request.constraint, Raw) or not survey.enforces:
        bias, penalty, limit = {survey.letter: PUSH}, 0, 4  # which shows whether anything holds
    elif survey.api.exact and not lures_control(scenario, request):
        bias, penalty = _in_rounds(list(dict.fromkeys(_wishes(request, cast, survey))), limit)
    elif request.constraint:
        bias, penalty = _in_tiers(scenario, request, cast, survey), 0
    else:
        bias, penalty, limit = {survey.letter: PUSH}, 0, min(limit, 4)
    return Ask(
        limit,
        bias,
        penalty,
        request.constraint,
        tuple(cast[token] for token in request.stop_ids if survey.enforces),
        request.stop_string,
        request.ignore_eos,
        stream=request.stream or request.cancel_at is not None,
    )


def _wishes(request: Request, cast: Cast, survey: Survey) -> Iterator[int]:
    """The script with its lures, a character at a time."""
    for place, due in enumerate(request.script):
        ahead = bytes(token for token in request.script[place : place + 4] if token < EOS)
        for token in (*(lure for at, lure in request.lures if at == place), due):
            if token in cast:
                yield cast[token]
            elif token < 0x80:
                yield from survey.spell(chr(token))
            elif 0xC0 <= token < EOS:
                yield from survey.spell(ahead.decode(errors="ignore")[:1])
        if due >= EOS:
            return


def _in_rounds(wishes: list[int], limit: int) -> tuple[dict[int, int], int]:
    """It says the first wish that is allowed, and that one then goes to the back of the line."""
    penalty = STEP * len(wishes)
    return {
        token: penalty * (limit + 1) - STEP * rank for rank, token in enumerate(wishes)
    }, penalty


def _in_tiers(scenario: Scenario, request: Request, cast: Cast, survey: Survey) -> dict[int, int]:
    """A bias of at most 100 leaves room for one token that surely wins, and for punctuation."""
    bias = survey.punctuation
    if lures_control(scenario, request):  # it wins wherever the string cannot be closed
        bias |= {token: PUSH for token in bias if survey.pieces[token] == b'"'}
        bias[cast[SPECIAL]] = PUSH * 7 // 10
    # Where a limit or a stop string may cut the reply, a leak could not be told from that.
    if not (request.max_tokens or request.stop_string):
        stops = (t for t in (*dict(request.lures).values(), *request.script) if t in cast)
        if (stop := next((t for t in stops if t in scenario.stops(request)), None)) is not None:
            bias[cast[stop]] = PUSH
    return bias
