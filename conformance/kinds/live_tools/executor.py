"""Sends a probe to a server's Chat route, and judges the reply."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ...campaign.findings import Counterexample
from ...campaign.interfaces import Executor
from ...campaign.render import new_finding
from ...campaign.script import assemble
from ...core.check_result import CheckResult, Obstacle, timed_out
from ...core.results import Finding
from ...core.templates import render
from ...core.violation import Held, Ruling, Violation
from ...targets.http import portable
from ...targets.http.api import PUSH
from ...targets.http.client import RefusedError, RequestLimitError
from ...worker import chat
from ...worker.chat import are_distinct, calls_in, read_reply, substance
from ..chat.judge import CHOICE, CUT, DISTINCT, OF_TOOLS, PARSES, STREAM, broken_demand
from ..chat.replies import Choice, show_choice
from ..chat.traits import MEANINGS
from ..engine.case import ENGINE
from ..engine.server.target import Server
from .case import ToolProbe

_MEANINGS = MEANINGS | {"pushes-stop": "a model that would rather stop"}
_UNSCRIPTED = "a bias cannot make a model say a given text"


class ToolProbeExecutor(Executor[ToolProbe]):
    name, budget, clauses = "the server", 4, OF_TOOLS
    unsupported = dict.fromkeys({*OF_TOOLS} - {CHOICE, CUT, DISTINCT, PARSES, STREAM}, _UNSCRIPTED)
    part = ENGINE

    def __init__(self, server: Server) -> None:
        super().__init__(server)
        self.server = server
        self.path = server.api.path if "chat" in server.api.path else "/v1/chat/completions"
        self._control: str | None = None  # how a plain call failed, or nothing if it passed

    def body(self, case: ToolProbe, stream: bool) -> dict[str, Any]:
        pushed = self.server.capabilities.stop_ids[:1] if case.pushes_stop else []
        return case.chat.body() | {
            **self.server.api.chat_fields(case.max_tokens),
            "stream": stream,
            "logit_bias": dict.fromkeys(map(str, pushed), PUSH),
        }

    def check(self, case: ToolProbe, patient: bool = False) -> CheckResult:
        capabilities = self.server.capabilities
        if case.pushes_stop and (capabilities.unsteered or not capabilities.stop_ids):
            return CheckResult(unsupported="it cannot be pushed to stop")
        try:
            if self._control is None:
                self._control = self._control_failure()
            if self._control:
                return CheckResult(skipped=Obstacle("unsupported", self._control))
            return CheckResult.of(list(self._rulings(case)), [], None)
        except RefusedError as error:
            return CheckResult(unsupported=f"it refuses the request: {error}")
        except RequestLimitError as error:
            self.stalled = timed_out(str(error))
            return CheckResult(timed_out=str(error))

    def _control_failure(self) -> str:
        try:
            choice = self._send(ToolProbe(), stream=False)
        except RefusedError as error:
            return f"it refuses a plain forced call: {error}"
        is_call = choice["calls"] and choice["finish"] != "length"
        return "" if is_call else "a plain forced call does not come back as a call"

    def _send(self, case: ToolProbe, stream: bool) -> Choice:
        text = self.server.client.text(self.path, self.body(case, stream))
        try:
            return dict(read_reply(200, text)["choices"][0])
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise RefusedError(200, "its answer is no chat completion") from error

    def _rulings(self, case: ToolProbe) -> Iterator[Ruling]:
        whole = self._send(case, stream=False)
        present = {"named": case.tool_choice == "named", "pushes-stop": case.pushes_stop}
        traits = frozenset(name for name, is_present in present.items() if is_present)

        def broken(clause: str, symptom: str, due: str, seen: Choice, holds: str) -> Violation:
            observed = f"it has {show_choice(seen)}"
            return Violation(clause, clause, symptom, traits, due, observed, holds=holds)

        demand = broken_demand(case.chat, calls_in(whole), whole["content"])
        if case.max_tokens < ToolProbe().max_tokens:  # too few for any call
            if whole["finish"] == "length":
                yield Held(CUT)
            elif demand:
                due, holds = "the finish reason should be length", "whole['finish'] == 'length'"
                yield broken(CUT, "length-misreported", due, whole, holds)
        elif whole["finish"] == "length":
            return
        elif demand:
            clause = PARSES if demand == "schema-unenforced" else CHOICE
            due = "the reply should have a valid call of a tool that the request allows"
            holds = f"whole['calls'] and calls_in(whole) != {calls_in(whole)!r}"
            yield broken(clause, demand, due, whole, holds)
        elif not are_distinct(whole["calls"]):
            due = "each call should have its own id"
            yield broken(DISTINCT, "not-distinct", due, whole, "are_distinct(whole['calls'])")
        else:
            yield from map(Held, [PARSES, *([CHOICE] if case.pushes_stop else [])])
            yield from map(Held, [DISTINCT] if whole["calls"][1:] else [])
            # A model's choices may differ from one request to the next, so both are sent twice.
            if case.stream and substance(streamed := self._send(case, stream=True)) == substance(
                whole
            ):
                yield Held(STREAM)
            elif case.stream and self._repeats(case, whole, streamed):
                due = f"streamed, the reply should have {show_choice(whole)}"
                holds = "substance(streamed) == substance(whole)"
                yield broken(STREAM, "depends-on-streaming", due, streamed, holds)

    def _repeats(self, case: ToolProbe, *choices: Choice) -> bool:
        again = self._send(case, stream=False), self._send(case, stream=True)
        return list(map(substance, again)) == list(map(substance, choices))

    def candidates(self, case: ToolProbe) -> Iterable[ToolProbe]:
        plainer = {"stream": False}, {"tool_choice": "required"}, {"pushes_stop": False}
        return [replace(case, **each) for each in plainer]

    def confirm(self, case: ToolProbe, violation: Violation) -> str:
        return "The server's own reply shows it, twice. A plain forced call passes."

    def amend(self, results: Any, family: str) -> None:
        """The model decides how many calls it makes, and whether it finishes one."""
        for cell in (cell for cell in results.cells if cell.gap == "unreached"):
            cell.outcome, cell.reason, cell.gap = "unsupported", _UNSCRIPTED, None

    def render(self, found: Counterexample[ToolProbe]) -> tuple[Finding, str]:
        case, server = found.case, self.server
        finding = new_finding(self.spec.id, ENGINE, found, _MEANINGS.__getitem__)
        finding.steps = [f"POST {self.path} {self.body(case, case.stream)}"]
        body = render(
            "kinds/live_tools/script.py.jinja",
            url=server.client.url,
            path=self.path,
            seconds=server.client.seconds,
            plain=self.body(ToolProbe(), False),
            body=self.body(case, False),
            stream=case.stream,
            holds=found.violation.holds,
        )
        here = Path(portable.__file__)
        files = [here, here.with_name("keys.py"), Path(chat.__file__)]
        return finding, assemble(server.release, finding, body, files)
