"""Strategies for constraints that a careless or hostile client sends."""

import json

from hypothesis import strategies as st

from ..core.constraint import Constraint, ConstraintKind, Raw, as_request
from .patterns import grammars, regexes
from .schemas import schemas
from .structures import structures

# An engine reads the other kinds itself, so they never reach a library as text.
KINDS: list[ConstraintKind] = ["json_schema", "regex", "ebnf", "lark", "format_tags"]

_TAG = '{"type": "structural_tag", "format": '
# What comes first, what opens and closes each level, what is innermost, and what comes last.
_NESTINGS: list[tuple[ConstraintKind, str, str, str, str, str]] = [
    ("json_schema", "", '{"type": "array", "items": ', "}", '{"type": "null"}', ""),
    ("json_schema", "", '{"anyOf": [', "]}", '{"type": "null"}', ""),
    ("json_schema", '{"const": ', "[", "]", "0", "}"),
    ("regex", "", "(", ")", "a", ""),
    ("ebnf", "root ::= ", "(", ")", '"a"', ""),
    ("lark", "start: ", "(", ")", '"a"', ""),
    ("format_tags", _TAG, '{"type": "sequence", "elements": [', "]}", '{"type": "any_text"}', "}"),
]
MARKS = [
    "",
    "\\",
    '"',
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    "*",
    "|",
    "-1",
    "{2,1}",
    "\\u",
    "\\x",
    "\n",
    "null",
]


_GOOD = st.one_of(regexes(), grammars(), schemas("siblings"), structures())


def empty() -> list[Constraint]:
    blank = [Raw(kind, ((text, 1),)) for kind in KINDS for text in ("", " ")]
    return [*blank, Raw("choice", (("[]", 1),))]


def unfounded() -> list[Constraint]:
    """Their definitions lead only to each other, or to one that is missing."""
    texts: list[tuple[ConstraintKind, str]] = []
    for first, second in ("a", "a"), ("b", "a"), ("b", "missing"):
        named = {"a": {"$ref": f"#/$defs/{first}"}, "b": {"$ref": f"#/$defs/{second}"}}
        texts += [
            ("json_schema", json.dumps({"$ref": "#/$defs/a", "$defs": named})),
            ("ebnf", f"root ::= a\na ::= {first}\nb ::= {second}"),
            ("lark", f"start: a\na: {first}\nb: {second}"),
        ]
    texts += [("json_schema", '{"$ref": "#"}'), ("ebnf", "root ::= root"), ("lark", "start: start")]
    return [Raw(kind, ((text, 1),)) for kind, text in texts]


def very_deep() -> list[Constraint]:
    return [
        Raw(kind, ((first, 1), (opens, depth), (inside, 1), (closes, depth), (last, 1)))
        for kind, first, opens, closes, inside, last in _NESTINGS
        for depth in (300, 30_000)
    ]


@st.composite
def damaged(
    draw: st.DrawFn, rubbish: list[str], good: st.SearchStrategy[Constraint] = _GOOD
) -> Constraint:
    """A good constraint with rubbish in it, or cut short."""
    kind, text = as_request(draw(good))
    cut = draw(st.sampled_from([0, len(text)]) | st.integers(0, len(text)))
    rest = text[cut + draw(st.sampled_from([0, 1, len(text)])) :]
    return Raw(kind, ((text[:cut] + draw(st.sampled_from(rubbish)) + rest, 1),))
