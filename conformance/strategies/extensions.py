"""Strategies for the macros of EBNF and the extensions of Lark, alone and inside one another."""

from contextlib import suppress
from itertools import count
from typing import Any, get_args

from hypothesis import reject
from hypothesis import strategies as st

from ..core.constraint import Constraint, Grammar, Json, Regex, Structure, formats
from ..core.constraint.formats import AnyText, AttributedRule, ConstString, Format, Sequence, Tag
from ..core.constraint.pattern import Chars, Dot, Either, Pattern, Repeat, Text, Token
from ..core.constraint.pattern import Sequence as Row
from ..core.constraint.plain import Notation, Syntax
from ..core.constraint.tree import nodes
from ..oracle.validators.fields import SHOUT, WORD
from . import content, patterns, structures

Formats = st.SearchStrategy[Format]
Constraints = st.SearchStrategy[Constraint]

_words = content.plain_words
_letters = st.sampled_from([Chars(("ac",)), Chars(("ab", "09")), Chars(("aa", "!!"))])
_runs = st.builds(Repeat, _letters, st.integers(0, 1), st.none())
_units: st.SearchStrategy[Pattern] = st.one_of(
    _letters,
    st.just(Chars(("!;",), negated=True)),
    st.builds(Text, st.sampled_from("ab")),
    st.builds(Either, st.tuples(st.just(Text("b")), _letters)),
    st.just(Either((Text("a"), Text("c")))),
    _runs,
)
_loops = st.builds(Repeat, _units, st.integers(0, 1), st.none())
_ends = st.builds(Text, st.sampled_from(["!", "ab", "a!", "é"]))
# What can end early: mostly a loop that could run on over the text that follows it.
_open: st.SearchStrategy[Regex] = st.builds(
    Regex,
    st.one_of(
        st.builds(Row, st.tuples(_loops, _ends)),
        st.builds(Row, st.tuples(_ends, _loops, _ends)),
        st.builds(Either, st.tuples(_ends, st.builds(Row, st.tuples(_loops, _ends)))),
        _loops,
        patterns.patterns(1),
    ),
)
_cased = st.sampled_from([Text("aB"), Text("a1b"), Chars(("ac",)), Chars(("AC",), True), Dot()])
_flagged = st.builds(
    formats.Flagged,
    _cased | st.builds(Row, st.tuples(_cased, st.builds(Repeat, _cased, st.just(0), st.just(2)))),
    st.sampled_from(["i", "i", "s", "is", "u"]),
)
_markers = st.one_of(
    st.builds(ConstString, st.sampled_from(["!", "ab", "</a>"])),
    st.builds(Regex, st.builds(Either, st.tuples(_ends, _ends)) | st.just(Chars(("!#",)))),
    st.just(formats.Flagged(Text("b!"), "i")),
)
_chunks = st.lists(_words | st.sampled_from(["a", "é", '"']), min_size=1, max_size=6).map(tuple)
_imported = st.builds(formats.Imported, st.sampled_from(get_args(formats.CommonTerminal)))
_lexemes = st.builds(ConstString, _words) | st.just(formats.Imported("INT"))
_budgets = st.integers(3, 5)


@st.composite
def _rules(draw: st.DrawFn, /, body: Formats, **attributes: st.SearchStrategy[Any]) -> Format:
    with suppress(ValueError):  # which is raised where the rule has no exact meaning
        return AttributedRule(draw(body), **draw(st.fixed_dictionaries(attributes)))
    return reject()


def _ending(name: str) -> Formats:
    """Marked by `suffix` or by `stop`."""
    mark = st.builds(ConstString, st.sampled_from(["#", "#b"]))
    budgets = {"max_chars": _budgets}, {"max_tokens": _budgets}
    bounded = (_rules(st.builds(Regex, _runs), **{name: mark}, **each) for each in budgets)
    free = _rules(st.builds(Regex, _loops) | _open, **{name: _markers})
    return st.one_of(free, free, *bounded)


_SHARED: dict[str, Formats] = {
    "regex": patterns.regexes().map(lambda each: Regex(each.pattern)),
    "flags": _flagged,
    "substring": st.builds(formats.Substring, _chunks),
    "lazy": _rules(_open, lazy=st.just(True)),
    "lazy, with flags or chunks": _rules(
        _flagged | st.builds(formats.Substring, _chunks), lazy=st.just(True)
    ),
    "max_chars": _rules(st.builds(Regex, _runs), max_chars=_budgets),
    "max_tokens": _rules(st.builds(Regex, _runs), max_tokens=_budgets),
    "text on a budget": st.builds(AnyText, max_chars=_budgets) | st.just(AnyText(max_tokens=2)),
    "capture": _rules(patterns.regexes().map(lambda e: Regex(e.pattern)), capture=st.just("a-1")),
    "temperature": _rules(st.builds(Regex, _runs), temperature=st.just(0.5)),
    "token": st.just(Token(0)),
    "other tokens": st.builds(formats.ExcludeToken, st.just((Token(0), Token(1)))),
    "any tokens": st.builds(formats.AnyTokens, st.just((Token(0),)), st.none() | st.just(2)),
}
_ONLY: dict[Syntax, dict[str, Formats]] = {
    "ebnf": {name: structures.ALONE[name] for name in ("any_text", "dispatch", "token_dispatch")},
    "lark": {
        "suffix": _ending("suffix"),
        "stop": _ending("stop"),
        "import": _imported,
        "ignore": st.builds(
            formats.Ignoring,
            st.lists(_lexemes, min_size=2, max_size=3).map(tuple),
            st.sampled_from([ConstString(" "), formats.Imported("WS")]),
            st.booleans(),
        ),
        "json": structures.ALONE["json_schema"],
        "json at a temperature": _rules(structures.ALONE["json_schema"], temperature=st.just(0.5)),
        "grammar": st.builds(Grammar, st.tuples(patterns.word_lists), st.just("lark")),
        "any token": st.just(formats.ExcludeToken()),
    },
}
_NOTATIONS: list[tuple[Notation, ...]] = [
    (), (), ("terminals",), ("terminals",), ("terminals", "ranges"),
    ("lookahead",), ("aliases",), ("brackets",), ("braces", "comments"),
]  # fmt: skip


