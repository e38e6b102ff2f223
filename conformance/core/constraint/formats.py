"""The `format` shape of structural tags. Names and fields are those that clients send.

The same trees are also printed as grammars, and `GRAMMARS_ONLY` are for that alone.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import permutations
from typing import Annotated, Any, Literal

from msgspec import Meta, structs

from .grammar_text import grammar_text
from .pattern import Chars, Count, Dot, Pattern, Token
from .pattern import Repeat as Run
from .plain import Grammar, Json, Regex, Styled
from .tree import Node, defaults, nodes, rewrite, snake_case

Marker = Annotated[str, Meta(min_length=1)]
Style = Literal[
    "qwen_xml",
    "minimax_xml",
    "minimax_m3_xml",
    "deepseek_xml",
    "deepseek_v4_1_xml",
    "glm_xml",
    "cohere_xml",
    "kimi_k3_xml",
    "gemma",
]


class ConstString(Node, frozen=True):
    value: str


class Parameters(Node, frozen=True):
    """An object of required scalars, in a model's own markup and not as JSON."""

    style: Style
    types: tuple[tuple[Marker, Literal["string", "integer", "boolean"]], ...]

    def __post_init__(self) -> None:
        names = [name for name, _ in self.types]
        if not 0 < len(names) < 4 or names != sorted(set(names)) or not "".join(names).isalpha():
            raise ValueError("there are 1 to 3 parameters, named in letters and in sorted order")

    @property
    def schema(self) -> dict[str, Any]:
        properties = {name: {"type": kind} for name, kind in self.types}
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        return {**schema, "additionalProperties": False}


class Arguments(Node, frozen=True):
    """Any object that `markup.py` can spell out in a model's own markup."""

    style: Style
    schema: dict[str, Any]


class AnyText(Node, frozen=True):
    excludes: tuple[Marker, ...] = ()
    max_chars: Count | None = None
    max_tokens: Count | None = None


class ExcludeToken(Node, frozen=True):
    exclude_tokens: tuple[Token, ...] = ()


class AnyTokens(Node, frozen=True):
    exclude_tokens: tuple[Token, ...] = ()
    max_tokens: Count | None = None


class Sequence(Node, frozen=True):
    elements: Annotated[tuple[Format, ...], Meta(min_length=1)]


class Or(Node, frozen=True):
    elements: Annotated[tuple[Format, ...], Meta(min_length=1)]


class Repeat(Node, frozen=True):
    """Sent as `optional`, `plus` or `star` where it is one of those and `named` is set."""

    content: Format
    min: Count
    max: Count | None
    named: bool = False

    def __post_init__(self) -> None:
        if self.max is not None and self.max < self.min:
            raise ValueError("a repeat's `max` is below its `min`")


class Tag(Node, frozen=True):
    begin: str | Token
    content: Format
    end: str | Annotated[tuple[Marker, ...], Meta(min_length=1)] | Token

    @property
    def ends(self) -> tuple[str | Token, ...]:
        return self.end if isinstance(self.end, tuple) else (self.end,)

    @property
    def crosses_levels(self) -> bool:
        """Whether free text ends on a token, or free tokens on a string."""
        of_text, of_tokens = (AnyText, TriggeredTags), (AnyTokens, TokenTriggeredTags)
        return isinstance(self.content, of_text if isinstance(self.end, Token) else of_tokens)


Tags = Annotated[tuple[Tag, ...], Meta(min_length=1)]


class TriggeredTags(Node, frozen=True):
    triggers: tuple[Marker, ...]
    tags: Tags
    at_least_one: bool = False
    stop_after_first: bool = False
    excludes: tuple[Marker, ...] = ()

    def __post_init__(self) -> None:
        _check_markers(*self.triggers, *self.excludes)
        opened = [self.opened_by(trigger) for trigger in self.triggers]
        if not all(opened) or sum(map(len, opened)) != len(self.tags):
            raise ValueError("each tag must begin with a trigger, and each trigger begin a tag")

    def opened_by(self, trigger: str) -> list[Tag]:
        return [t for t in self.tags if isinstance(t.begin, str) and t.begin.startswith(trigger)]


