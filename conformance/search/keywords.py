"""Measures what a target does with a keyword or a tag feature: enforce, refuse or ignore it."""

from dataclasses import dataclass
from itertools import islice
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from ..case import Case, Op
from ..constraint import Constraint, Json
from ..dialect import NARROWEST
from ..generate.decodings import DIALECTS, decoding, draw_outputs, set_up
from ..generate.outputs import Tokens, draw_output
from ..generate.vocabularies import Entry
from ..judge.validity import is_valid
from ..reference import Reference
from ..results import Keyword, Support
from ..targets import Target
from ..transcript import Decoded, Raised, Unsupported

_LAX = replace(NARROWEST, undeclared_keys=True, undeclared_items=True)
WALKS, MOST_MISSES = 12, 3
NO_FORMAT = b'"? ?"'


class Probe(NamedTuple):
    """Near misses are outputs that are valid under `lax`, and that the feature alone rules out."""

    case: Case
    reference: Reference
    lax: Constraint
    misses: list[Tokens]


def probe(constraint: Constraint, lax: Constraint, entry: Entry, rng: Random) -> Probe | None:
    made, other = set_up(constraint, entry), set_up(lax, entry)
    if not made or not other:
        return None
    (case, reference), words = made, made[1].vocabulary
    dialects = [NARROWEST, NARROWEST, _LAX] * (WALKS // 3)
    drawn = filter(None, (draw_output(other[1], each, case.stop_ids, rng) for each in dialects))

    def verdict(judged: Constraint, tokens: Tokens) -> bool | None:
        return is_valid(judged, words.text(tokens[:-1]), [(t, words.texts[t]) for t in tokens[:-1]])

    near = (
        t for t in drawn if verdict(case.constraint, t) is False and verdict(other[0].constraint, t)
    )
    misses = list(dict.fromkeys(islice(near, MOST_MISSES)))
    if (
        isinstance(constraint, Json)
        and isinstance(constraint.schema, dict)
        and "format" in constraint.schema
    ):
        misses = [(*spelled, *case.stop_ids) for spelled in [words.spell(NO_FORMAT, ())] if spelled]
    outputs = draw_outputs(reference, case.stop_ids, rng, DIALECTS[1:])
    return Probe(decoding(case, [*outputs, *misses]), reference, other[0].constraint, misses)


@dataclass
class Measure:
    refused: int = 0  # constraints
    compiled: int = 0
    stopped: int = 0  # near misses
    passed: int = 0
    unsupported: bool = False

    def take(self, target: Target, probe: Probe) -> None:
        """A near miss counts as stopped only if the target produces it without the feature."""
        ops = tuple(Op("decode", tokens=tokens) for tokens in probe.misses) or probe.case.ops[:1]
        answers = target.play(probe.case, ops)
        first = answers[0] if isinstance(answers, list) else answers
        self.unsupported |= isinstance(first, Unsupported)
        self.refused += isinstance(first, Raised)
        self.compiled += isinstance(first, Decoded)
        if not isinstance(answers, list) or not isinstance(first, Decoded) or not probe.misses:
            return
        controls = target.play(replace(probe.case, constraint=probe.lax), ops)
        for index, op in enumerate(ops):
            if _produced(answers[index], op):
                self.passed += 1
            elif isinstance(controls, list) and _produced(controls[index], op):
                self.stopped += 1

    def as_result(self, target: str, keyword: str) -> Keyword:
        return Keyword(
            target, keyword, self._support(), self.compiled, self.refused, self.stopped, self.passed
        )

    def _support(self) -> Support:
        if self.passed:
            return "partial" if self.stopped else "ignored"
        if self.stopped:
            return "enforced"
        if self.refused and not self.compiled:
            return "refused"
        return "unsupported" if self.unsupported else "not-run"


def _produced(answer: object, op: Op) -> bool:
    return isinstance(answer, Decoded) and answer.allowed == len(op.tokens)
