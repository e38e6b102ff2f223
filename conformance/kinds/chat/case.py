"""A chat: the request, and what the model means to say, in no format yet."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from ...campaign.interfaces import Part
from ...core.results import REASONING_PARSER, TOOL_PARSER

ToolChoice = Literal["auto", "none", "required", "named"]  # `named` names the first tool
# With thinking on, the `prompt` or the `model` opens the reasoning, or the model has `skipped` it.
# With thinking off, the prompt has `closed` it, or it is `absent`.
Opening = Literal["prompt", "model", "skipped", "closed", "absent"]
THINKING: tuple[Opening, ...] = "prompt", "model"
NOT_THINKING: tuple[Opening, ...] = "closed", "absent"
TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


class Tool(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    name: str
    parameters: dict[str, Any] | None = None

    def as_sent(self, strict: bool) -> dict[str, Any]:
        fields = {"name": self.name, "parameters": self.parameters, "strict": strict or None}
        return {"type": "function", "function": {k: v for k, v in fields.items() if v is not None}}


class Call(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    arguments: dict[str, Any]


Turn = tuple[str | Call, ...]  # text and calls, in order


class Chat(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, tag="chat"):
    turns: Annotated[tuple[Turn, ...], Meta(min_length=1, max_length=4)]  # one for each choice
    tools: tuple[Tool, ...] = ()
    tool_choice: ToolChoice = "auto"
    strict: bool = False
    parallel: bool = True
    response_format: dict[str, Any] | None = None  # a schema
    reasoning: str = ""
    opening: Opening | None = None
    spacing: Literal["", " ", "\n"] = ""  # wherever the grammar allows some
    variant: Annotated[int, Meta(ge=0)] = 0  # which of its alternatives the format takes
    marker_tokens: bool = False  # a marker inside a value is its own token, and not letters
    deltas: tuple[Annotated[int, Meta(ge=1)], ...] = ()  # the sizes of a stream's, in a cycle
    split_markers: bool = False  # a delta or the cut may end inside a marker of several tokens
    cut: Annotated[float, Meta(gt=0, le=1)] | None = None  # the share of the text that is said
    tool_parser: str | None = None
    reasoning_parser: str | None = None
    model: str | None = None  # whose tokenizer and chat template are used

    def __post_init__(self) -> None:
        if self.tool_choice != "auto" and not self.tools:
            raise ValueError("a `tool_choice` needs tools")
        if self.cut and self.turns[1:]:
            raise ValueError("a chat that is cut has one choice")

    @property
    def part(self) -> Part:
        if self.reasoning_parser:
            return Part(layer=REASONING_PARSER, parser=self.reasoning_parser)
        return Part(layer=TOOL_PARSER, parser=self.tool_parser)

    @property
    def is_forced(self) -> bool:
        return self.tool_choice in ("required", "named")

    def tool(self, name: str) -> Tool | None:
        return next((each for each in self.tools if each.name == name), None)

    def body(self) -> dict[str, Any]:
        """The request, but for its limit and whether it is streamed."""
        body: dict[str, Any] = {"messages": [{"role": "user", "content": "Hi"}]}
        if self.tools:
            body["tools"] = [each.as_sent(self.strict) for each in self.tools]
            body["tool_choice"] = choice_as_sent(self.tool_choice, self.tools)
        if not self.parallel:
            body["parallel_tool_calls"] = False
        if self.response_format:
            described = {"name": "answer", "schema": self.response_format, "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": described}
        if self.turns[1:]:
            body["n"] = len(self.turns)
        return body


def choice_as_sent(choice: ToolChoice, tools: tuple[Tool, ...]) -> Any:
    return (
        {"type": "function", "function": {"name": tools[0].name}} if choice == "named" else choice
    )


def calls_of(turn: Turn) -> list[Call]:
    return [each for each in turn if isinstance(each, Call)]


def text_of(turn: Turn) -> str:
    return "".join(each for each in turn if isinstance(each, str))


def closed(properties: dict[str, Any], **more: Any) -> dict[str, Any]:
    """An object's schema, as a strict tool has it."""
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return schema | {"additionalProperties": False, **more}


PLAIN_TOOL = Tool("lookup", closed({"city": {"type": "string"}}))
PLAIN_CALL = Call("lookup", {"city": "Rome"})
PLAIN_TEXT, PLAIN_REASONING = "Hello", "Hm"
PLAIN_FORMAT, PLAIN_ANSWER = closed({"a": {"type": "string"}}), '{"a": "b"}'
