"""Whether one schema is safe to serve on one target."""

import json
from collections.abc import Iterator
from functools import cached_property
from random import Random
from typing import Any

from msgspec.structs import replace

from .. import vocabulary
from ..case import Case, Op
from ..constraint import Json
from ..constraint.schema import Path, has_own_metaschema, put, subschemas
from ..dialect import NARROWEST, WIDEST
from ..errors import TooLargeError
from ..generate.outputs import Tokens, draw_output
from ..judge.validity import is_valid
from ..judge.violation import Violation
from ..reference import Reference
from ..reference.json.document import Document, Place
from ..results import Counts, Safety, Verdict
from ..search.examine import examine
from ..search.inquiry import Inquiry
from ..search.survey import Survey
from ..transcript import Decoded
from ..vocabulary import Source
from .items import Item, compact

WALKS = 8
_OPEN = replace(NARROWEST, undeclared_keys=True, undeclared_items=True, untyped_values=True)


class Subject:
    """A schema, with the outputs that every target is given for it."""

    def __init__(self, item: Item, source: Source) -> None:
        self.item = item
        self._words = words = vocabulary.load(source)
        self._case = Case(source, (words.eos,), "tokenizer", Json(item.schema), ())
        self._reference = Reference(self._case.constraint, words)
        spelled = ((self._spell(text), valid) for text, valid in item.instances)
        self._given = [(Op("decode", tokens=tokens), valid) for tokens, valid in spelled if tokens]
        self._generates = {valid for _, valid in self._given} != {True, False}

    def check(self, inquiry: Inquiry, label: str) -> tuple[Verdict, list[Violation]]:
        target, counts = inquiry.target, Counts()
        ops = tuple(dict.fromkeys(op for op, _ in self._given))
        case = replace(self._case, ops=ops or (Op("decode", tokens=self._case.stop_ids),))

        def verdict(safety: Safety, reason: str | None = None) -> Verdict:
            return Verdict(self.item.name, target.spec.id, safety, reason, [], counts)

        first = examine(target, case, self._reference)
        if first.death and first.death.symptom != "crash":
            return verdict("timeout", first.death.observed), []
        if first.timed_out:
            return verdict("timeout", first.timed_out), []
        refusal = first.refused or first.unsupported or next(iter(first.lacking), None)
        if refusal and not first.violations:
            return verdict("refused", refusal), []
        answers = target.play(case, ops)
        decoded = dict(zip(ops, answers, strict=True)) if isinstance(answers, list) else {}
        doubts = [
            doubt
            for op, valid in self._given
            if (doubt := self._count(counts, op, valid, decoded.get(op)))
        ]
        if self._generates and not first.death:
            try:
                case = self._with_generated(inquiry, case)
            except (TooLargeError, RecursionError) as error:
                doubts.append(f"no instances could be generated, since {error}")
            counts.generated = len(set(case.ops) - set(ops))
        judgement = inquiry.count(self._reference, label, case)
        if judgement.violations:
            return verdict("unsafe"), judgement.violations
        doubt = judgement.timed_out or self._doubt or next(iter(doubts), None)
        return verdict("unchecked" if doubt else "safe", doubt or self._remark(counts)), []

    def _count(self, counts: Counts, op: Op, valid: bool, answer: object) -> str | None:
        """By the instance's own label. Returns a doubt that the judge cannot settle."""
        produced = isinstance(answer, Decoded) and answer.allowed == len(op.tokens)
        counts.valid += valid
        counts.invalid += not valid
        counts.valid_rejected += valid and not produced
        counts.invalid_accepted += produced and not valid
        if (
            produced
            and not valid
            and is_valid(self._case.constraint, self._words.text(op.tokens[:-1])) is None
        ):
            return "it accepts an instance that is labelled invalid, which the judge cannot confirm"
        return None

    @cached_property
    def _doubt(self) -> str | None:
        if has_own_metaschema(self.item.schema):
            return "its `$schema` is not a standard one, and is never fetched"
        document = Document(self.item.schema)
        places: dict[Path, Place] = {(): document.root}
        for path, schema in subschemas(self.item.schema):
            around = next(places[path[:n]] for n in range(len(path), -1, -1) if path[:n] in places)
            places[path] = place = around.enter(schema)
            if isinstance(schema, dict) and "$ref" in schema and not place.follow(schema["$ref"]):
                return f"the `$ref` to {schema['$ref']} leads outside, and is never fetched"
        try:
            dead = self._reference.language(WIDEST, wide=True) is self._reference.terms.dead
        except (TooLargeError, RecursionError):
            return None
        return "no value satisfies it, and it is not refused" if dead else None

    @staticmethod
    def _remark(counts: Counts) -> str | None:
        if counts.invalid_accepted:
            return (
                "it accepts an instance labelled invalid that the standard allows, as for `format`"
            )
        return (
            "it rejects valid instances that its dialect rules out"
            if counts.valid_rejected
            else None
        )

    def _with_generated(self, inquiry: Inquiry, case: Case) -> Case:
        """Without ill-formed bytes and needless escapes, which fault a target on any schema."""
        survey = Survey(
            inquiry.target, replace(case, ops=(*case.ops, *self._generated)), self._reference
        )
        texts = ((op, self._words.text(op.tokens)) for op in survey.extended().ops)
        plain = (
            op
            for op, text in texts
            if text.decode(errors="ignore").encode() == text and b"\\u" not in text
        )
        return replace(case, ops=tuple(dict.fromkeys((*case.ops, *plain))))

    @cached_property
    def _generated(self) -> list[Op]:
        """What is not modelled is left unconstrained here, which gives near misses for it."""
        rng, stop_ids = Random(0), self._case.stop_ids
        dialects = [NARROWEST, _OPEN] * (WALKS // 2)
        outputs = [
            o for d in dialects if (o := draw_output(self._reference, d, stop_ids, rng, wide=True))
        ]
        values = [json.loads(self._words.text(tokens[:-1])) for tokens in outputs]
        repeated = (
            self._spell(compact(each)) for value in values for each in _with_a_repeat(value)
        )
        return [
            Op("decode", tokens=tokens) for tokens in [*outputs, *repeated][: 4 * WALKS] if tokens
        ]

    def _spell(self, text: bytes) -> Tokens | None:
        tokens = self._words.spell_greedily(text, avoiding=self._case.stop_ids)
        return None if tokens is None else (*tokens, *self._case.stop_ids)


def _with_a_repeat(value: Any) -> Iterator[Any]:
    """With the first item of one array twice."""
    if isinstance(value, list) and value:
        yield [value[0], *value]
    inside = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    for key, item in inside:
        yield from (put(value, (key,), each) for each in _with_a_repeat(item))
