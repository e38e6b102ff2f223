"""What a finding's script checks, as Python expressions over `reply`.

A fault's check is true once it is fixed, false while it is there, and None if the reply shows
neither. The functions that they call are in `portable.py`.
"""

from ....core.constraint import Constraint, Json, as_request
from ....core.violation import Invalid
from ....targets.http.api import PUSH, ApiRequest
from ....targets.http.capabilities import CapabilityProbe, plain_control
from ...matcher.judge.outputs import INTERNAL_ERROR
from ..case import Request
from ..clauses import EMPTY_REPLY
from ..violation import ReplyViolation
from .normalise import NormalisedResponse
from .reply_checker import first_characters
from .steering import IdMap


def is_fixed(
    violation: ReplyViolation,
    request: Request,
    reply: NormalisedResponse,
    id_map: IdMap,
    capabilities: CapabilityProbe,
) -> str:
    valid = _is_valid(request.constraint, reply.text)
    match violation.symptom:
        case "unenforced":
            allowed = first_characters(request.constraint)
            return f'reply["text"].lstrip()[0] in {allowed!r} if reply["text"].strip() else None'
        case "refused":
            return "is_served(reply)"
        case "internal-error":
            return f're.search({INTERNAL_ERROR.pattern!r}, reply.get("error", "")) is None'
        case "length-misreported":
            return f'reply["cut"] or (None if {valid} else False)'
        case "stop-string-hidden":
            named = f'{request.stop_string!r} in reply["ending"]'
            return f'{named} or (None if reply["cut"] or {valid} else False)'
        case "cannot-stop" | "blocked" | "prose-blocked":
            return _is_allowed(violation, reply, id_map, capabilities)
        case "control-as-text" if reply.controls:
            return f'{reply.controls[0][1]} not in reply["tokens"]'
        case "control-as-text" if not violation.claim:
            return f'None if reply["cut"] else reply["text"] != {reply.text!r} and {valid}'
    if violation.symptom == EMPTY_REPLY or isinstance(violation.claim, Invalid):
        return f'reply["cut"] or {valid}'
    assert violation.check != "reply", f"no script can check {violation.symptom}"
    return violation.holds


def controls(
    request: Request, id_map: IdMap, capabilities: CapabilityProbe
) -> list[tuple[str, ApiRequest, str]]:
    """What a server must do before the check means anything: each in words, request and test."""
    plain = ApiRequest(8, constraint=plain_control(request.constraint, capabilities.api))
    found = [("serve a plain constraint", plain, 'reply["text"] or reply["cut"]')]
    if not capabilities.unsteered:
        letter = capabilities.pieces[capabilities.letter].decode().strip()
        says = f'reply["text"].strip().startswith({letter!r})'
        push = ApiRequest(2, {capabilities.letter: PUSH})
        found.append((f"generate {letter!r} when `logit_bias` favours its id", push, says))
        for token in (each for each in id_map.values() if each in capabilities.stop_ids):
            push = ApiRequest(2, {capabilities.letter: PUSH // 2, token: PUSH})
            found.append((f"stop on id {token}", push, 'not (reply["text"] or reply["cut"])'))
    return found


def _is_valid(constraint: Constraint | None, invalid: str) -> str:
    """A script cannot validate a grammar. There the bias fixes the text, so it compares that."""
    if isinstance(constraint, Json):
        return f'is_valid(reply["text"], {as_request(constraint)[1]!r}, invalid={invalid!r})'
    return f'not {invalid!r}.startswith(reply["text"])'


def _is_allowed(
    violation: ReplyViolation,
    reply: NormalisedResponse,
    id_map: IdMap,
    capabilities: CapabilityProbe,
) -> str:
    assert violation.drawn
    (*_, token), place = violation.drawn
    if capabilities.api.exact:
        before, better = reply.outbid[place or 0, token]
        return f'goes_on_with(reply["tokens"], {before}, {better})'
    if token not in id_map:
        return f'reply["text"].lstrip().encode().startswith({bytes([token])!r})'
    # A server that names stop ids leaves only the eos unnamed.
    names = [id_map[token], None] if capabilities.eos in (None, id_map[token]) else [id_map[token]]
    return f'(not reply["cut"] and reply["stop_id"] in {names}) if is_json(reply["text"]) else None'
