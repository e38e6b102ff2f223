"""Strategies for the other ways that each syntax has to write the same regex or grammar."""

from typing import get_args

from hypothesis import strategies as st
from msgspec.structs import replace

from ..core.constraint import Constraint, Grammar, Json, Regex
from ..core.constraint.pattern import (
    Chars,
    Either,
    Pattern,
    Repeat,
    Sequence,
    Spelling,
    Text,
    Token,
    source,
)
from ..core.constraint.plain import Notation, Syntax
from .patterns import classes, grammars, texts

Constraints = st.SearchStrategy[Constraint]

_SYNTAXES: tuple[Syntax, ...] = get_args(Syntax)
# Each has an escape of its own somewhere.
_CHARACTERS = "\a\b\f\v\x1b\x01\n/'?aé😀"


def _spelled(spelling: Spelling) -> st.SearchStrategy[Pattern]:
    """In a literal and in a class, with a letter after it that an escape must not swallow."""
    words = st.lists(st.sampled_from(_CHARACTERS), min_size=3, max_size=6).map("".join)

    def both(word: str) -> Pattern:
        listed = Chars(tuple(char * 2 for char in sorted(word)), spelling=spelling)
        return Sequence((Text(word + "b", spelling=spelling), Repeat(listed, 1, 2)))

    return words.map(both)


def _in_a_schema(pattern: Pattern) -> Constraint:
    return Json({"type": "string", "pattern": f"^{source(pattern)}$"})


def _in_a_grammar(syntax: Syntax, patterns: st.SearchStrategy[Pattern]) -> Constraints:
    return st.builds(Grammar, st.tuples(patterns), st.just(syntax))


SPELLED: dict[str, Constraints] = {
    **{each: st.builds(Regex, _spelled(each)) for each in get_args(Spelling) if each},
    "letter in a schema": _spelled("letter").map(_in_a_schema),
    "lookahead in a schema": _spelled("lookahead").map(_in_a_schema),
    **{f"{each} in a grammar": _in_a_grammar(each, _spelled("letter")) for each in _SYNTAXES},
    "braces in Lark": _in_a_grammar("lark", _spelled("braces")),
}

_counted = st.builds(Repeat, texts | classes, st.integers(0, 1), st.integers(1, 3))
_tokens = st.just(Either((Token(0), Token(1))))
_AFFECTED: dict[Notation, st.SearchStrategy[Pattern]] = {
    "bare-empty": st.builds(Either, st.tuples(st.just(Text("")), texts)),
    "token-sets": _tokens,
    "braces": _counted,
    "brackets": st.builds(Repeat, texts, st.just(0), st.just(1)),
    "ranges": classes.filter(lambda each: isinstance(each, Chars) and not each.negated),
}


@st.composite
def _noted(draw: st.DrawFn, syntax: Syntax, notation: Notation) -> Constraint:
    """Any grammar, or else a part that the notation bears on."""
    grammar = draw(grammars(tokens=False))
    first = Either((grammar.rules[0], Sequence((Text("z"), draw(_AFFECTED.get(notation, texts))))))
    return replace(grammar, rules=(first, *grammar.rules[1:]), syntax=syntax, notation=(notation,))


_OF_BOTH: list[Notation] = ["comments", "lines", "dashes", "bare-empty", "token-sets"]
_OF_LARK: list[Notation] = ["aliases", "braces", "brackets", "ranges"]
NOTED: dict[str, Constraints] = {
    **{f"{each} in EBNF": _noted("ebnf", each) for each in _OF_BOTH},
    **{f"{each} in Lark": _noted("lark", each) for each in _OF_BOTH + _OF_LARK},
}
