"""From a drawn constraint to a case that decodes valid outputs of it."""

from collections.abc import Sequence
from random import Random

from msgspec import structs

from ....core import vocabulary
from ....core.constraint import Constraint, Structure, named_tokens, renumbered
from ....core.dialect import NARROWEST, Dialect
from ....core.operations import MatcherCase, Op
from ....core.vocabulary.tokens import Tokens
from ....oracle.reference import Reference
from ....strategies.outputs import draw_output
from ....strategies.vocabularies import Entry, controls

# Walks that keep to what all backends allow get furthest. The others reach what only some do.
_OPEN = {"untyped_values": True, "undeclared_items": True, "undeclared_keys": True}
DIALECTS = (
    *[NARROWEST] * 3,
    structs.replace(NARROWEST, whitespace=" \n", **_OPEN),
    structs.replace(NARROWEST, unicode_escapes=True, control_escapes=True, exponents=True, **_OPEN),
    structs.replace(NARROWEST, unicode_escapes=True, respelled_literals=True),
)


def set_up(constraint: Constraint, entry: Entry) -> tuple[MatcherCase, Reference] | None:
    """A case with no operations yet, and only the tokenizer's stop id, which any backend takes.

    None if the vocabulary has too few control tokens for the constraint to name.
    """
    vocab, ids = vocabulary.load(entry.source), dict(enumerate(controls(entry)))
    if not ids.keys() >= set(named_tokens(constraint)):
        return None
    constraint = renumbered(constraint, ids)
    if isinstance(constraint, Structure) and constraint.names:
        names = tuple((each, vocab.texts[each.token].decode()) for each, _ in constraint.names)
        constraint = structs.replace(constraint, names=names)
    case = MatcherCase(entry.source, (vocab.eos,), "tokenizer", constraint, ())
    return case, Reference(constraint, vocab)


def draw_outputs(
    reference: Reference, stop_ids: Tokens, rng: Random, dialects: Sequence[Dialect]
) -> list[Tokens]:
    drawn = (draw_output(reference, dialect, stop_ids, rng) for dialect in dialects)
    return list(dict.fromkeys(filter(None, drawn)))


def decoding(case: MatcherCase, outputs: Sequence[Tokens], narrowing: str = "") -> MatcherCase:
    """The first output is also decoded with token forcing on."""
    outputs = outputs or [case.stop_ids]
    ops = [Op("decode", tokens=tokens, narrowing=narrowing) for tokens in outputs]
    return structs.replace(case, ops=(*ops, Op("decode_forced", tokens=outputs[0])))