class TokenTriggeredTags(Node, frozen=True):
    """The triggers are the tokens that the tags begin with."""

    tags: Tags
    exclude_tokens: tuple[Token, ...] = ()
    at_least_one: bool = False
    stop_after_first: bool = False

    def __post_init__(self) -> None:
        if len(self.triggers) < len(self.tags):
            raise ValueError("each tag must begin with a token")
        _check_tokens(*self.triggers, *self.exclude_tokens)

    @property
    def triggers(self) -> tuple[Token, ...]:
        return tuple(tag.begin for tag in self.tags if isinstance(tag.begin, Token))


class TagsWithSeparator(Node, frozen=True):
    tags: Tags
    separator: str
    at_least_one: bool = False
    stop_after_first: bool = False


class Dispatch(Node, frozen=True):
    rules: Annotated[tuple[tuple[Marker, Format], ...], Meta(min_length=1)]
    loop: bool = True
    excludes: tuple[Marker, ...] = ()

    def __post_init__(self) -> None:
        _check_markers(*(marker for marker, _ in self.rules), *self.excludes)


class TokenDispatch(Node, frozen=True):
    rules: Annotated[tuple[tuple[Token, Format], ...], Meta(min_length=1)]
    loop: bool = True
    exclude_tokens: tuple[Token, ...] = ()

    def __post_init__(self) -> None:
        _check_tokens(*(token for token, _ in self.rules), *self.exclude_tokens)


class Flagged(Node, frozen=True):
    """A regex with flags: `i` folds ASCII letters, and `s` lets `.` match a line break."""

    pattern: Pattern
    flags: Annotated[str, Meta(pattern="^[isu]+$")]


class Substring(Node, frozen=True):
    """Any run of the chunks, or none."""

    chunks: Annotated[tuple[Marker, ...], Meta(min_length=1)]


CommonTerminal = Literal[
    "DIGIT", "HEXDIGIT", "INT", "SIGNED_INT", "DECIMAL", "FLOAT", "SIGNED_FLOAT", "NUMBER",
    "SIGNED_NUMBER", "LCASE_LETTER", "UCASE_LETTER", "LETTER", "WORD", "CNAME", "WS_INLINE", "WS",
    "CR", "LF", "NEWLINE", "SH_COMMENT", "CPP_COMMENT", "SQL_COMMENT",
]  # fmt: skip


class Imported(Node, frozen=True):
    """A terminal of Lark's `common` library."""

    terminal: CommonTerminal


class Ignoring(Node, frozen=True):
    """Terminals in a row, with any number of the `ignored` between them."""

    elements: Annotated[tuple[ConstString | Imported, ...], Meta(min_length=1)]
    ignored: ConstString | Imported
    at_start: bool = False  # before the first too

    def __post_init__(self) -> None:
        if not self.elements or ConstString("") in (*self.elements, self.ignored):
            raise ValueError("a terminal is empty")


class AttributedRule(Node, frozen=True):
    """A rule with attributes, named as Lark names them."""

    content: Format
    capture: str = ""
    temperature: float | None = None
    lazy: bool = False
    suffix: ConstString | Regex | Flagged | None = None
    stop: ConstString | Regex | Flagged | None = None
    stop_capture: str = ""
    max_chars: Count | None = None
    max_tokens: Count | None = None

    def __post_init__(self) -> None:
        if (self.suffix and self.stop) or (self.stop_capture and not self.marker):
            raise ValueError("a rule has one marker at most, and `stop_capture` needs it")
        if (self.lazy or self.marker) and not isinstance(self.content, Regex | Flagged | Substring):
            raise ValueError("only a terminal can end early")
        if (self.lazy or self.marker) and any(map(_is_disputed, nodes(self))):
            raise ValueError("where it ends would depend on how `.` or a shorthand is read")
        if self.has_budget and not self._can_end_on_budget():
            raise ValueError("a budget is exact only on a run of ASCII, with room for its marker")

    @property
    def marker(self) -> ConstString | Regex | Flagged | None:
        return self.suffix or self.stop

    @property
    def has_budget(self) -> bool:
        return self.max_chars is not None or self.max_tokens is not None

    def _can_end_on_budget(self) -> bool:
        match self.content, self.marker or ConstString(""):
            case Regex(Run(Chars(ranges, False, ""), least, None)), ConstString(marker):
                budgets = (each for each in (self.max_chars, self.max_tokens) if each is not None)
                is_ascii = "".join([*ranges, marker]).isascii()
                return is_ascii and min(budgets) >= max(least + len(marker), 1)
        return False


