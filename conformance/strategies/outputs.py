"""Whole outputs, drawn from the reference so as to reach its edges."""

import json
import re
from dataclasses import replace
from random import Random

from ..core.constraint import Constraint, Tags, formats, schemas_in
from ..core.constraint.schema import subschemas
from ..core.constraint.tree import nodes
from ..core.dialect import Dialect
from ..core.vocabulary.tokens import Tokens
from ..oracle.reference import Position, Reference
from ..oracle.reference.terms import ALL_BYTES, UNNAMED, members
from .walk import Walker

LONGEST_WALK = 300


def draw_output(
    reference: Reference, dialect: Dialect, stop_ids: Tokens, rng: Random, wide: bool = False
) -> Tokens | None:
    """A valid output in this dialect and a stop, if there is one that the vocabulary can spell.

    With `wide`, it may break a keyword that the reference does not model.
    """
    walker = Walker(reference, stop_ids, rng, dialect)
    position = replace(walker.start, must=reference.language(dialect, wide))
    tokens, pending = list[int](), b""
    if not position.promised:
        return None
    hints = _hints(reference)
    favourite = rng.choice(hints) if hints and rng.random() < 0.6 else b""
    # A stubborn walk avoids finishing, so that it reaches upper limits.
    stubborn = rng.random() < 0.4
    for _ in range(rng.choice([2, 5, 12, 12]) * (2 if stubborn else 1)):
        if token := _whole_token(position, rng):
            tokens, pending = [*tokens, *walker.tokenise(pending), *token], b""
            position = position.after_token(*token)
        elif position.complete and not stubborn and rng.random() < 0.2:
            break
        # An exclusive bound or an excluded word fails only at its last byte.
        elif text := _first_allowed([favourite, favourite[:-1]], position):
            pending, position, favourite = pending + text, position.after(text), b""
        elif text := _choose(position, hints, stubborn, rng):
            pending, position = pending + text, position.after(text)
    ending = reference.spell(position.must.example, stop_ids)
    if ending is None:
        return None
    if reference.terms.reads_tokens:
        return (*tokens, *walker.tokenise(pending), *ending, stop_ids[0])
    spelled = walker.tokenise(pending + position.must.example)
    whole = reference.vocabulary.text(spelled) == pending + position.must.example
    return (*spelled, stop_ids[0]) if whole else None


def _hints(reference: Reference) -> list[bytes]:
    """A schema's numbers and keys, and a tag's markers, which a blind walk would seldom spell."""
    roots = schemas_in(reference.constraint)
    numbers = re.findall(r": (-?[\d.]+)", json.dumps(roots))
    paths = (path for root in roots for path, _ in subschemas(root))
    names = [path[-1] for path in paths if path[-2:-1] == ("properties",)]
    keys = [json.dumps(name, ensure_ascii=False)[1:] for name in names]
    hints = *numbers[:20], *keys[:20], *_markers(reference.constraint)
    return [each.encode(errors="replace") for each in hints]


def _markers(constraint: Constraint) -> list[str]:
    found: list[object] = []
    for node in nodes(constraint.as_format() if isinstance(constraint, Tags) else constraint):
        found += getattr(node, "excludes", ())
        if isinstance(node, formats.Tag):
            found += [node.begin, *node.ends]
        elif isinstance(node, formats.Dispatch):
            found += [marker for marker, _ in node.rules]
    return [each for each in found if isinstance(each, str) and each]


def _first_allowed(texts: list[bytes], position: Position) -> bytes:
    """The first of the texts that can come next, or else an empty one."""
    terms = position.reference.terms
    return next((t for t in texts if terms.step(position.must, t) is not terms.dead), b"")


def _whole_token(position: Position, rng: Random) -> Tokens:
    reference = position.reference
    moves = position.must.moves if reference.terms.reads_tokens else []
    symbols = sum(symbol_set for symbol_set, _ in moves)
    options = [token for token, symbol in reference.terms.symbols.items() if symbols >> symbol & 1]
    unnamed = rng.choice(reference.vocabulary.ids("ordinary"))
    if symbols >> UNNAMED & 1:
        options.append(unnamed)
    return (rng.choice(options),) if options and rng.random() < 0.7 else ()


def _choose(position: Position, hints: list[bytes], stubborn: bool, rng: Random) -> bytes:
    """One choice, and the bytes that are forced before it."""
    vocabulary, terms = position.reference.vocabulary, position.reference.terms
    if rng.random() < 0.4:
        tokens = rng.choices(vocabulary.ids("ordinary"), k=4)
        chosen = rng.sample(hints, min(len(hints), 2))
        prefixes = [hint[: rng.randint(1, 2 * len(hint))] for hint in chosen]
        if text := _first_allowed(prefixes + [vocabulary.texts[t] for t in tokens], position):
            return text
    term, text = position.must, b""
    for _ in range(LONGEST_WALK):
        moves = [(bits & ALL_BYTES, rest) for bits, rest in term.moves if bits & ALL_BYTES]
        if not moves:
            break
        longest = max(len(rest.example) for _, rest in moves)
        shortest = min(longest, len(term.example))
        further = [(bits, rest) for bits, rest in moves if len(rest.example) >= shortest]
        bits, _ = rng.choice(further if stubborn else moves)
        text += bytes([_member(bits, rng)])
        choices, term = term.accepts or moves[1:] or bits & bits - 1, terms.step(term, text[-1:])
        if choices:
            break
    return text


def _member(bits: int, rng: Random) -> int:
    """Often the first or the last, where a range is most likely to be wrong."""
    listed = members(bits)
    return rng.choice([listed[0], listed[-1], rng.choice(listed), rng.choice(listed)])
