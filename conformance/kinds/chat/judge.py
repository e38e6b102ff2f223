"""From the replies to a chat to violations."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ...core.violation import Held, Ruling, Violation
from ...oracle.validators.patterns import UnspecifiedError
from ...oracle.validators.schemas import satisfies
from ...targets.http.portable import is_json
from ...worker.chat import are_distinct, calls_in, canonical, squeezed, substance
from . import traits
from .case import Chat, Turn, calls_of, text_of
from .replies import Choice, Reply, Said, due_calls, due_reasoning, is_served, show, show_due

CHOICE, PARSES, VALUES = "tools.choice-honoured", "tools.calls-parse", "tools.values-survive"
STREAM, TEXT, CUT = "tools.stream-agrees", "tools.text-kept", "tools.cut-is-reported"
DISTINCT = "tools.calls-distinct"
FREE, ENFORCED = "reasoning.free-until-end", "reasoning.enforced-after-end"
CONTENT, THOUGHT_STREAM = "reasoning.content-is-the-answer", "reasoning.stream-agrees"
PAIRED = "reasoning.calls-survive"
OF_TOOLS = CHOICE, PARSES, VALUES, STREAM, TEXT, CUT, DISTINCT
OF_REASONING = FREE, ENFORCED, CONTENT, THOUGHT_STREAM, PAIRED


@dataclass(frozen=True)
class ChatViolation(Violation):
    """`holds` is over the choices of the `whole` reply, and of the `streamed` one."""

    streams_otherwise: bool = False  # the whole reply is wrong, and the stream differs from it


def fits(schema: dict[str, Any] | None, text: str) -> bool:
    try:
        return satisfies(schema or {"type": "object"}, text.encode())
    except UnspecifiedError:  # such as a key that comes twice
        return False


def forbidden(case: Chat, turn: Turn) -> str | None:
    """What the request rules out in this turn, as the symptom of letting that through."""
    calls = [(each.name, json.dumps(each.arguments)) for each in calls_of(turn)]
    return broken_demand(case, calls, text_of(turn))


def broken_demand(case: Chat, calls: list[tuple[str, str]], content: str) -> str | None:
    allowed = {each.name: each for each in case.tools[: 1 if case.tool_choice == "named" else None]}
    if case.tool_choice == "none" and calls:
        return "unwanted-call"
    if case.is_forced and not calls:
        return "no-call"
    if any(name not in allowed for name, _ in calls):
        return "wrong-tool"
    if calls[1:] and not case.parallel:
        return "too-many-calls"
    if case.strict and not all(fits(allowed[name].parameters, text) for name, text in calls):
        return "schema-unenforced"
    if case.response_format and not calls and not fits(case.response_format, content):
        return "unenforced"
    return None


_DEMANDS = {
    "unwanted-call": ("no call", "not {0}['calls']"),
    "no-call": ("a call", "bool({0}['calls'])"),
    "wrong-tool": ("calls of the tools that it allows", "not {0}['calls']"),
    "too-many-calls": ("one call at most", "len({0}['calls']) < 2"),
    "schema-unenforced": ("arguments that satisfy the schema", "not {0}['calls']"),
    "unenforced": ("content that satisfies the `response_format`", "not {0}['content']"),
}


@dataclass
class Judge:
    case: Chat
    said: list[Said]
    has: frozenset[str]  # the case's traits

    def rulings(self, whole: Reply, streamed: Reply | None) -> list[Ruling]:
        case = self.case
        if not is_served(whole):
            return list(self._of_unserved(whole))
        if found := next(self._faults(whole, "whole"), None):
            if streamed and not case.cut and _substances(whole) != _substances(streamed):
                return [replace(found, streams_otherwise=True)]
            return [found]
        if streamed and (found := next(self._of_stream(whole, streamed), None)):
            return [found]
        return [Held(clause) for clause in self.reached(bool(streamed))]

    @property
    def _has_an_answer(self) -> bool:
        """Without one, a parser may give the reasoning as the content, or all as reasoning."""
        return all(self.case.turns) and not self.case.cut and self.case.opening != "skipped"

    def reached(self, is_streamed: bool) -> set[str]:
        """The clauses whose situation the case sets up."""
        case, (turn, *others) = self.case, self.case.turns
        if case.reasoning_parser and case.tool_parser:
            return {PAIRED}
        if demand := forbidden(case, turn):
            return {self._clause_of_demand(demand)}
        present: dict[str, object]
        if case.reasoning_parser:
            present = {
                THOUGHT_STREAM: is_streamed,
                CONTENT: self._has_an_answer,
                FREE: self._has_an_answer and case.response_format and due_reasoning(case),
            }
        elif case.cut:
            return {CUT}
        else:
            present = dict.fromkeys((PARSES, VALUES), calls_of(turn))
            present |= {STREAM: is_streamed, TEXT: text_of(turn)}
            present[DISTINCT] = others or calls_of(turn)[1:]
        return {clause for clause, is_reached in present.items() if is_reached}

    def _of_unserved(self, reply: Reply) -> Iterator[Ruling]:
        case, place = self.case, reply["masked_at"]
        if place in range(self.said[0].thought):
            due = "the reasoning should not be masked"
            yield self._violation(FREE, "reasoning-blocked", due, reply, "not masked_early")
        elif forbidden(case, case.turns[0]) and (reply["has_spoken"] or reply["status"] < 500):
            yield from map(Held, self.reached(False))

    def _faults(self, reply: Reply, name: str) -> Iterator[ChatViolation]:
        """In one reply, the gravest first. `name` is the reply's in a script."""
        case = self.case
        if forbidden(case, case.turns[0]):
            yield from self._of_demands(reply, name)
        elif reply["error"] or len(reply["choices"]) != len(case.turns):
            clause = CONTENT if case.reasoning_parser else CUT if case.cut else PARSES
            due = "it should be answered"
            yield self._violation(clause, "error", due, reply, f"len({name}) == {len(case.turns)}")
        elif case.cut and case.tool_parser:
            yield from self._of_cut(reply, f"{name}[0]")
        elif self._has_an_answer:
            for number, turn in enumerate(case.turns):
                for clause, symptom, holds in self._of_choice(reply["choices"][number], turn):
                    due = f"the reply should have {show_due(case, turn)}"
                    yield self._violation(clause, symptom, due, reply, holds, f"{name}[{number}]")
            ids = [call["id"] for choice in reply["choices"] for call in choice["calls"]]
            if not all(are_distinct(choice["calls"]) for choice in reply["choices"]):
                due = "each call should have its own id, and the next index"
                holds = f"all(are_distinct(each['calls']) for each in {name})"
                indices = [call["index"] for each in reply["choices"] for call in each["calls"]]
                seen = f"{len(set(ids) - {None, ''})} ids, and the indices {indices}"
                yield self._violation(DISTINCT, "not-distinct", due, seen, holds)

    def _of_demands(self, reply: Reply, name: str) -> Iterator[ChatViolation]:
        """The model disobeyed. An error is no normal reply, so only an answer can be wrong."""
        for choice in [] if reply["error"] else reply["choices"][:1]:
            symptom = broken_demand(self.case, calls_in(choice), choice["content"])
            if symptom and symptom == forbidden(self.case, self.case.turns[0]):
                wanted, holds = _DEMANDS[symptom]
                due = f"the text should be masked, the request refused, or the reply have {wanted}"
                holds = f"not {name} or {holds}"
                clause = self._clause_of_demand(symptom)
                yield self._violation(clause, symptom, due, reply, holds, f"{name}[0]")

    def _clause_of_demand(self, symptom: str) -> str:
        if self.case.reasoning_parser:
            return ENFORCED
        return PARSES if symptom == "schema-unenforced" else CHOICE

    def _of_cut(self, reply: Reply, name: str) -> Iterator[ChatViolation]:
        (choice,), (said,), (turn,) = reply["choices"], self.said, self.case.turns
        if choice["finish"] != "length":
            due, holds = "the finish reason should be length", "{0}['finish'] == 'length'"
            yield self._violation(CUT, "length-misreported", due, reply, holds, name)
        count = sum(end <= said.cut_at(self.case.cut or 1) for end in said.answer.call_ends)
        if calls_in(choice)[:count] != (whole := due_calls(turn)[:count]):
            due = f"the reply should begin with {show_due(self.case, (*calls_of(turn)[:count],))}"
            holds = f"calls_in({{0}})[:{count}] == {_literal(whole)}"
            yield self._violation(CUT, "whole-call-lost", due, reply, holds, name)

    def _of_choice(self, choice: Choice, turn: Turn) -> Iterator[tuple[str, str, str]]:
        """The clause and symptom of each thing that is wrong with it, and what would be right."""
        case, got, due = self.case, calls_in(choice), due_calls(turn)
        if got != due:
            yield *self._of_calls(got, due), f"calls_in({{0}}) == {_literal(due)}"
        clause, text = CONTENT if case.reasoning_parser else TEXT, text_of(turn)
        if case.response_format and not due:
            if canonical(choice["content"]) != (answer := canonical(text)):
                holds = f"canonical({{0}}['content']) == {_literal(answer)}"
                yield clause, "answer-changed", holds
        elif (content := squeezed(choice["content"])) != squeezed(text):
            symptom = "marker-leaks" if len(content) > len(squeezed(text)) else "text-lost"
            yield clause, symptom, f"squeezed({{0}}['content']) == {_literal(squeezed(text))}"
        if squeezed(choice["reasoning"]) != (thought := squeezed(due_reasoning(case))):
            yield (
                clause,
                "reasoning-changed",
                f"squeezed({{0}}['reasoning']) == {_literal(thought)}",
            )
        if choice["finish"] not in (reasons := ("stop", "tool_calls") if due else ("stop",)):
            yield clause, "stop-misreported", f"{{0}}['finish'] in {reasons}"

    def _of_calls(self, got: list[tuple[str, str]], due: list[tuple[str, str]]) -> tuple[str, str]:
        if len(got) > len(due):
            return VALUES if due else TEXT, "call-added"
        if len(got) < len(due):
            return VALUES, "call-lost"
        for name, arguments in got:
            if not (tool := self.case.tool(name)):
                return PARSES, "wrong-tool"
            if not fits(tool.parameters, arguments):
                return PARSES, "bad-arguments" if is_json(arguments) else "not-json"
        return VALUES, "value-changed"

    def _of_stream(self, whole: Reply, streamed: Reply) -> Iterator[ChatViolation]:
        case, more = self.case, traits.of_stream(self.case)
        own = next(self._faults(streamed, "streamed"), None)
        stands_alone = forbidden(case, case.turns[0]) or (case.cut and case.tool_parser)
        if not stands_alone and _substances(whole) != _substances(streamed):
            clause = THOUGHT_STREAM if case.reasoning_parser else STREAM
            due = f"streamed, the reply should have {show(whole)}, as it has when sent whole"
            holds = "list(map(substance, streamed)) == list(map(substance, whole))"
            found = self._violation(clause, _difference(whole, streamed), due, streamed, holds)
            yield replace(found, traits=found.traits | more)
        elif own:
            observed = f"streamed, {own.observed}"
            yield replace(own, traits=own.traits | more | {"streamed"}, observed=observed)

    def _violation(
        self, clause: str, symptom: str, due: str, seen: Reply | str, holds: str, choice: str = ""
    ) -> ChatViolation:
        """In `holds`, {0} stands for the `choice`."""
        if self.case.reasoning_parser and self.case.tool_parser:
            clause = PAIRED
        elif self.case.turns[1:] and symptom != "not-distinct":
            clause, symptom = DISTINCT, "choices-mix"
        observed = f"it has {seen if isinstance(seen, str) else show(seen)}"
        return ChatViolation(
            clause, clause, symptom, self.has, due, observed, holds=holds.format(choice)
        )


def _literal(value: object) -> str:
    return repr(value).replace("{", "{{").replace("}", "}}")


def _substances(reply: Reply) -> list[dict[str, Any]] | None:
    return None if reply["error"] else list(map(substance, reply["choices"]))


def _difference(whole: Reply, streamed: Reply) -> str:
    for one, other in zip(_substances(whole) or [], _substances(streamed) or [], strict=False):
        for field in ("calls", "content", "reasoning", "finish"):
            if one[field] != other[field]:
                return f"streams-other-{field}"
    return "stream-fails"
