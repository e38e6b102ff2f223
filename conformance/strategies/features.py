"""For each keyword and tag feature, constraints that use it, each beside a laxer one."""

from typing import Any

from hypothesis import strategies as st

from ..core.constraint import Constraint, Json, Regex, Structure, formats
from ..core.constraint.formats import AnyText, ConstString, Format, Tag
from ..core.constraint.pattern import Token
from ..core.constraint.schema import KEYWORDS, without
from ..core.constraint.tree import Node, defaults, nodes, rewrite
from . import structures
from .keywords import PLAIN, SCALARS, Schemas
from .string_formats import FORMATS

Pairs = st.SearchStrategy[tuple[Constraint, Constraint]]

_SCALAR: dict[str, Any] = {"anyOf": [{"type": kind} for kind in SCALARS]}
_COMPANIONS = {"if": ("then", "else"), "$ref": ("$defs",)}


def _keyword(name: str, strategy: Schemas) -> Pairs:
    def pair(schema: dict[str, Any]) -> tuple[Constraint, Constraint]:
        lax = without(schema, name, *_COMPANIONS.get(name, ()))
        if set(lax).isdisjoint(KEYWORDS) or lax == {"type": SCALARS}:
            lax = _SCALAR
        elif name in ("properties", "patternProperties", "additionalProperties"):
            keys = schema[name] if name == "properties" else ("a", "b", "x")
            lax = {"type": "object", "properties": dict.fromkeys(keys, _SCALAR)}
        elif lax == {"type": "array"}:  # which can take long to compile
            lax["items"] = _SCALAR
        return Json(schema), Json(lax)

    return strategy.map(pair)


def _loosened(root: Format) -> tuple[Constraint, Constraint]:
    """The format, and a copy that asks for other text at its leaves, or else at its root."""
    other = formats.Or((ConstString("?"), ConstString("??"), Token(1)))
    leaves = [n for n in nodes(root) if isinstance(n, ConstString | Json | Regex)]
    lax = rewrite(root, lambda node: other if node in leaves else node) if leaves else other
    return Structure(root), Structure(lax)


def _option(node: Node, name: str) -> Pairs:
    def reset(each: Node) -> Node:
        fields = {field: getattr(each, field) for field in each.__struct_fields__}
        return type(each)(**fields | {name: defaults(each)[name]}) if name in fields else each

    assert isinstance(node, formats.Format)
    return st.just((Structure(node), Structure(rewrite(node, reset))))


_TAG = Tag("<f>", ConstString("a"), ";")
_OPTIONS: list[tuple[Node, str]] = [
    (AnyText(excludes=("a",)), "excludes"),
    (AnyText(max_chars=1), "max_chars"),
    (AnyText(max_tokens=1), "max_tokens"),
    (formats.TriggeredTags(("<f",), (_TAG,), at_least_one=True), "at_least_one"),
    (formats.TriggeredTags(("<f",), (_TAG,), stop_after_first=True), "stop_after_first"),
    (formats.Dispatch((("<f", ConstString("a")),), loop=False), "loop"),
]


def keywords() -> dict[str, Pairs]:
    found = {name: _keyword(name, each) for name, each in PLAIN.items() if name != "format"}
    for name in (*FORMATS, "made-up"):
        found[f"format: {name}"] = _keyword("format", st.just({"type": "string", "format": name}))
    return found


def tag_features() -> dict[str, Pairs]:
    types = structures.ALONE | structures.STYLES
    found = {f"tag: {name}": each.map(_loosened) for name, each in types.items()}
    barred = Structure(formats.AnyTokens((Token(0),))), Structure(Token(0))
    found["tag option: exclude_tokens"] = st.just(barred)
    return found | {f"tag option: {name}": _option(node, name) for node, name in _OPTIONS}