def _named(root: Format, syntax: Any, notation: Any, by_name: bool) -> Constraint:
    """`set_up` looks the names up."""
    tokens = dict.fromkeys(each for each in nodes(root) if isinstance(each, Token) and by_name)
    return Structure(root, syntax, notation, tuple((each, "") for each in tokens))


def _placed(part: Format, other: Format) -> list[Format]:
    """Alone, and between marks that no part of ours begins with."""
    if isinstance(part, formats.ExcludeToken | formats.AnyTokens):
        return [part, Sequence((Token(0), part, Token(0))), Sequence((part, Token(0), other))]
    marked = Sequence((ConstString("("), part, ConstString(";")))
    return [
        part,
        Sequence((part, ConstString(";"))),
        Sequence((marked, other, ConstString(")"))),
        formats.Repeat(marked, 1, 3),
        formats.Or((marked, Sequence((ConstString("["), other)))),
        formats.Or((part, ConstString("["))),
    ]


@st.composite
def _written(draw: st.DrawFn, syntax: Syntax, parts: Formats) -> Constraint:
    root = draw(st.sampled_from(_placed(draw(parts), draw(parts | structures.CONSTANTS))))
    with suppress(ValueError):  # which a few formats raise in one syntax
        return _named(root, syntax, draw(st.sampled_from(_NOTATIONS)), draw(st.booleans()))
    return reject()


def _calls(tags: Formats) -> Constraints:
    notations = st.sampled_from([(), ("heads",), ("terminals",)])
    return st.builds(_named, tags, st.just("lark"), notations, st.booleans())


_bodies = st.sampled_from([Json({"type": "boolean"}), Regex(Repeat(Chars(("09",)), 1, None))])
_text_tags = st.builds(Tag, st.sampled_from(["<f>", "<f=a>", "<f"]), _bodies, st.just("</f>"))
_token_tags = st.builds(Tag, st.just(Token(0)), _bodies, st.sampled_from([Token(1), ";"]))

EXTENDED: dict[str, Constraints] = {
    f"{name} in {syntax}": _written(syntax, parts)
    for syntax, own in _ONLY.items()
    for name, parts in (_SHARED | own).items()
} | {
    "calls in lark": _calls(
        st.builds(
            formats.TriggeredTags,
            st.just(("<f",)),
            st.lists(_text_tags, min_size=1, max_size=2, unique_by=lambda t: t.begin).map(tuple),
        )
    ),
    "calls by token in lark": _calls(st.builds(formats.TokenTriggeredTags, st.tuples(_token_tags))),
    **{
        f"{name} by name": each.map(lambda root: _named(root, "tag", (), by_name=True))
        for name, each in structures.ALONE.items()
        if "token" in name
    },
}


@st.composite
def fields(draw: st.DrawFn) -> Constraint:
    """Rules with captures and temperatures, in the shape that `validators/fields.py` can read."""
    syntax: Syntax = draw(st.sampled_from(["lark", "lark", "ebnf"]))
    numbers = count()

    def field(depth: int) -> Format:
        name = f"f{next(numbers)}"
        attributes: dict[str, Any] = {"capture": draw(st.sampled_from([name, name, ""]))}
        body: Format = WORD
        if depth and draw(st.booleans()):
            body = Sequence((ConstString("x"), row(depth - 1)))
        elif syntax == "lark" and (mark := draw(st.sampled_from(["", "", "suffix", "stop"]))):
            attributes |= {
                mark: draw(st.sampled_from([ConstString("!;"), SHOUT])),
                "stop_capture": draw(st.just("") | st.just(f"{name}m")),
            }
        if syntax == "ebnf" or (isinstance(body, Regex) and len(attributes) == 1):
            attributes["temperature"] = draw(st.sampled_from([None, None, 0.25, 1.5]))
        return Tag(f"<{name}>", AttributedRule(body, **attributes), f"</{name}>")

    def row(depth: int) -> Format:
        first, second = field(depth), field(0)
        shapes: list[Format] = [
            Sequence((first, ConstString(" "), second)),
            Sequence((formats.Repeat(first, 1, 3), second)),
            formats.Repeat(formats.Or((first, second)), 1, 3),
        ]
        return draw(st.sampled_from(shapes))

    return Structure(row(1), syntax)
