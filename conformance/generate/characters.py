"""A strategy for each awkward character in each place where a constraint has to escape it."""

from hypothesis import strategies as st

from ..constraint import Constraint, Grammar, Json, Regex
from ..constraint.pattern import Chars, Dot, Pattern, Sequence, Text, source
from . import content

# What follows an escape can be taken for more of it.
_after = st.sampled_from(["a", "b", "0"])


def _as_pattern(pattern: Pattern) -> Constraint:
    return Json({"type": "string", "pattern": f"^{source(Sequence((pattern,)))}$"})


def _as_rule(pattern: Pattern) -> st.SearchStrategy[Constraint]:
    rules = (pattern,)
    return st.sampled_from([Regex(pattern), Grammar(rules), Grammar(rules, "lark")])


def _as_name(word: str) -> Constraint:
    return Json({"type": "object", "properties": {word: {"const": word}}, "required": [word]})


def _places(char: str) -> dict[str, st.SearchStrategy[Constraint]]:
    words = _after.map(char.__add__)
    texts = st.builds(Text, words, st.booleans())
    classes = _after.map(lambda after: Chars((char * 2, after * 2)))
    anything = st.just(Sequence((Text(char), Dot())))
    return {
        "text": texts.flatmap(_as_rule),
        "class": classes.flatmap(_as_rule),
        "pattern": st.one_of(texts, classes, anything).map(_as_pattern),
        "name": words.map(_as_name),
    }


PLACED = {
    f"{char!a} in a {place}": strategy
    for char in content.AWKWARD
    for place, strategy in _places(char).items()
}
