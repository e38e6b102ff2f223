"""A server's finding in words, and as a script that sends the same requests."""

import json
from pathlib import Path
from typing import Any

from msgspec import structs

from ..constraint import Constraint, Regex
from ..engine.case import EOS, Scenario
from ..engine.clauses import may_refuse
from ..engine.story import drawn
from ..engine.traits import meaning
from ..report.script import assemble
from ..report.story import describe, report_of
from ..report.templates import render
from ..report.text import shortened
from ..results import Piece, Report
from ..search.findings import Finding
from . import portable
from .judge import Witnessed
from .llamacpp import GREEDY
from .survey import MOST_STOP_IDS
from .target import Server

_ALWAYS_SENT = {*GREEDY, "model", "messages", "prompt", "repeat_last_n", "return_tokens"}


def tell(server: Server, finding: Finding[Scenario]) -> Report:
    fault = finding.violation
    assert isinstance(fault, Witnessed)
    constraint = finding.case.requests[fault.request].constraint
    return structs.replace(
        report_of(server.spec.id, finding, meaning),
        vocabularies=[],
        layer=finding.case.layer,
        constraint=_as_sent(server, constraint) if constraint else "none",
        stop_ids=", ".join(map(server.survey.named, server.survey.stop_ids[:MOST_STOP_IDS]))
        or "not known",
        steps=[_step(server.api.path, *each) for each in fault.sent[0]],
        tokens=[_in_its_terms(each, fault.about) for each in drawn(fault)],
    )


def _in_its_terms(piece: Piece, about: str) -> Piece:
    """From outside only the bytes are known, and not the ids that spelled them."""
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


def script(server: Server, finding: Finding[Scenario], report: Report) -> str:
    fault = finding.violation
    assert isinstance(fault, Witnessed)
    sent = [[(_literals(body), cancel_at) for body, cancel_at in each] for each in fault.sent]
    sent = sent if fault.check == "control" else sent[:1]
    body = render(
        "server.py.jinja",
        url=None if server.own else server.link.url,
        path=server.api.path,
        variables=[] if server.own else list(server.api.key_variables),
        batches=dict(zip(["REQUESTS", "CONTROL"], sent, strict=False)),
        in_turn=finding.case.in_turn,
        request=fault.request,
        holds=fault.holds,
        may_refuse=may_refuse(fault.clause),
    )
    here = Path(portable.__file__)
    return assemble(server.release, report, body, [here, here.with_name("tiny.py")])


def _literals(body: dict[str, Any]) -> dict[str, str]:
    """Python's parser gives up on deep nesting."""
    texts = {name: json.dumps(value) for name, value in body.items()}
    return {
        n: repr(body[n]) if len(text) < 200 else f"json.loads({text!r})"
        for n, text in texts.items()
    }
