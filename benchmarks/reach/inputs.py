"""The kinds of constraint, token and order of operations among cases."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, pairwise, product
from typing import NamedTuple, get_args

from conformance.core import vocabulary
from conformance.core.constraint import Grammar, Regex, ecma, schemas_in
from conformance.core.constraint.pattern import Chars, Dot, Either, Group, Repeat, Text, quantifier
from conformance.core.constraint.schema import KEYWORDS, TYPE_OF, subschemas
from conformance.core.constraint.tree import nodes
from conformance.core.operations import CREATORS, MatcherCase, OpName
from conformance.core.vocabulary.tokens import is_utf8

# These are part of another keyword, or another draft's spelling of one.
_FOLDED = {"then", "else", "additionalItems", "dependencies", "$dynamicRef", "$recursiveRef"}
_IN_GRAMMARS = [
    "|",
    "empty",
    "[]",
    "[^]",
    "*",
    "+",
    "?",
    "{n}",
    "{n,}",
    "{n,m}",
    "\\x",
    "non-ascii",
]
_IN_REGEXES = [*_IN_GRAMMARS, ".", "(?:)", "lazy", *(f"\\{letter}" for letter in "dDwWsS")]
_TOKENS = [
    *("ordinary", "added", "special", "padding", "invalid"),
    *("ordinary stop", "added stop", "special stop"),
    *("one byte", "several bytes", "part of a character", "spans a quote", "has a twin"),
]


class Count(NamedTuple):
    what: str
    reached: set[str]
    possible: set[str]


def counts(cases: list[MatcherCase]) -> Iterator[Count]:
    roots = (root for case in cases for root in schemas_in(case.constraint))
    schemas = [each for root in roots for _, each in subschemas(root) if isinstance(each, dict)]
    yield Count("Keywords", {name for each in schemas for name in each}, {*KEYWORDS})
    met = {" ".join(pair) for each in schemas for pair in combinations(sorted(each), 2)}
    pairs = combinations(sorted({*KEYWORDS} - _FOLDED), 2)
    can_meet = {" ".join(pair) for pair in pairs if len({*map(TYPE_OF.get, pair)} - {None}) < 2}
    yield Count("Pairs of keywords about one value", met, can_meet)

    trees: dict[str, list[object]] = defaultdict(list)
    trees["a `pattern`"] = [ecma.read(each["pattern"]) for each in schemas if "pattern" in each]
    for each in (case.constraint for case in cases):
        if isinstance(each, Regex | Grammar):
            trees["a regex" if isinstance(each, Regex) else f"`{each.syntax}`"].append(each)
    for place, some in trees.items():
        possible = _IN_REGEXES if place.startswith("a ") else _IN_GRAMMARS
        if place == "a `pattern`":  # which is read back from its text, without its spelling
            possible = [each for each in possible if each not in ("\\x", "(?:)", "lazy")]
        found = {name for node in nodes(tuple(some)) for name in _operators(node)}
        yield Count(f"Operators in {place}", found, {*possible})

    yield Count("Classes of token", {c for case in cases for c in _token_classes(case)}, {*_TOKENS})
    later = [
        name for name in get_args(OpName) if name not in (*CREATORS, "sample")
    ]  # which is a mask
    orders = {" ".join(pair) for case in cases for pair in _orders(case)}
    yield Count(
        "One operation straight after another", orders, {*map(" ".join, product(later, later))}
    )


def _operators(node: object) -> Iterator[str]:
    match node:
        case Text(text, by_number):
            yield from ["empty"] * (not text) + ["\\x"] * by_number
            yield from ["non-ascii"] * (not text.isascii())
        case Chars(ranges, negated, shorthands):
            yield from ["[^]" if negated else "[]"] * bool(ranges)
            yield from (f"\\{letter}" for letter in shorthands)
        case Repeat(_, least, most, lazy):
            counted = "{n}" if least == most else "{n,}" if most is None else "{n,m}"
            yield from [sign if len(sign := quantifier(node)) == 1 else counted, *["lazy"] * lazy]
        case Either() | Dot() | Group():
            yield {Either: "|", Dot: ".", Group: "(?:)"}[type(node)]


def _token_classes(case: MatcherCase) -> Iterator[str]:
    words = vocabulary.load(case.vocabulary)
    for token in {token for op in case.ops for token in op.tokens}:
        yield words.kind(token) + " stop" * (token in case.stop_ids)
        if words.kind(token) == "ordinary":
            text = words.texts[token]
            yield "one byte" if len(text) == 1 else "several bytes"
            yield from ["part of a character"] * (len(text) > 1 and not is_utf8(text))
            yield from ["spans a quote"] * (b'"' in text[1:-1])
            yield from ["has a twin"] * (len(words.spellings[text]) > 1)


def _orders(case: MatcherCase) -> Iterator[tuple[str, str]]:
    by_matcher: dict[int, list[str]] = defaultdict(list)
    for op in case.ops:
        for matcher in op.matchers:
            by_matcher[matcher].append(op.op)
    return (pair for names in by_matcher.values() for pair in pairwise(names))
