"""Grammars as terms. A derivative cannot begin with its own rule, so left recursion is solved."""

from functools import cached_property

from ...core.constraint import Grammar
from ...core.constraint.pattern import (
    Chars,
    Dot,
    Either,
    Group,
    Pattern,
    Repeat,
    Rule,
    Sequence,
    Text,
)
from ...core.constraint.tree import nodes
from ...core.dialect import Dialect
from .regex import RegexLowering
from .terms import Term, Terms

# A pattern's non-empty matches. The key is the rule whose non-empty match comes first, and the
# value is what follows it. The key None has the matches that begin with a terminal.
Beginnings = dict[int | None, Term]


class GrammarLowering:
    def __init__(self, terms: Terms, grammar: Grammar, dialect: Dialect) -> None:
        self._terms = terms
        self._grammar = grammar
        self._dialect = dialect
        self._rules = [terms.dead] * len(grammar.rules)
        self._lower = RegexLowering(terms, dialect.wide_classes, self._rules.__getitem__).lower
        # Each pass learns of more rules that match something, or of shorter examples.
        while any([self._improve(index) for index in range(len(grammar.rules))]):  # noqa: C419
            pass

    def start(self) -> Term:
        """With a greedy lexer, nothing is promised of a grammar where greed could matter."""
        if self._dialect.overlapping_lexemes or not self._lexemes_overlap():
            return self._rules[0]
        return self._terms.dead

    def _improve(self, index: int) -> bool:
        dead, known = self._terms.dead, self._rules[index]
        body = self._lower(self._grammar.rules[index])
        if body is dead or (known is not dead and len(known.example) <= len(body.example)):
            return False
        name = self, index, body.example
        self._rules[index] = self._terms.rule(name, body.example, lambda: self._solved[index])
        return True

    @cached_property
    def _solved(self) -> list[Term]:
        """Gaussian elimination, in which `A = A x | y` becomes `A = y x*`."""
        terms = self._terms
        system = [self._beginnings(rule) for rule in self._grammar.rules]
        for index in range(len(system)):
            loop = terms.repeat(system[index].pop(index, terms.dead))
            system[index] = self._then(system[index], loop)
            for other, equation in enumerate(system):
                if index in equation:
                    substituted = self._then(system[index], equation.pop(index))
                    system[other] = self._either(equation, substituted)
        return [equation.get(None, terms.dead) for equation in system]

    def _beginnings(self, node: Pattern) -> Beginnings:
        terms = self._terms
        match node:
            case Rule(index):
                return {index: terms.empty}
            case Group(part):
                return self._beginnings(part)
            case Either(parts):
                return self._either(*map(self._beginnings, parts))
            case Sequence(parts):
                found, lowered = [], list(map(self._lower, parts))
                for index, part in enumerate(parts, 1):
                    found.append(self._then(self._beginnings(part), terms.seq(*lowered[index:])))
                    if not lowered[index - 1].accepts:
                        break
                return self._either(*found)
            case Repeat(part, least, most) if most != 0:
                later = Repeat(part, max(least - 1, 0), most and most - 1)
                return self._then(self._beginnings(part), self._lower(later))
        term = self._lower(node)
        return {} if term.accepts else {None: term}

    def _then(self, beginnings: Beginnings, rest: Term) -> Beginnings:
        return {head: self._terms.seq(tail, rest) for head, tail in beginnings.items()}

    def _either(self, *options: Beginnings) -> Beginnings:
        merged: Beginnings = {}
        for option in options:
            for head, tail in option.items():
                merged[head] = self._terms.alt(merged.get(head, self._terms.dead), tail)
        return merged

    def _lexemes_overlap(self) -> bool:
        """Whether, where one lexeme can end, some lexeme can go on as another would begin."""
        terms, grammar = self._terms, self._grammar
        atoms = [self._lower(n) for n in nodes(grammar.rules) if isinstance(n, Text | Chars | Dot)]
        lexemes = terms.alt(*atoms, *(self._rules[index] for index in grammar.regular_rules()))
        firsts = sum(byte_set for byte_set, _ in lexemes.moves)
        states = [rest for _, rest in lexemes.moves]
        seen = set(states)
        for state in states:
            for byte_set, rest in state.moves:
                if state.accepts and byte_set & firsts:
                    return True
                if rest not in seen:
                    seen.add(rest)
                    states.append(rest)
        return False
