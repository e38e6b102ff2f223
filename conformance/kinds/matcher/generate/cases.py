"""From a drawn constraint to a case: a vocabulary, and operations or outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from ....core import vocabulary
from ....core.constraint import Constraint
from ....core.dialect import Dialect
from ....core.operations import MatcherCase, Op, StopIdSource
from ....oracle.reference import Reference
from ....strategies.vocabularies import Entry, tailored
from .decodings import DIALECTS, decoding, draw_outputs, set_up
from .detours import Journey
from .trace import Plan, Trace


class Prepared(NamedTuple):
    case: MatcherCase
    kept: Reference | None

    def reference(self) -> Reference:
        return self.kept or Reference(self.case.constraint, vocabulary.load(self.case.vocabulary))


@dataclass
class CaseMaker:
    vocabularies: list[Entry]  # to choose from
    keeps_references: bool  # in memory, from one target to the next

    def traces(
        self,
        plan: Plan,
        stop_id_source: StopIdSource,
        count: int,
        constraint: Constraint,
        rng: Random,
    ) -> Prepared:
        source, stop_ids = rng.choice(self.vocabularies)
        reference = Reference(constraint, vocabulary.load(source))
        ops: list[Op] = []
        for _ in range(count):
            plan(Trace(reference, stop_ids, rng, ops))
        case = MatcherCase(source, stop_ids, stop_id_source, constraint, tuple(ops))
        return self.prepared(case, reference)

    def outputs(
        self,
        constraint: Constraint,
        rng: Random,
        dialects: Sequence[Dialect] = DIALECTS,
        entry: Entry | None = None,
    ) -> Prepared | None:
        if not (made := set_up(constraint, entry or rng.choice(self.vocabularies))):
            return None
        case, reference = made
        outputs = draw_outputs(reference, case.stop_ids, rng, dialects)
        return self.prepared(decoding(case, outputs), reference)

    def tailored_outputs(self, constraint: Constraint, rng: Random) -> Prepared | None:
        """Like `outputs`, on a vocabulary that has pieces of this constraint's own outputs."""
        entry = rng.choice(self.vocabularies)
        if not (first := self.outputs(constraint, rng, DIALECTS[:3], entry)):
            return None
        texts = [vocabulary.load(entry.source).text(op.tokens[:-1]) for op in first.case.ops]
        return self.outputs(constraint, rng, DIALECTS[:3], tailored(entry, texts, rng))

    def long_output(self, pair: tuple[Constraint, Constraint], rng: Random) -> Prepared | None:
        """The first constraint, with an output of the second."""
        if not (long := self.outputs(pair[1], rng, DIALECTS[:1])):
            return None
        return Prepared(replace(long.case, constraint=pair[0], ops=long.case.ops[:1]), None)

    def journeys(self, journey: Journey, constraint: Constraint, rng: Random) -> Prepared | None:
        """A trace along each of two outputs."""
        return self.along(journey, self.outputs(constraint, rng, DIALECTS[2:4]), rng)

    def along(self, journey: Journey, decoded: Prepared | None, rng: Random) -> Prepared | None:
        if not decoded:
            return None
        case, ops = decoded.case, list[Op]()
        for output in (op.tokens for op in case.ops if op.op == "decode"):
            free = 1 + max((op.matcher for op in ops), default=-1)
            ops += journey(case.constraint, output, free, rng)
        return decoded._replace(case=replace(case, ops=tuple(ops), relative=True))

    def given(self, constraint: Constraint, outputs: list[str], narrowing: str = "") -> Prepared:
        """A case that decodes the given outputs, on the byte vocabulary."""
        stop, encoded = vocabulary.BYTES.eos, (output.encode() for output in outputs)
        case = MatcherCase(vocabulary.BYTES, (stop,), "tokenizer", constraint, ())
        return Prepared(decoding(case, [(*text, stop) for text in encoded], narrowing), None)

    def prepared(self, case: MatcherCase, reference: Reference) -> Prepared:
        return Prepared(case, reference if self.keeps_references else None)
