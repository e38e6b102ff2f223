"""Writes a turn in a model's own format, with no table of formats.

A grammar for tools whose every argument is a constant allows little else than those very calls. So
the grammar itself says how a value is written, and whether a text can be read as another value.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...worker.chat import squeezed
from .case import TYPES, Call, Tool, ToolChoice, Turn, calls_of, choice_as_sent, closed, text_of

Node = dict[str, Any]  # a format of a structural tag
Ask = Callable[..., Any]  # a call of the worker's `Parsers`
GrammarFor = Callable[[list[Any], Any], list[str] | None]  # from tools and a choice, as sent

_COUNTS = {"optional": (0, 1), "star": (0, -1), "plus": (1, -1)}


class UnwritableError(Exception):
    """The format has no place for a part of the turn."""


class Style(NamedTuple):
    choice: ToolChoice = "auto"
    spacing: str = ""
    variant: int = 0


class Written(NamedTuple):
    text: str
    call_ends: tuple[int, ...] = ()
    draft: str = ""  # the text, with an alias for each call's name, if a grammar fixed its values


class Format(ABC):
    origin: str

    @abstractmethod
    def write(self, turn: Turn, style: Style) -> Written: ...

    def reads_as(self, written: Written, turn: Turn, style: Style) -> bool:
        """Whether the text is also a way to write this other turn."""
        return squeezed(self.write(turn, style).text) == squeezed(written.text)

    @abstractmethod
    def allows(self, text: str, tools: tuple[Tool, ...], choice: ToolChoice) -> bool:
        """Whether the text is sure to be well-formed, even where a value holds a marker."""


@dataclass
class FromGrammar(Format):
    origin: str
    grammar_for: GrammarFor
    ask: Ask

    def write(self, turn: Turn, style: Style) -> Written:
        calls = calls_of(turn)
        root = self._pinned(calls, style.choice)
        if root["type"] == "json_schema" and calls[1:] and not text_of(turn):
            return self._as_one_array(calls, style)
        aliases = map(_alias, range(len(calls)))
        parts = [each if isinstance(each, str) else (next(aliases), each) for each in turn]
        walk = _Walk(self.ask, style, parts)
        walk.write(root)
        if root["type"] == "json_schema" and style.choice == "named":  # which has no name in it
            return Written(walk.text, (len(walk.text),))
        if walk.left:
            raise UnwritableError
        return Written(walk.text, tuple(walk.call_ends), "" if walk.has_slots else walk.draft)

    def _as_one_array(self, calls: list[Call], style: Style) -> Written:
        text, ends = "", []
        for alone in (self.write((call,), style).text.strip() for call in calls):
            if not alone.startswith("["):
                raise UnwritableError
            text += (", " if text else "[") + alone[1:-1].strip()
            ends.append(len(text))
        return Written(text + "]", tuple(ends))

    def reads_as(self, written: Written, turn: Turn, style: Style) -> bool:
        root = self._pinned(calls_of(turn), style.choice)
        if written.draft and root["type"] != "json_schema":
            return bool(self.ask("admits", root, written.draft))
        return root["type"] != "json_schema" and super().reads_as(written, turn, style)

    def allows(self, text: str, tools: tuple[Tool, ...], choice: ToolChoice) -> bool:
        return bool(self.ask("admits", self._root(tools, choice), text))

    def _pinned(self, calls: list[Call], choice: ToolChoice) -> Node:
        tools = (Tool(_alias(n), _constant(call.arguments)) for n, call in enumerate(calls))
        return self._root(tuple(tools), choice)

    def _root(self, tools: tuple[Tool, ...], choice: ToolChoice) -> Node:
        sent = [each.as_sent(strict=True) for each in tools]
        match self.grammar_for(sent, choice_as_sent(choice, tools)):
            case ["json", schema]:
                return {"type": "json_schema", "json_schema": json.loads(schema)}
            case ["structural_tag", text]:
                tag = json.loads(text)
                return tag.get("format") or _from_legacy(tag)
        raise UnwritableError


@dataclass
class FromTemplate(Format):
    model: str
    ask: Ask
    origin = "the model's chat template"

    def write(self, turn: Turn, style: Style) -> Written:
        if any(isinstance(each, str) for each in turn[1:]) or style.spacing or style.variant:
            raise UnwritableError  # a message has its text before its calls
        calls = [
            {"id": f"call{n:05}", "type": "function"}
            | {"function": {"name": call.name, "arguments": call.arguments}}
            for n, call in enumerate(calls_of(turn))
        ]
        said = {"role": "assistant", "content": text_of(turn), "tool_calls": calls}
        tools = [Tool(each.name, closed({})).as_sent(False) for each in calls_of(turn)]
        messages = [{"role": "user", "content": "Hi"}, said]
        return Written(self.ask("render", self.model, messages, tools))

    def allows(self, text: str, tools: tuple[Tool, ...], choice: ToolChoice) -> bool:
        return False


def _alias(number: int) -> str:
    return f"zq{number}qz"


def _constant(value: Any) -> Node:
    if isinstance(value, dict):
        return closed({key: _constant(each) for key, each in value.items()})
    if isinstance(value, list):
        items = {"prefixItems": list(map(_constant, value))} if value else {"maxItems": 0}
        return {"type": "array", **items, "items": False, "minItems": len(value)}
    return {"type": TYPES[type(value)], "const": value}


def _from_legacy(tag: Node) -> Node:
    tags = [
        {"type": "tag", "begin": each["begin"], "end": each["end"]}
        | {"content": {"type": "json_schema", "json_schema": each["schema"]}}
        for each in tag["structures"]
    ]
    options = {"triggers": tag["triggers"], "at_least_one": bool(tag.get("at_least_one"))}
    return {"type": "triggered_tags", "tags": tags, **options}


@dataclass
class _Walk:
    """Goes through a structural tag, taking the way that leads to each part of the turn."""

    ask: Ask
    style: Style
    left: list[str | tuple[str, Call]]  # text, or a call with its alias
    text: str = ""
    draft: str = ""
    call_ends: list[int] = field(default_factory=list)
    _names: dict[str, str] = field(default_factory=dict)  # of the calls that have begun
    has_slots: bool = False  # whether the grammar left a value as free text
    _values: list[Any] = field(default_factory=list)  # of the call under way, for such slots
    _depth: int = 0  # of tags

    def write(self, node: Node) -> None:
        match node["type"]:
            case "const_string":
                self._emit(node["value"])
            case "token" if isinstance(node["token"], str):
                self._emit(node["token"])
            case "sequence":
                for each in node["elements"]:
                    self.write(each)
            case "or":
                self.write(self._choose(node["elements"]))
            case "tag":
                self._tag(node)
            case "optional" | "star" | "plus" | "repeat" as kind:
                least, most = _COUNTS.get(kind) or (node["min"], node["max"])
                self._repeat([node["content"]], least, most)
            case "tags_with_separator":
                self._repeat(node["tags"], *_counts(node), node["separator"])
            case "triggered_tags" | "token_triggered_tags":
                self._repeat(node["tags"], *_counts(node), has_text=True)
            case "any_text" | "any_tokens":
                if self._values and len(self.call_ends) < len(self._names):
                    value, self.has_slots = self._values.pop(0), True
                    self._emit(value if isinstance(value, str) else json.dumps(value))
                elif not self._depth:  # inside another tag it may be reasoning
                    self._free_text()
            case "regex" if self.ask("admits", node, number := str(len(self.call_ends))):
                self._emit(number)  # as models count their calls
            case "json_schema" | "qwen_xml_parameter" | "regex" | "grammar":
                self._emit(self.ask("spell", node, self.style.spacing))
                self._end_call(is_due=not self._depth)
            case _:
                raise UnwritableError

    def _tag(self, node: Node) -> None:
        earlier, self._depth = len(self._names), self._depth + 1
        end = node["end"]
        end = end[self.style.variant % len(end)] if isinstance(end, list) else end
        for part in (node["begin"], node["content"], end):
            self.write({"type": "const_string", "value": part} if isinstance(part, str) else part)
        self._depth -= 1
        self._end_call(is_due=len(self._names) > earlier)

    def _end_call(self, is_due: bool) -> None:
        if is_due and len(self.call_ends) < len(self._names):
            self.call_ends.append(len(self.text))

    def _repeat(
        self, options: list[Node], least: int, most: int, between: str = "", has_text: bool = False
    ) -> None:
        count = 0
        while count != most:
            if has_text and count >= least:
                self._free_text()
            if count >= least and not any(map(self._leads_on, options)):
                return
            before = len(self.left)
            self._emit(between if count else "")
            self.write(self._choose(options))
            count += 1
            if count > least and len(self.left) == before:
                raise UnwritableError

    def _choose(self, options: list[Node]) -> Node:
        if fitting := list(filter(self._leads_on, options)):
            return fitting[self.style.variant % len(fitting)]
        return min(options, key=lambda each: "zq" in json.dumps(each))

    def _leads_on(self, node: Node) -> bool:
        """Whether the next call is in it. Text that comes first needs a place there too."""
        text = json.dumps(node)
        call = next((each for each in self.left if isinstance(each, tuple)), None)
        if not call or call[0] not in text:
            return False
        return call is self.left[0] or "triggered_tags" in text

    def _free_text(self) -> None:
        while self.left and isinstance(text := self.left[0], str):
            del self.left[0]
            self._emit(text)

    def _emit(self, text: str) -> None:
        if self.left and isinstance(call := self.left[0], tuple) and call[0] in text:
            self._names[call[0]], self._values = call[1].name, list(call[1].arguments.values())
            del self.left[0]
        self.draft += text
        for alias, name in self._names.items():
            text = text.replace(alias, name)
        self.text += text


def _counts(node: Node) -> tuple[int, int]:
    return int(node.get("at_least_one", False)), 1 if node.get("stop_after_first") else -1