GRAMMARS_ONLY = Flagged | Substring | Imported | Ignoring | AttributedRule
Format = (
    (ConstString | Json | Styled | Parameters | Arguments | Regex | Grammar | AnyText)
    | GRAMMARS_ONLY
    | (Token | ExcludeToken | AnyTokens)
    | (Sequence | Or | Repeat | Tag | TagsWithSeparator)
    | (TriggeredTags | TokenTriggeredTags | Dispatch | TokenDispatch)
)

_NAMED_REPEATS = {(0, 1): "optional", (1, None): "plus", (0, None): "star"}
_SENT_AS = {"most_spaces": "max_whitespace_cnt"}


def _check_markers(*markers: str) -> None:
    if any(one in other for one, other in permutations(markers, 2)):
        raise ValueError("one marker contains another, so which one counts is unspecified")


def _is_disputed(node: Node) -> bool:
    return isinstance(node, Dot) or (isinstance(node, Chars) and bool(node.shorthands))


def _check_tokens(*tokens: Token) -> None:
    if len(set(tokens)) < len(tokens):
        raise ValueError("a token has two roles, so which one counts is unspecified")


def type_name(node: Format) -> str:
    if isinstance(node, Repeat) and node.named:
        return _NAMED_REPEATS.get((node.min, node.max), "repeat")
    is_schema = isinstance(node, Json | Styled | Parameters | Arguments)
    return "json_schema" if is_schema else snake_case(type(node).__name__)


def has_free_text(node: Format) -> bool:
    """Or free tokens. Either stops at the end of a tag around it."""
    free = AnyText | AnyTokens | ExcludeToken | TriggeredTags | TokenTriggeredTags
    return any(isinstance(each, free | Dispatch | TokenDispatch) for each in nodes(node))


def options(node: Node) -> dict[str, Any]:
    """The optional fields that are set."""
    return {n: getattr(node, n) for n, value in defaults(node).items() if getattr(node, n) != value}


def without_an_option(root: Format) -> Iterator[tuple[str, Format]]:
    for node in nodes(root):
        for name in options(node) if type(node).__module__ == __name__ else ():
            with suppress(ValueError):  # another option needs it
                lax = structs.replace(node, **{name: defaults(node)[name]})
                yield name, rewrite(root, partial(_swapped, node, lax))


def _swapped(old: Node, new: Node, node: Node) -> Node:
    return new if node == old else node


def as_sent(node: Format, names: Mapping[int, str]) -> dict[str, Any]:
    """`names` are those of the tokens that are not to be sent by their ids."""
    if isinstance(node, GRAMMARS_ONLY):
        raise ValueError(f"a structural tag has no {type_name(node)}")
    return {"type": type_name(node), **_fields(node, names)}


def _fields(node: Format, names: Mapping[int, str]) -> dict[str, Any]:
    def named(each: Token) -> int | str:
        return names.get(each.token, each.token)

    match node:
        case Token():
            return {"token": named(node)}
        case Json(schema):
            return {"json_schema": schema}
        case Styled(Json(schema), separators):
            if separators:
                raise ValueError("a structural tag has no `separators`")
            given = {_SENT_AS.get(name, name): value for name, value in options(node).items()}
            return {"json_schema": schema, **given}
        case Parameters() | Arguments():
            return {"json_schema": node.schema, "style": node.style}
        case Regex():
            return {"pattern": node.text}
        case Grammar(_, syntax):
            grammar = {"grammar": grammar_text(node)}
            return grammar if syntax == "ebnf" else {**grammar, "syntax": syntax}
        case Repeat(content, least, most):
            bounds = {"min": least, "max": -1 if most is None else most}
            is_counted = type_name(node) == "repeat"
            return {"content": as_sent(content, names)} | (bounds if is_counted else {})
    required = {n: v for n, v in structs.asdict(node).items() if n not in defaults(node)}
    fields = required | options(node)
    sent = {name: _value(value, names) for name, value in fields.items()}
    if isinstance(node, TokenTriggeredTags):
        sent["trigger_tokens"] = list(map(named, node.triggers))
    if isinstance(node, TokenDispatch):
        sent["rules"] = [[named(each), as_sent(content, names)] for each, content in node.rules]
    if "exclude_tokens" in fields:
        sent["exclude_tokens"] = list(map(named, fields["exclude_tokens"]))
    return sent


def _value(value: Any, names: Mapping[int, str]) -> Any:
    if isinstance(value, tuple):
        return [_value(each, names) for each in value]
    return as_sent(value, names) if isinstance(value, Format) else value
