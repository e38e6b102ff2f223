"""Shrinks a case that decodes: its constraint and its output, which have to change together."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from random import Random

import msgspec
from msgspec.structs import replace

from conformance.core import vocabulary
from conformance.core.constraint import (
    Constraint,
    Json,
    Raw,
    Schema,
    features,
    named_tokens,
    schemas_in,
)
from conformance.core.constraint.schema import Path, types
from conformance.core.errors import HarnessError, TooLargeError
from conformance.core.operations import Case
from conformance.core.violation import Violation
from conformance.core.vocabulary import BYTES, Model
from conformance.core.vocabulary.tokens import Tokens
from conformance.oracle.reference import Reference
from conformance.strategies.simpler.constraints import simpler_constraints
from conformance.strategies.simpler.schemas import inner_schemas, only_for
from conformance.targets import Target
from .candidates.outputs import Output
from .candidates.traces import Candidate, smaller_vocabulary, valid
from .examine import examine
from .generate.decodings import DIALECTS, decoding, draw_outputs
from .judge.outputs.causes import SETTINGS
from .sweep import Survey

CALLS, MODEL_CALLS = 400, 60
SURVEYS = 24  # each looks for a new output, for a simpler constraint that the old one does not fit
DEATHS = 6  # each hang takes a second


_TYPES_BY_FIRST_BYTE = {b"{": ["object"], b"[": ["array"], b'"': ["string"], b"n": ["null"]}
_TYPES_BY_FIRST_BYTE |= {b"t": ["boolean"], b"f": ["boolean"]}


class OutputShrinker:
    """A smaller case may trade one trait for another, but may not gain a setting."""

    def __init__(self, target: Target, case: Case, violation: Violation) -> None:
        self._target = target
        self._case = replace(
            case, ops=violation.ops or (replace(case.ops[0], tokens=case.stop_ids),)
        )
        self._whole = self._case if violation.ops else case
        self._violation = violation
        self._calls = MODEL_CALLS if isinstance(case.vocabulary, Model) else CALLS
        self._surveys = SURVEYS if violation.check != "alive" else 0
        self._deaths = DEATHS
        self._tried: set[bytes] = set()

    def shrink(self) -> tuple[Case, Violation]:
        if self._exhaust(self._on_bytes):
            self._calls = CALLS
        passes = self._inner, self._outputs, self._constraints
        while any([self._exhaust(each) for each in passes]) or self._resurvey():  # noqa: C419
            pass
        self._calls = 60
        self._exhaust(lambda: smaller_vocabulary(self._case))
        for case in (self._case, self._whole):  # what hangs briefly may be merely slow
            found = examine(self._target, case, patient=True, minimal=True).violations
            if same := [each for each in found if self._is_like(each)]:
                return case, min(
                    same,
                    key=lambda each: (not each.traits <= self._violation.traits, len(each.traits)),
                )
        raise HarnessError(
            f"a violation of {self._violation.clause} did not show again, so the target is not "
            f"deterministic: {self._violation.observed}"
        )

    def _exhaust(self, candidates: Callable[[], Iterator[Candidate]]) -> bool:
        """After a success it goes on from there, since what came before has just failed."""
        improved, index = False, 0
        while self._calls and self._deaths:
            rest = enumerate(islice(candidates(), index, None), index)
            better = (n for n, each in rest if any(map(self._attempt, valid([each]))))
            if (found := next(better, None)) is None:
                break
            improved, index = True, found
        return improved

    def _attempt(self, case: Case, reference: Reference | None = None) -> bool:
        key = msgspec.json.encode(case)
        if (
            key in self._tried
            or case == self._case
            or not (self._calls and self._deaths)
            or not self._affords(case.constraint)
        ):
            return False
        self._tried.add(key)
        self._calls -= 1
        judgement, old = examine(self._target, case, reference), self._violation
        self._deaths -= bool(
            judgement.timed_out or (judgement.death and judgement.death.symptom != "crash")
        )
        found = [
            each
            for each in judgement.violations
            if self._is_like(each)
            and len(each.traits) <= len(old.traits)
            and SETTINGS.isdisjoint(each.traits - old.traits)
        ]
        if found:
            self._violation = min(
                found, key=lambda each: (len(each.traits), sum(len(op.tokens) for op in each.ops))
            )
            self._case = replace(case, ops=self._violation.ops or case.ops)
        return bool(found)

    def _is_like(self, other: Violation) -> bool:
        return (other.check, other.symptom) == (self._violation.check, self._violation.symptom)

    def _affords(self, constraint: Constraint) -> bool:
        costly = features.costs(constraint).intersection(self._target.profile.costly)
        return costly <= features.costs(self._case.constraint)

    @property
    def _output(self) -> Output:
        case = self._case
        return Output(vocabulary.load(case.vocabulary), case.ops[-1].tokens[:-1], case.stop_ids)

    def _with(self, constraint: Constraint, tokens: Tokens) -> Candidate:
        case = self._case
        ops = tuple(replace(op, tokens=tokens + case.stop_ids[:1]) for op in case.ops)
        return partial(replace, case, constraint=constraint, ops=ops)

    def _on_bytes(self) -> Iterator[Candidate]:
        """In place of a real model's vocabulary, which is slow to compile for."""
        case = self._case
        if isinstance(case.vocabulary, Model) and not named_tokens(case.constraint):
            words, stop = vocabulary.load(case.vocabulary), (BYTES.eos,)
            ops = tuple(replace(op, tokens=(*words.text(op.tokens[:-1]), *stop)) for op in case.ops)
            yield partial(replace, case, vocabulary=BYTES, stop_ids=stop, ops=ops)

    def _inner(self) -> Iterator[Candidate]:
        """A subschema with a value from inside the output, or all of the schema that it touches."""
        constraint, tokens = self._case.constraint, self._case.ops[-1].tokens[:-1]
        words = vocabulary.load(self._case.vocabulary)
        if isinstance(constraint, Json):
            yield self._with(Json(only_for(constraint.schema, words.text(tokens))), tokens)
        roots = schemas_in(constraint)
        inside = [each for root in roots for each in inner_schemas(root)]
        inside += [] if isinstance(constraint, Json) else [((), root) for root in roots]
        likely = (
            self._with(Json(schema), part)
            for key, part in self._output.parts()
            for path, schema in inside
            if _could_be(path, schema, key, words.text(part))
        )
        yield from islice(likely, 60)

    def _constraints(self) -> Iterator[Candidate]:
        tokens = self._case.ops[-1].tokens[:-1]
        return (self._with(each, tokens) for each in simpler_constraints(self._case.constraint))

    def _outputs(self) -> Iterator[Candidate]:
        case = self._case
        if case.ops[-1].op == "decode_forced":
            yield partial(replace, case, ops=(replace(case.ops[-1], op="decode"),))
        yield from (self._with(case.constraint, tokens) for tokens in self._output.simpler())

    def _resurvey(self) -> bool:
        case, narrowing = self._case, self._case.ops[-1].narrowing
        made_of = features.of_constraint(case.constraint)
        candidates = (
            valid(self._constraints())
            if not narrowing and not isinstance(case.constraint, Raw)
            else ()
        )
        for simpler in candidates:
            if not (self._surveys and self._calls):
                break
            traits = features.of_constraint(simpler.constraint)
            key = msgspec.json.encode(simpler.constraint)
            if (
                len(traits) < len(made_of)
                and SETTINGS.isdisjoint(traits - made_of)
                and key not in self._tried
                and self._affords(simpler.constraint)
            ):
                self._tried.add(key)
                self._surveys -= 1
                with suppress(TooLargeError):
                    reference = Reference(simpler.constraint, vocabulary.load(case.vocabulary))
                    outputs = draw_outputs(reference, case.stop_ids, Random(0), DIALECTS[1:4])
                    survey = Survey(self._target, decoding(simpler, outputs), reference)
                    if self._attempt(survey.extended(), reference):
                        return True
        return False


def _could_be(path: Path, schema: Schema, key: bytes, value: bytes) -> bool:
    """Whether the value has the key and the type that the subschema is for."""
    if path[-2:-1] == ("properties",):
        return key.startswith(json.dumps(path[-1], ensure_ascii=False).encode())
    named = set(types(schema)) if isinstance(schema, dict) else set()
    return not named or not named.isdisjoint(
        _TYPES_BY_FIRST_BYTE.get(value[:1], ["integer", "number"])
    )
