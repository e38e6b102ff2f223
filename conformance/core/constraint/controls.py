"""For each kind of constraint, one that any backend of that kind takes, and a valid output."""

from . import AnyJson, Choice, Constraint, ConstraintKind, Grammar, Json, Regex, Styled, Tag, Tags
from .pattern import Either, Text

_OBJECT = {"type": "object", "properties": {"a": {"type": "boolean"}}, "required": ["a"]}
_A_OR_B = Either((Text("a"), Text("b")))  # with a choice, so that no token is forced
_TAGS = Tags(("<f",), (Tag("<f>", _OBJECT, "</f>"),))

CONTROLS: dict[ConstraintKind, tuple[Constraint, bytes]] = {
    "json_schema": (Json({"type": "boolean"}), b"true"),
    "styled_json": (Styled(Json({"type": "boolean"})), b"true"),
    "any_json": (AnyJson(), b"{}"),
    "regex": (Regex(_A_OR_B), b"a"),
    "choice": (Choice(("a", "b")), b"a"),
    "ebnf": (Grammar((_A_OR_B,)), b"a"),
    "lark": (Grammar((_A_OR_B,), "lark"), b"a"),
    "legacy_tags": (_TAGS, b"a"),
    "format_tags": (_TAGS.reshaped(), b"a"),
}
OTHER_SYNTAX: dict[ConstraintKind, ConstraintKind] = {
    "ebnf": "lark",
    "lark": "ebnf",
    "legacy_tags": "format_tags",
    "format_tags": "legacy_tags",
}
