"""A schema, with the outputs that every target is given for it."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from random import Random

from msgspec.structs import replace

from ...core import vocabulary
from ...core.constraint import Json
from ...core.dialect import NARROWEST
from ...core.operations import MatcherCase, Op
from ...core.vocabulary import Source
from ...oracle.reference import Reference
from ...oracle.reference.terms import MOST_TERMS
from ...strategies.outputs import draw_output
from .items import Item
from .probes import Probe, probes
from .references import unjudgeable
from .spelling import Spelling

WALKS = 8
LONG = 5_000  # tokens. Such outputs come last, so that a timeout on one hides nothing.

_OPEN = replace(NARROWEST, undeclared_keys=True, undeclared_items=True, untyped_values=True)


@dataclass
class Outputs:
    """A schema's outputs in one spelling, as decode operations."""

    given: list[tuple[Op, bool]] = field(default_factory=list)  # the user's, with their labels
    spans: dict[Op, list[range]] = field(default_factory=dict)  # the tokens under test in each
    wanted: dict[Op, list[str]] = field(default_factory=dict)  # to be allowed, for these paths
    doubt: str | None = None


class PreparedSchema:
    def __init__(self, item: Item, source: Source) -> None:
        self.item = item
        self.vocab = vocab = vocabulary.load(source)
        self.case = MatcherCase(source, (vocab.eos,), "tokenizer", Json(item.schema), ())
        self.reference = Reference(self.case.constraint, vocab)
        self._outputs: dict[Spelling, Outputs] = {}

    def reset_if_large(self) -> None:
        """Keeps one target's search from using up the reference's states before the next."""
        if self.reference.terms.count > MOST_TERMS // 4:
            self.reference = Reference(self.case.constraint, self.vocab)

    def text(self, op: Op) -> bytes:
        return self.vocab.text(op.tokens[:-1])

    def decode_op(self, text: bytes) -> Op | None:
        tokens = self.vocab.spell_greedily(text, avoiding=self.case.stop_ids)
        return None if tokens is None else Op("decode", tokens=(*tokens, *self.case.stop_ids))

    @cached_property
    def probes(self) -> tuple[list[Probe], str | None]:
        found, gap = probes(self.item.schema)
        return found, unjudgeable(self.item.schema) or gap

    def outputs(self, spelling: Spelling) -> Outputs:
        if spelling not in self._outputs:
            self._outputs[spelling] = self._spelled(spelling)
        return self._outputs[spelling]

    def walks(self, spelling: Spelling) -> list[Op]:
        """Random outputs that combine optional parts. They may break unmodelled keywords."""
        return list(filter(None, (self.decode_op(spelling.write(text)) for text in self._walks)))

    @cached_property
    def _walks(self) -> list[bytes]:
        rng, stop = Random(0), self.case.stop_ids
        dialects = [NARROWEST, _OPEN] * (WALKS // 2)
        walks = (draw_output(self.reference, each, stop, rng, wide=True) for each in dialects)
        return [self.vocab.text(tokens[:-1]) for tokens in walks if tokens]

    def _spelled(self, spelling: Spelling) -> Outputs:
        found, doubt = self.probes
        outputs, ops = Outputs(doubt=doubt), dict[bytes, Op | None]()

        def spell(text: bytes) -> Op | None:
            if text not in ops:
                ops[text] = self.decode_op(spelling.write(text))
            if not ops[text]:
                outputs.doubt = outputs.doubt or "the vocabulary cannot spell all of its outputs"
            return ops[text]

        outputs.given = [(op, valid) for text, valid in self.item.instances if (op := spell(text))]
        for probe in found:
            if op := spell(probe.text):
                outputs.spans.setdefault(op, []).append(self._in_tokens(probe, op, spelling))
                if probe.wanted:
                    outputs.wanted.setdefault(op, []).append(probe.path)
        return outputs

    def _in_tokens(self, probe: Probe, op: Op, spelling: Spelling) -> range:
        start, end = (len(spelling.write(probe.text[:n])) for n in (probe.span[0], probe.span[-1]))
        offsets = list(accumulate((len(self.vocab.texts[t]) for t in op.tokens[:-1]), initial=0))
        return range(bisect_right(offsets, start) - 1, bisect_left(offsets, end) + 1)


def batches(ops: list[Op], most: int) -> Iterator[tuple[Op, ...]]:
    """Batches of up to about `most` tokens each."""
    batch, size = list[Op](), 0
    for op in sorted(ops, key=lambda op: len(op.tokens) > LONG):
        if batch and (size + len(op.tokens) > most or len(op.tokens) > LONG):
            yield tuple(batch)
            batch, size = [], 0
        batch.append(op)
        size += len(op.tokens)
    if batch:
        yield tuple(batch)
