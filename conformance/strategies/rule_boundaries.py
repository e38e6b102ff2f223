"""Strategies for rule boundaries in a grammar, where backends cache what may come next."""

from collections.abc import Callable
from itertools import product
from typing import get_args

from hypothesis import strategies as st

from ..core.constraint import Constraint, Grammar, Json, Regex
from ..core.constraint.pattern import (
    Chars,
    Either,
    Group,
    Pattern,
    Repeat,
    Rule,
    Sequence,
    Text,
    source,
)
from ..core.constraint.plain import Syntax
from . import content
from .patterns import Patterns

_words: Patterns = st.builds(Text, content.plain_words)
_classes: Patterns = st.sampled_from([Chars(("ab",)), Chars(("bc",)), Chars(("09", "aa"))])
_atoms = _words | _classes


def _repeats(*bounds: tuple[int, int | None]) -> Patterns:
    return st.builds(lambda atom, span: Repeat(atom, *span), _atoms, st.sampled_from(bounds))


_OPERATORS: dict[str, Patterns] = {
    "class": _classes,
    "negated": st.sampled_from([Chars(("aa",), True), Chars(("bc",), True)]),
    "wide": st.sampled_from(["àÿ", "ая", "一龥", "😀🙏"]).map(lambda span: Chars((span,))),
    "either": st.builds(Either, st.lists(_words, min_size=2, max_size=3, unique=True).map(tuple)),
    "star": _repeats((0, None)),
    "plus": _repeats((1, None)),
    "optional": _repeats((0, 1)),
    "counted": _repeats((2, 2), (1, 3), (2, None)),
}


@st.composite
def _in_a_row(draw: st.DrawFn, one: Patterns, other: Patterns, as_rules: bool) -> Constraint:
    before, first, second, after = map(draw, (_words, one, other, _words))
    if as_rules:
        start = Sequence((before, Rule(1), Rule(2), after))
        return Grammar((start, first, second), draw(st.sampled_from(get_args(Syntax))))
    row = Sequence((before, first, second, after))
    string = Json({"type": "string", "pattern": f"^{source(row)}$"})
    forms: list[Constraint] = [Regex(row), Regex(row), string]
    return draw(st.sampled_from(forms))


ADJACENT = {
    f"{first} {second} {as_rules}": _in_a_row(_OPERATORS[first], _OPERATORS[second], as_rules)
    for first, second, as_rules in product(_OPERATORS, _OPERATORS, (False, True))
}

_NOTHING = Text("")
_WITH_AN_EMPTY_PART: dict[str, Callable[[Pattern, Pattern], Pattern]] = {
    "first alternative": lambda one, other: Either((_NOTHING, one, other)),
    "middle alternative": lambda one, other: Either((one, _NOTHING, other)),
    "last alternative": lambda one, other: Either((one, other, _NOTHING)),
    "group": lambda one, other: Sequence((one, Group(_NOTHING), other)),
    "repeated group": lambda one, _: Sequence((one, Repeat(Group(_NOTHING), 0, None))),
    "count": lambda one, other: Sequence((one, Repeat(other, 0, 0))),
}


def _in_each_syntax(patterns: Patterns) -> dict[str, st.SearchStrategy[Constraint]]:
    inner = st.builds(Sequence, st.tuples(_words, patterns, _words))
    return {
        "a regex": patterns.map(Regex),
        "the middle of a regex": inner.map(Regex),
        "a schema": inner.map(lambda row: Json({"type": "string", "pattern": f"^{source(row)}$"})),
        **{each: st.builds(Grammar, st.tuples(inner), st.just(each)) for each in get_args(Syntax)},
    }


EMPTY_OPERANDS = {
    f"an empty {name} in {place}": each
    for name, make in _WITH_AN_EMPTY_PART.items()
    for place, each in _in_each_syntax(st.builds(make, _atoms, _atoms)).items()
}

# Past some count a backend stops unrolling a repeat, and uses a counter.
LONG_COUNTS = {
    f"{name} {span}": _in_a_row(
        st.builds(Repeat, _OPERATORS[name], *map(st.just, span)), _atoms, as_rules=bool(n % 2)
    )
    for name in ("class", "either", "optional")
    for n, span in enumerate([(129, 129), (127, 131), (130, None), (0, 130)])
}

# The bodies of rules: a digit is a rule, `x` is an atom and `?` is one that may be left out.
_RECURSIONS = {
    "left": ["0x|x"],
    "right": ["x0|x"],
    "middle": ["x0x|x"],
    "hidden left": ["?0x|x"],
    "hidden right": ["x0?|x"],
    "ambiguous": ["00|x"],
    "infix": ["0x0|x"],
    "nullable": ["x1x", "x1|?"],
    "inner left": ["x1x", "1x|x"],
    "mutual left": ["1x|x", "0x"],
    "mutual right": ["x1|x", "x0"],
    "used twice": ["1x|x1x", "x1|x"],
    "nullables in a row": ["111|x0", "2|x", "?"],
    "chain": ["1|0x1", "2", "3", "x"],
}


@st.composite
def _recursive(draw: st.DrawFn, bodies: list[str], syntax: Syntax) -> Constraint:
    def part(sign: str) -> Pattern:
        return Rule(int(sign)) if sign.isdigit() else draw(fillers[sign])

    def rule(body: str) -> Pattern:
        return Either(tuple(Sequence(tuple(map(part, each))) for each in body.split("|")))

    fillers = {"x": _words | _atoms, "?": _OPERATORS["optional"]}
    return Grammar(tuple(map(rule, bodies)), syntax)


RECURSIVE = {
    f"{name} {syntax}": _recursive(bodies, syntax)
    for name, bodies in _RECURSIONS.items()
    for syntax in get_args(Syntax)
}


@st.composite
def _twins(draw: st.DrawFn, operator: Patterns, differing: int) -> Constraint:
    """Two rules in two places, which are alike but for the body, its end or what follows it."""
    parts = [operator, _atoms, st.one_of(*_OPERATORS.values())]
    one = list(map(draw, parts))
    other = [*one[:differing], draw(parts[differing]), *one[differing + 1 :]]
    uses = Sequence((Text("<"), Rule(1), one[2])), Sequence((Text("["), Rule(2), other[2]))
    return Grammar((Either(uses), Sequence(tuple(one[:2])), Sequence(tuple(other[:2]))))


TWINS = {
    f"{name} twins {differing}": _twins(operator, differing)
    for name, operator in _OPERATORS.items()
    for differing in range(3)
}
