"""A finding in an engine's loop in words, and as a script that needs only the engine."""

from pathlib import Path

from msgspec import structs

from ...campaign.findings import Counterexample
from ...campaign.render import new_finding, pieces
from ...campaign.script import assemble
from ...core.constraint import as_request, describe
from ...core.faults import given
from ...core.results import Finding, Piece
from ...core.templates import render
from ...core.vocabulary import load
from ...targets import Target
from ...targets.worker import MEMORY_BYTES, PATIENCE
from ...worker import model, portable
from ..matcher.render import unenforced_keywords
from .case import ENGINE, SOURCE, Request, Scenario, plain_scenario, show
from .clauses import may_refuse, remedy_of
from .client import as_sent, is_a_server
from .traits import meaning
from .violation import ReplyViolation


def render_finding(target: Target, found: Counterexample[Scenario]) -> tuple[Finding, str]:
    scenario, violation = found.case, found.violation
    assert isinstance(violation, ReplyViolation)
    request = scenario.requests[violation.request]
    settings = _set_fields(scenario, but=("requests", "stop_ids"))
    steps = [f"engine with {settings}"] if settings else []
    has_apis = bool(target.profile.engine and target.profile.engine.apis)
    steps += [_request(number, each, has_apis) for number, each in enumerate(scenario.requests)]
    finding = new_finding(target.spec.id, ENGINE, found, meaning)
    finding = structs.replace(
        finding,
        remedy=remedy_of(violation.symptom, finding.remedy),
        constraint=describe(request.constraint) if request.constraint else "none",
        stop_ids=", ".join(f"{show(token)} ({token})" for token in scenario.stops(request)),
        steps=steps,
        tokens=drawn(violation),
        keywords=unenforced_keywords(request.constraint, violation),
    )
    if (violation.check, violation.symptom) == ("reply", "crash"):
        finding.title = given("The decode loop raises an exception", finding.needs)
        finding.impact = "crash" if is_a_server(target.spec) else "failed-request"
    return finding, _script(target, found, finding)


def drawn(violation: ReplyViolation) -> list[Piece]:
    return pieces(load(SOURCE), *violation.drawn) if violation.drawn else []


def _set_fields(struct: Scenario | Request, but: tuple[str, ...]) -> str:
    values = ((each, getattr(struct, each.name)) for each in structs.fields(struct))
    return ", ".join(f"{f.name}={v!r}" for f, v in values if v != f.default and f.name not in but)


def _request(number: int, request: Request, has_apis: bool) -> str:
    if request.tool_call:
        return f"request {number}: over HTTP, a Chat request that forces a tool call"
    parts = [
        ("over gRPC" if request.grpc else "over HTTP") if has_apis else "",
        describe(request.constraint) if request.constraint else "no constraint",
        _set_fields(request, but=("script", "constraint", "adversarial_tokens", "grpc")),
        f"the model is scripted to say {show(*request.script)}",
    ]
    for place, token in request.adversarial_tokens[:3]:
        parts.append(f"but prefers {show(token)} at position {place}")
    return f"request {number}: {', '.join(filter(None, parts))}"


def _script(target: Target, found: Counterexample[Scenario], finding: Finding) -> str:
    violation = found.violation
    assert isinstance(violation, ReplyViolation)
    constraint = found.case.requests[violation.request].constraint
    is_met_by_refusing = may_refuse(violation.clause) or violation.was_refused
    refusable = is_met_by_refusing or not violation.holds
    plain = plain_scenario(as_request(constraint)[0]) if constraint and refusable else None
    body = render(
        "kinds/engine/script.py.jinja",
        variant=target.spec.variant,
        source=SOURCE,
        scenarios={
            "SCENARIO": found.case.as_sent(),
            "CONTROL": found.case.control(),
            "PLAIN": plain and plain.as_sent(),
        },
        request=violation.request,
        holds=violation.holds,
        may_refuse=is_met_by_refusing,
        seconds=target.deadline * PATIENCE,
        memory=MEMORY_BYTES,
    )
    files = [target.adapter, Path(model.__file__), Path(portable.__file__)]
    return assemble(target.release, finding, body, files, as_sent(target.spec, found.case))
