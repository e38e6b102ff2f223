"""A server's finding in words, and as a script that sends the same requests."""

import json
from pathlib import Path
from typing import Any

from msgspec import structs

from ....campaign.findings import Counterexample
from ....campaign.render import new_finding
from ....campaign.script import assemble
from ....core.constraint import Constraint, Regex, describe
from ....core.results import Finding, Piece
from ....core.templates import render
from ....core.text import shortened
from ....targets.http import portable
from ....targets.http.llamacpp import GREEDY
from ....targets.http.token_ids import SMALLEST
from ..case import ENGINE, EOS, Scenario
from ..clauses import may_refuse, remedy_of
from ..render import drawn
from ..traits import meaning
from . import script_checks as checks
from .answer import workaround
from .judge import ServerViolation
from .risk import may_crash
from .target import Server

_ALWAYS_SENT = {*GREEDY, "model", "messages", "prompt", "repeat_last_n", "return_tokens"}


def render_finding(server: Server, found: Counterexample[Scenario]) -> tuple[Finding, str]:
    violation = found.violation
    assert isinstance(violation, ServerViolation)
    constraint = found.case.requests[violation.request].constraint
    finding, probe = new_finding(server.spec.id, ENGINE, found, meaning), server.capabilities
    finding = structs.replace(
        finding,
        remedy=remedy_of(violation.symptom, finding.remedy) + workaround(violation, probe.bannable),
        constraint=_as_sent(server, constraint) if constraint else "none",
        stop_ids=probe.named_stop_ids() or "not known",
        steps=[_step(server.api.path, *each) for each in violation.sent[0]],
        tokens=[_without_id(each, violation.about) for each in drawn(violation)],
    )
    return finding, _script(server, found, finding)


def _without_id(piece: Piece, about: str) -> Piece:
    """The piece without its id: a server's reply shows bytes, not the ids that spelled them."""
    text = piece.text if piece.id in range(EOS) else (piece.offending and about) or "a stop id"
    return structs.replace(piece, id=None, text=text)


def _as_sent(server: Server, constraint: Constraint) -> str:
    match server.api.constrained(constraint):
        case {"grammar": grammar, "grammar_triggers": [{"value": trigger}]}:
            return f"lazy grammar {grammar}, with the trigger {trigger!r}"
        case {"grammar": grammar} if isinstance(constraint, Regex):
            return f"ebnf {grammar}"
    return describe(constraint)


def _step(path: str, body: dict[str, Any], cancel_at: int | None) -> str:
    own = {name: value for name, value in body.items() if value != 0 and name not in _ALWAYS_SENT}
    cancel = "" if cancel_at is None else f", closed after chunk {cancel_at + 1}"
    return f"POST {path} {shortened(json.dumps(own, ensure_ascii=False), 400)}{cancel}"


def _script(server: Server, found: Counterexample[Scenario], finding: Finding) -> str:
    violation = found.violation
    assert isinstance(violation, ServerViolation)
    risky = violation.check == "alive" or may_crash(found.case, server.capabilities)
    body = render(
        "kinds/engine/server/script.py.jinja",
        url=None if server.own else server.client.url,
        path=server.api.path,
        seconds=server.client.seconds,
        risky=risky,
        risk="These requests can take a server down." if risky else _risk_elsewhere(violation),
        trials=[_trial(server, found.case, each) for each in (violation, *violation.others)],
        about_an_error=violation.symptom == "internal-error",
        about_a_refusal=violation.check == "declined",
        in_turn=found.case.in_turn,
        may_refuse=may_refuse(violation.clause) or violation.was_refused,
    )
    here = Path(portable.__file__)
    files = [here, here.with_name("keys.py"), here.with_name("tiny_server.py")]
    return assemble(server.release, finding, body, files)


def _trial(server: Server, case: Scenario, violation: ServerViolation) -> dict[str, Any]:
    """What the script sends and checks for one mapping of ids."""
    sent = [[(_literals(body), cancel_at) for body, cancel_at in each] for each in violation.sent]
    names = ["requests", "whole"] if violation.check == "control" else ["requests"]
    controls = checks.controls(
        case.requests[violation.request], violation.id_map, server.capabilities
    )
    return {
        "controls": [(what, server.api.body(request), test) for what, request, test in controls],
        "batches": dict(zip(names, sent, strict=False)),
        "request": violation.request,
        "holds": violation.holds,
    }


def _risk_elsewhere(violation: ServerViolation) -> str | None:
    """A warning if the script biases an id that another server's model may not have."""
    violations = violation, *violation.others
    bodies = (body for each in violations for batch in each.sent for body, _ in batch)
    ids = [int(token) for body in bodies for token in dict(body.get("logit_bias", ()))]
    largest = max([0, *ids, *(token for each in violations for token in each.id_map.values())])
    if largest < SMALLEST:
        return None
    return f"The bias on id {largest} can take down a server whose model has no such id."


def _literals(body: dict[str, Any]) -> dict[str, str]:
    """Each field as source code. Long ones stay JSON, as Python's parser limits nesting."""
    texts = {name: json.dumps(value) for name, value in body.items()}
    return {
        n: repr(body[n]) if len(text) < 200 else f"json.loads({text!r})"
        for n, text in texts.items()
    }
