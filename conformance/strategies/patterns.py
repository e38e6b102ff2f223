"""Strategies for regexes, choices and grammars, with every operator and class."""

from functools import cache

from hypothesis import strategies as st

from ..core.constraint import Choice, Constraint, Grammar, Regex
from ..core.constraint.pattern import (
    Chars,
    Dot,
    Either,
    Group,
    Pattern,
    Repeat,
    Rule,
    Sequence,
    Text,
    Token,
)
from . import content

Patterns = st.SearchStrategy[Pattern]

_seldom = st.integers(0, 5).map(lambda n: n == 5)
_ends = st.sampled_from(["a", "b", "z", *content.AWKWARD])
_ranges = st.one_of(
    st.sampled_from(["ab", "ac", "az", "09", "AZ", " ~"]),
    st.sampled_from(["àÿ", "ая", "\x80\u07ff", "ぁん", "\u07f0\u0810", "😀🙏", "\x00\x1f"]),
    st.tuples(_ends, _ends).map(lambda ends: "".join(sorted(ends))),
    _ends.map(lambda char: char * 2),
)
_listed = st.lists(_ranges, min_size=1, max_size=3, unique=True).map(tuple)
_letters = st.sampled_from("dwsDWS")

texts: Patterns = st.builds(Text, content.words, _seldom)
classes: Patterns = st.builds(
    Chars, _listed, st.integers(0, 2).map(lambda n: n == 2), by_number=_seldom
)
_shorthands: Patterns = st.builds(Chars, st.just(()) | _listed, _seldom, _letters)
_bounds = st.sampled_from([(0, None), (1, None), (0, 1), (2, 2), (0, 2), (1, 3), (2, None), (0, 0)])


def _tuples(parts: Patterns, most: int = 3) -> st.SearchStrategy[tuple[Pattern, ...]]:
    return st.lists(parts, min_size=2, max_size=most).map(tuple)


def _repeats(parts: Patterns, lazy: st.SearchStrategy[bool]) -> Patterns:
    return st.builds(
        lambda part, span, lazy: Repeat(part, span[0], span[1], lazy), parts, _bounds, lazy
    )


def _trees(atoms: Patterns, depth: int, lazy: st.SearchStrategy[bool]) -> Patterns:
    if not depth:
        return atoms
    inner = _trees(atoms, depth - 1, lazy)
    return st.one_of(
        atoms,
        _repeats(inner, lazy),
        st.builds(Sequence, _tuples(inner)),
        st.builds(Either, _tuples(st.one_of(inner, inner, inner, st.just(Text(""))))),
    )


_regex_atoms = st.one_of(
    texts, classes, classes, st.just(Dot()), _shorthands, st.builds(Group, texts)
)
word_lists: Patterns = st.builds(
    Either,
    st.lists(st.builds(Text, content.plain_words), min_size=2, max_size=8, unique=True).map(tuple),
)


def patterns(depth: int = 2) -> Patterns:
    return _trees(_regex_atoms, depth, _seldom)


def regexes() -> st.SearchStrategy[Regex]:
    return st.builds(Regex, st.one_of(patterns(1), patterns(1), patterns(2), word_lists), _seldom)


def choices() -> st.SearchStrategy[Constraint]:
    options = st.one_of(content.words, content.awkward_words, st.just(""))
    return st.builds(Choice, st.lists(options, min_size=1, max_size=5, unique=True).map(tuple))


@cache
def _grammar_atoms(varied: bool, tokens: bool) -> Patterns:
    plain = st.builds(Text, content.plain_words) | st.just(Chars(("ab",)))
    atoms = st.one_of(texts, classes, word_lists) if varied else plain
    return atoms | st.builds(Token, st.integers(0, 1)) if tokens else atoms


@cache  # Hypothesis takes longer to check a new strategy than to draw from it
def _bodies(atoms: Patterns, rules: range, depth: int) -> Patterns:
    parts = atoms | st.sampled_from(list(map(Rule, rules))) if rules else atoms
    return _trees(parts, depth, st.just(False))


@st.composite
def grammars(draw: st.DrawFn, tokens: bool = True) -> Grammar:
    """`Token(n)` stands for the vocabulary's nth control token."""
    count = draw(st.integers(1, 3))
    atoms = _grammar_atoms(draw(st.booleans()), tokens and draw(_seldom))
    rules = []
    for index in range(count):
        recursive = draw(st.integers(0, 2)) == 2
        later = range(0 if recursive else index + 1, count)
        body = draw(_bodies(atoms, later, draw(st.integers(0, 2))))
        if index + 1 < count and draw(st.booleans()):
            body = Sequence(tuple(draw(st.permutations([body, Rule(index + 1)]))))
        rules.append(Either((body, draw(atoms))) if recursive else body)
    return Grammar(tuple(rules), draw(st.sampled_from(["ebnf", "lark"])), draw(st.booleans()))


def word_grammars() -> st.SearchStrategy[Constraint]:
    """Short words that begin and end alike, which is where automata merge states."""
    return st.builds(Grammar, st.tuples(word_lists), st.sampled_from(["ebnf", "ebnf", "lark"]))


def spelled_alike() -> st.SearchStrategy[Constraint]:
    """Alternatives that diverge in the middle of a multi-byte character."""

    def neighbours(before: str, char: str) -> Pattern:
        return Either(tuple(Text(before + chr(ord(char) ^ bit)) for bit in (0, 1)))

    wide = st.sampled_from([char for char in content.AWKWARD if not char.isascii()])
    words = st.builds(neighbours, st.text("ab", max_size=1), wide)
    return st.builds(Regex, words) | st.builds(Grammar, st.tuples(words))


@st.composite
def lexed_grammars(draw: st.DrawFn) -> Constraint:
    """Terminals in a row, where one can run on into the next."""
    short: Patterns = st.builds(Text, st.text("ab", min_size=1, max_size=2))
    letters = short | st.just(Chars(("ab",)))
    runs = st.builds(Repeat, letters, st.integers(0, 1), st.none() | st.just(2))
    terminals = [draw(runs), *draw(st.lists(letters | runs, min_size=1, max_size=2))]
    start = Sequence(tuple(Rule(n + 1) for n in range(len(terminals))))
    return Grammar((start, *terminals), draw(st.sampled_from(["lark", "ebnf"])), terminals=True)


@st.composite
def large_patterns(draw: st.DrawFn) -> Constraint:
    """A thousand alternatives, a long repeat or deep nesting."""
    words = draw(content.many_words(1000))
    units: list[Pattern] = [Chars(("az",)), Text("ab"), Chars(('""',), True)]
    unit = draw(st.sampled_from(units))
    least = draw(st.sampled_from([0, 30, 129]))
    nested: Pattern = unit
    for level in range(40):
        nested = Sequence((Text("("), Either((nested, Text(words[level]))), Text(")")))
    shapes: list[Pattern] = [
        Either(tuple(map(Text, words))),
        Sequence((Repeat(unit, least, least + draw(st.sampled_from([0, 1, 140]))), Text("!"))),
        nested,
    ]
    pattern = draw(st.sampled_from(shapes))
    kinds: list[Constraint] = [Regex(pattern), Grammar((pattern,)), Grammar((pattern,), "lark")]
    if isinstance(pattern, Either):
        kinds.append(Choice(tuple(words)))
    return draw(st.sampled_from(kinds))
