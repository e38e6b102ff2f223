"""Constraints on the whole output, which can also be parts of a structural tag."""

from typing import Annotated, Literal

from msgspec import Meta

from .pattern import Either, Pattern, Rule, Token, source
from .schema import Schema
from .tree import Node, nodes

Syntax = Literal["ebnf", "lark"]


class Json(Node, frozen=True):
    schema: Schema


class AnyJson(Node, frozen=True):
    """A backend's own grammar for JSON, which takes no schema."""


class Regex(Node, frozen=True):
    pattern: Pattern
    anchored: bool = False  # written between `^` and `$`, which adds nothing

    def __post_init__(self) -> None:
        if any(isinstance(node, Rule | Token) for node in nodes(self.pattern)):
            raise ValueError("a regex has no rules or tokens")

    @property
    def text(self) -> str:
        text = source(self.pattern)
        if not self.anchored:
            return text
        return f"^({text})$" if isinstance(self.pattern, Either) else f"^{text}$"


class Choice(Node, frozen=True):
    options: Annotated[tuple[str, ...], Meta(min_length=1)]


class Grammar(Node, frozen=True):
    """The first rule is the start."""

    rules: Annotated[tuple[Pattern, ...], Meta(min_length=1)]
    syntax: Syntax = "ebnf"
    terminals: bool = False  # in Lark, whether `regular_rules` are written as terminals

    def __post_init__(self) -> None:
        if any(isinstance(n, Rule) and n.index >= len(self.rules) for n in nodes(self.rules)):
            raise ValueError("a rule refers to a rule that does not exist")

    def reached_from(self, index: int) -> set[int]:
        reached: set[int] = set()
        pending = [index]
        for each in pending:
            new = {node.index for node in nodes(self.rules[each]) if isinstance(node, Rule)}
            pending += new - reached
            reached |= new
        return reached

    def regular_rules(self) -> set[int]:
        """The rules that could be terminals: no tokens, no recursion, and not the start rule."""
        barred = {
            index
            for index, body in enumerate(self.rules)
            if not index
            or index in self.reached_from(index)
            or any(isinstance(node, Token) for node in nodes(body))
        }
        others = set(range(len(self.rules))) - barred
        return {index for index in others if barred.isdisjoint(self.reached_from(index))}
