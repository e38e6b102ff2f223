"""Simpler versions of a constraint, which may be of a simpler kind."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from ...core.constraint import (
    Constraint,
    Grammar,
    Json,
    Raw,
    Regex,
    Structure,
    Styled,
    Tags,
    schemas_in,
)
from ...core.constraint.pattern import Pattern, Rule
from ...core.constraint.tree import Node, nodes, rewrite
from .schemas import simpler_schemas
from .trees import cuts, simpler_nodes, spliced


def simpler_constraints(constraint: Constraint) -> Iterator[Constraint]:
    return well_formed(_candidates(constraint))


def well_formed(constraints: Iterable[Constraint]) -> Iterator[Constraint]:
    """Those that pass the checks on a constraint that is read from a file."""
    for each in constraints:
        with suppress(ValueError, msgspec.ValidationError):
            yield msgspec.convert(msgspec.to_builtins(each), Constraint)


def _candidates(constraint: Constraint) -> Iterator[Constraint]:
    match constraint:
        case Raw():
            yield from _shorter(constraint)
            return
        case Tags(triggers, tags):
            yield from map(Json, schemas_in(constraint))
            for trigger in triggers if triggers[1:] else ():
                opened = tuple(constraint.opened_by(trigger))
                yield replace(constraint, triggers=(trigger,), tags=opened)
            yield Tags(triggers, tags)
        case Structure(root):
            yield from (n for n in nodes(root) if isinstance(n, Json | Styled | Regex | Grammar))
        case Styled(content):
            yield content
        case Grammar((body, *_)):
            with suppress(ValueError):
                yield Regex(body)
            yield from _fewer_rules(constraint)
    yield from simpler_nodes(constraint, simpler_schemas)


def _shorter(raw: Raw) -> Iterator[Raw]:
    """Deep nesting is not reduced: a depth that barely overflows the stack would be flaky.

    Nor is text with a known flaw, which a cut could mend.
    """
    if not raw.flaw and all(count == 1 for _, count in raw.pieces):
        whole = tuple("".join(text for text, _ in raw.pieces))
        yield from (Raw(raw.kind, (("".join(kept), 1),)) for kept in cuts(whole))


def _fewer_rules(grammar: Grammar) -> Iterator[Grammar]:
    """The grammar with one rule inlined, or with the second rule as the start."""
    used = {0, *grammar.reached_from(0)}
    for index, body in enumerate(grammar.rules):
        if grammar.rules[1:] and (index not in used or index not in grammar.reached_from(index)):
            yield replace(grammar, rules=_without_rule(grammar.rules, index, body))


def _without_rule(rules: tuple[Pattern, ...], index: int, body: Pattern) -> tuple[Pattern, ...]:
    def renumbered(node: Node) -> Node:
        if isinstance(node, Rule) and node.index >= max(index, 1):
            return Rule(node.index - 1)
        return node

    inlined = rewrite(spliced(rules, index), lambda node: body if node == Rule(index) else node)
    return rewrite(inlined, renumbered)
