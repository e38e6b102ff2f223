"""A strategy for each awkward character in each place where a constraint has to escape it."""

from functools import partial
from itertools import product

from hypothesis import strategies as st

from ..core.constraint import Constraint, Grammar, Json, Regex
from ..core.constraint.pattern import Chars, Dot, Pattern, Repeat, Sequence, Text, source
from . import content

# What follows an escape can be taken for more of it.
_after = st.sampled_from(["a", "b", "0"])


def _as_pattern(pattern: Pattern) -> Constraint:
    return Json({"type": "string", "pattern": f"^{source(pattern)}$"})


def _as_rule(pattern: Pattern) -> st.SearchStrategy[Constraint]:
    rules = (pattern,)
    return st.sampled_from([Regex(pattern), Grammar(rules), Grammar(rules, "lark")])


def _as_key(word: str, **more: object) -> Constraint:
    return Json({"type": "object", "properties": {word: {"type": "null"}}, **more})


def _places(char: str) -> dict[str, st.SearchStrategy[Constraint]]:
    words = _after.map(char.__add__)
    texts = st.builds(Text, words, st.booleans())
    classes = _after.map(lambda after: Chars((char * 2, after * 2)))
    anything = st.just(Sequence((Text(char), Dot())))
    key = char + "b"  # a hex digit, and also the letter of an escape
    return {
        "text": texts.flatmap(_as_rule),
        "class": classes.flatmap(_as_rule),
        "pattern": texts.map(_as_pattern),
        "class of a pattern": (classes | anything).map(_as_pattern),
        "constant": words.map(lambda word: Json({"const": word})),
        "required key": st.just(_as_key(key, required=[key])),
        "key beside others": words.map(partial(_as_key, additionalProperties={"type": "integer"})),
    }


PLACED = {
    f"{char!a} in a {place}": strategy
    for char in content.AWKWARD
    for place, strategy in _places(char).items()
}

# What a normalizer changes: case, a ligature, an accent of its own, and spaces at either end.
_unstable = st.lists(st.sampled_from(["A", "\ufb01", "e\u0301", " ", "ab"]), min_size=2, max_size=4)
RENORMALISED: st.SearchStrategy[Constraint] = _unstable.map("".join).flatmap(
    lambda word: st.sampled_from(
        [Regex(Sequence((Text(word), Chars(("09",)), Text(word)))), _as_key(word, required=[word])]
    )
)

# JSON spells these with several characters, and a quantifier has to take them all.
_RESPELLED: dict[str, list[Pattern]] = {
    "escaped": [Text('"'), Text("\\"), Text("\n")],
    "wide": [Text("é"), Text("😀")],
    "class": [Chars(('""', "aa")), Chars(("\\\\", "aa"))],
    "open": [Dot(), Chars(("aa",), True), Chars((), shorthands="s"), Chars((), shorthands="S")],
}
_SPANS = (0, None), (1, None), (0, 1), (2, 2), (1, 2), (2, None)

REPEATED = {
    f"{name} {span}": st.sampled_from(
        [_as_pattern(Sequence((Repeat(atom, *span), Text("b")))) for atom in atoms]
    )
    for (name, atoms), span in product(_RESPELLED.items(), _SPANS)
}
