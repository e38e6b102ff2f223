"""Puts a server's response in a scenario's terms: bytes, scenario ids, and masked tokens."""

from collections import Counter
from collections.abc import Iterator

from msgspec import field

from ....core.constraint import Json
from ....targets.http.api import PUSH, ApiRequest
from ....targets.http.capabilities import CapabilityProbe
from ....targets.http.responses import ApiResponse
from ....targets.transcript import Reply
from ..case import EOS
from .steering import IdMap

RUN_ON = 8  # bytes of trailing white space: more than a single last token explains


class NormalisedResponse(Reply, kw_only=True):
    """`tokens` has no stop id. `stop_reason` is the one that ended the reply, if it is known."""

    limit: int = 0
    spent: int | None = None  # tokens, by the server's count
    by_stop_id: bool = False
    hides_limit: bool = False  # the server reports `stop` at the token limit
    has_shapes: bool = False  # its API takes structural tags, and not just a lazy grammar
    pushed: int | None = None  # the stop id whose bias wins wherever it is allowed
    # Pairs of a byte offset and a token that would have won there, had it not been masked.
    denied: list[tuple[int, int]] = field(default_factory=list)
    # For each of those, in the server's ids: the tokens before, and all that would have won.
    outbid: dict[tuple[int, int], tuple[list[int], list[int]]] = field(default_factory=dict)
    # Pairs of a byte offset and the server's id of a control token that was generated there.
    controls: list[tuple[int, int]] = field(default_factory=list)


def refusal(error: str) -> NormalisedResponse:
    return NormalisedResponse([], "refused", error=error)


def normalise(
    response: ApiResponse, request: ApiRequest, id_map: IdMap, capabilities: CapabilityProbe
) -> NormalisedResponse:
    if response.finish not in ("stop", "length", None) or response.declined or response.reasoned:
        return refusal(response.error or "it did not answer as it was asked to")
    # A reply that was cut may end in half a character.
    whole = response.text if response.finish == "stop" else response.text.rstrip("\ufffd")
    text, to_ours = whole.encode(), {token: part for part, token in id_map.items()}
    ends = capabilities.stop_ids + list(request.stop_ids)
    pushed = (t for t, bias in request.bias.items() if t in ends and bias >= PUSH)
    stop_id = response.stop_id
    by_stop_id = response.by_stop_id and (capabilities.names_stops or stop_id is not None)
    if by_stop_id and stop_id is None:
        stop_id = capabilities.eos
    reply = NormalisedResponse(
        list(text),
        response.finish,
        response.text,
        response.stop_string if stop_id is None else to_ours.get(stop_id, EOS),
        cancelled=response.finish is None,
        limit=request.limit,
        spent=response.spent,
        by_stop_id=by_stop_id,
        hides_limit=not capabilities.reports_limit,
        has_shapes=not capabilities.api.exact,
        pushed=next((to_ours[t] for t in pushed if t in to_ours), None),
    )
    if capabilities.api.exact:
        _follow(reply, response.tokens, request, to_ours, capabilities)
    elif not capabilities.unsteered:
        reply.denied = list(_denied_by_tiers(reply, request, capabilities))
    return reply


def _follow(
    reply: NormalisedResponse,
    tokens: list[int],
    request: ApiRequest,
    to_ours: IdMap,
    capabilities: CapabilityProbe,
) -> None:
    """Fill in `denied`, `outbid` and `controls`, while each token's byte offset is known."""
    text, place, times = bytes(reply.tokens), 0, Counter[int]()
    for index, token in enumerate(tokens):
        if token in capabilities.invisible:
            reply.controls.append((place, token))
        score = {each: bias - request.penalty * times[each] for each, bias in request.bias.items()}
        better = [each for each in score if score[each] > score.get(token, 0) + PUSH]
        for preferred in better:
            piece = capabilities.pieces.get(preferred, b"")
            if preferred in to_ours and not (
                request.ignore_eos and preferred in capabilities.stop_ids
            ):
                denial = place, to_ours[preferred]
            elif len(piece) == 1 and piece.isascii():
                denial = place, piece[0]
            else:
                continue
            reply.denied.append(denial)
            as_good = [each for each in better if score[each] >= score[preferred]]
            reply.outbid.setdefault(denial, (tokens[:index], as_good))
        times[token] += 1
        piece = b"" if token in capabilities.invisible else capabilities.pieces.get(token, b"\xff")
        if not text.startswith(piece, place):
            return
        place += len(piece)


def _denied_by_tiers(
    reply: NormalisedResponse, request: ApiRequest, capabilities: CapabilityProbe
) -> Iterator[tuple[int, int]]:
    """Without ids, the only known token boundaries are the start and the end of the document."""
    text, pushed = bytes(reply.tokens), reply.pushed
    letter = capabilities.pieces[capabilities.letter]
    if not request.constraint and text and not text.lstrip().startswith(letter):
        yield 0, letter[0]
    if pushed is None or request.ignore_eos or not text:
        return
    yield 0, pushed
    end = len(text.rstrip())
    ran_on = reply.finish == "length" and len(text) - end >= RUN_ON and (reply.spent or 0) > end
    by_another = isinstance(reply.stop_reason, int) and pushed not in (EOS, reply.stop_reason)
    # In any other constraint, white space may be part of what has to come next.
    if (ran_on or by_another) and isinstance(request.constraint, Json):
        yield end, pushed
