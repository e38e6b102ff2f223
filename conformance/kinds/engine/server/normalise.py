"""From a server's reply to a scenario's terms: bytes, the parts that its ids play, and denials."""

from collections import Counter
from collections.abc import Iterator

from msgspec import field

from conformance.targets.http.api import PUSH, ApiRequest
from conformance.targets.http.capabilities import CapabilityProbe
from conformance.targets.http.responses import ApiResponse
from conformance.targets.transcript import Reply
from ..case import EOS
from .steering import IdMap

RUN_ON = 8  # bytes of white space, which no one token at the end of a document explains


class NormalisedResponse(Reply, kw_only=True):
    """`tokens` has no stop id. Which one ended it, if that is known, is `stop_reason`."""

    limit: int = 0
    spent: int | None = None
    by_stop_id: bool = False
    hides_limit: bool = False  # the server is known to call a cut a stop
    pushed: int | None = None  # the stop id that was by far the likeliest throughout
    # Each a place, and a token that would have won there.
    denied: list[tuple[int, int]] = field(default_factory=list)
    # For each of those, in the server's ids: what it had said, and all that would have won.
    outbid: dict[tuple[int, int], tuple[list[int], list[int]]] = field(default_factory=dict)
    # Each a place, and the server's id of a control token that it said there.
    controls: list[tuple[int, int]] = field(default_factory=list)


def refusal(error: str) -> NormalisedResponse:
    return NormalisedResponse([], "refused", error=error)


def normalise(
    said: ApiResponse, ask: ApiRequest, id_map: IdMap, capabilities: CapabilityProbe
) -> NormalisedResponse:
    if said.finish not in ("stop", "length", None) or said.declined or said.reasoned:
        return refusal(said.error or "it did not answer as it was asked to")
    whole = said.text if said.finish == "stop" else said.text.rstrip("\ufffd")  # half a character
    text, parts = whole.encode(), {token: part for part, token in id_map.items()}
    ends = capabilities.stop_ids + list(ask.stop_ids)
    pushed = [parts[t] for t, bias in ask.bias.items() if t in ends and t in parts and bias >= PUSH]
    by_stop_id = said.by_stop_id and (capabilities.names_stops or said.stop_id is not None)
    stop_id = capabilities.eos if by_stop_id and said.stop_id is None else said.stop_id
    reply = NormalisedResponse(
        list(text),
        said.finish,
        said.text,
        said.stop_string if stop_id is None else parts.get(stop_id, EOS),
        cancelled=said.finish is None,
        limit=ask.limit,
        spent=said.spent,
        by_stop_id=by_stop_id,
        hides_limit=not capabilities.reports_limit,
        pushed=next(iter(pushed), None),
    )
    if capabilities.api.exact:
        _follow(reply, said.tokens, ask, parts, capabilities)
    elif not capabilities.unsteered:
        reply.denied = list(_denied_by_tiers(reply, ask, capabilities))
    return reply


def _follow(
    reply: NormalisedResponse,
    tokens: list[int],
    ask: ApiRequest,
    parts: IdMap,
    capabilities: CapabilityProbe,
) -> None:
    """Token by token, for as long as it is known where in the text each begins."""
    text, place, times = bytes(reply.tokens), 0, Counter[int]()
    for index, token in enumerate(tokens):
        if token in capabilities.invisible:
            reply.controls.append((place, token))
        merit = {each: bias - ask.penalty * times[each] for each, bias in ask.bias.items()}
        better = [each for each in merit if merit[each] > merit.get(token, 0) + PUSH]
        for wish in better:
            piece = capabilities.pieces.get(wish, b"")
            if wish in parts and not (ask.ignore_eos and wish in capabilities.stop_ids):
                denial = place, parts[wish]
            elif len(piece) == 1 and piece.isascii():
                denial = place, piece[0]
            else:
                continue
            reply.denied.append(denial)
            as_good = [each for each in better if merit[each] >= merit[wish]]
            reply.outbid.setdefault(denial, (tokens[:index], as_good))
        times[token] += 1
        piece = b"" if token in capabilities.invisible else capabilities.pieces.get(token, b"\xff")
        if not text.startswith(piece, place):
            return
        place += len(piece)


def _denied_by_tiers(
    reply: NormalisedResponse, ask: ApiRequest, capabilities: CapabilityProbe
) -> Iterator[tuple[int, int]]:
    """With no ids, a token is known to begin only at the start, and in a long run at the end."""
    text, pushed, letter = (
        bytes(reply.tokens),
        reply.pushed,
        capabilities.pieces[capabilities.letter],
    )
    if not ask.constraint and text and not text.lstrip().startswith(letter):
        yield 0, letter[0]
    if pushed is None or ask.ignore_eos or not text:
        return
    yield 0, pushed
    end = len(text.rstrip())
    ran_on = reply.finish == "length" and len(text) - end >= RUN_ON and (reply.spent or 0) > end
    by_another = isinstance(reply.stop_reason, int) and pushed not in (EOS, reply.stop_reason)
    if ran_on or by_another:
        yield end, pushed
