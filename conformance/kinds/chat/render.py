"""A parser's finding in words, and as a script that needs only the engine."""

import json
from pathlib import Path

from ...campaign.findings import Counterexample
from ...campaign.interfaces import Part
from ...campaign.render import new_finding
from ...campaign.script import assemble
from ...core.results import Finding
from ...core.templates import render
from ...core.text import shortened
from ...targets.worker import MEMORY_BYTES, PATIENCE
from ...worker import chat, portable
from .case import Chat
from .route import Route
from .traits import meaning

MOST = 1200  # characters of a request
_LAUNCH = {
    "vllm": ("vllm serve", "--enable-auto-tool-choice --tool-call-parser"),
    "sglang": ("python -m sglang.launch_server --model-path", "--tool-call-parser"),
}


def render_finding(route: Route, part: Part, found: Counterexample[Chat]) -> tuple[Finding, str]:
    case, target, violation = found.case, route.target, found.violation
    said = route.said(case)
    turn = route.turn(case, said, list(case.deltas), confirms=True)
    finding = new_finding(target.spec.id, part, found, meaning)
    body = shortened(json.dumps(turn["body"], ensure_ascii=False), MOST)
    finding.steps = [*_launch(route), f"POST /v1/chat/completions {body}"]
    if prompt := turn["body"].get("chat_template_kwargs", {}).get("opening"):
        finding.steps.append(f"the chat template ends the prompt with {prompt!r}")
    finding.steps += [f"the model says {each.text[: turn['cut']]!r}" for each in said]
    if case.cut:
        finding.steps.append("and reaches `max_tokens` there")
    if case.deltas:
        sizes = ", ".join(map(str, case.deltas))
        finding.steps.append(f"streamed, its deltas have these numbers of tokens in turn: {sizes}")
    script = render(
        "kinds/chat/script.py.jinja",
        variant=target.spec.variant,
        setup=route.setup,
        turn=turn,
        holds=violation.holds,
        thought=said[0].thought,
        seconds=target.deadline * PATIENCE * 2,
        memory=MEMORY_BYTES,
    )
    files = [target.adapter, *(Path(str(each.__file__)) for each in (chat, portable))]
    return finding, assemble(target.release, finding, script, files)


def _launch(route: Route) -> list[str]:
    """An engine that is a user's own has no such line."""
    if not (known := _LAUNCH.get(route.target.spec.name)):
        return []
    flags = {known[1]: route.tool_parser, "--reasoning-parser": route.reasoning_parser}
    given = (f"{flag} {name}" for flag, name in flags.items() if name)
    return [" ".join([known[0], route.model or "MODEL", *given])]
