"""Whether one schema is safe to serve on one target."""

from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from .. import vocabulary
from ..case import Case, Op
from ..constraint import Json
from ..constraint.schema import subschemas
from ..errors import TooLargeError, UsageError
from ..judge import Judgement
from ..judge.validity import is_valid
from ..reference import Reference
from ..results import Counts, Safety, Verdict
from ..search.examine import examine
from ..search.survey import Survey
from ..targets import Target
from ..transcript import Decoded
from ..vocabulary import Source
from ..vocabulary.tokens import is_utf8
from .instances import instances
from .items import Item
from .references import unjudgeable, unprobed

# Beyond these, the masks are not surveyed: that takes the reference tens of seconds.
MOST_SUBSCHEMAS, LONGEST_OUTPUT = 100, 600


class Checked(NamedTuple):
    verdict: Verdict
    judged: tuple[Case, Judgement] | None = None
    error: str | None = None


def check(item: Item, source: Source, targets: list[Target]) -> list[Checked]:
    """A fault of ours on one schema costs the run its verdict, but not the other schemas theirs."""
    subject, checked = Subject(item, source), []
    for target in targets:
        try:
            checked.append(subject.check(target))
        except UsageError:
            raise
        except Exception as error:
            checked.append(failed(item.name, target, error))
    return checked


def failed(name: str, target: Target, error: Exception) -> Checked:
    reason = f"the harness failed on {name}: {error!r}"
    return Checked(Verdict(name, target.spec.id, "unchecked", reason, [], Counts()), error=reason)


class Subject:
    """A schema, with the outputs that every target is given for it."""

    def __init__(self, item: Item, source: Source) -> None:
        self._item = item
        self._words = words = vocabulary.load(source)
        self._case = Case(source, (words.eos,), "tokenizer", Json(item.schema), ())
        self._reference = Reference(self._case.constraint, words)
        self._given = [(op, valid) for text, valid in item.instances if (op := self._decode(text))]
        self._generates = {valid for _, valid in self._given} != {True, False}

    def check(self, target: Target) -> Checked:
        counts = Counts()
        given = tuple(dict.fromkeys(op for op, _ in self._given))
        case = replace(self._case, ops=given or (Op("decode", tokens=self._case.stop_ids),))

        def verdict(safety: Safety, reason: str | None = None) -> Verdict:
            return Verdict(self._item.name, target.spec.id, safety, reason, [], counts)

        judgement = examine(target, case)
        if obstacle := _obstacle(judgement):
            return Checked(verdict(*obstacle))
        doubt = self._count(target, case, counts)
        if self._generates and not judgement.death:
            try:
                case = self._with_generated(target, case)
            except (TooLargeError, RecursionError) as error:
                doubt = f"no instances could be generated, since {error}"
            counts.generated = len(case.ops) - max(len(given), 1)
            judgement = examine(target, case)
        if judgement.death:  # it counts once it repeats, with a far longer deadline
            death, judgement = judgement.death, examine(target, case, patient=True)
            if death.symptom == "crash" and not judgement.death:
                doubt = f"{death.observed}, but not when it was checked again"
        if judgement.violations:
            return Checked(verdict("unsafe"), (case, judgement))
        doubt = judgement.timed_out or self._doubt or doubt
        if not doubt and "mask.complete" not in judgement.held and not counts.valid:
            doubt = "it produced no valid instance, and there may be none"
        reason = doubt or self._remark(counts)
        return Checked(verdict("unchecked" if doubt else "safe", reason), (case, judgement))

    def _count(self, target: Target, case: Case, counts: Counts) -> str | None:
        """By the instances' own labels. Returns a doubt that the judge cannot settle."""
        answers, doubt = target.play(case, case.ops), None
        decoded = dict(zip(case.ops, answers, strict=True)) if isinstance(answers, list) else {}
        for op, valid in self._given:
            answer = decoded.get(op)
            produced = isinstance(answer, Decoded) and answer.allowed == len(op.tokens)
            counts.valid += valid
            counts.invalid += not valid
            counts.valid_rejected += valid and not produced
            counts.invalid_accepted += produced and not valid
            text = self._words.text(op.tokens[:-1])
            if produced and not valid and is_valid(case.constraint, text) is None:
                doubt = "it accepts an instance labelled invalid, which the judge cannot confirm"
        return doubt

    @cached_property
    def _doubt(self) -> str | None:
        schema = self._item.schema
        return unjudgeable(schema) or (unprobed(schema) if self._generates else None)

    def _remark(self, counts: Counts) -> str | None:
        if counts.invalid_accepted:
            return "it accepts an instance labelled invalid, which the standard allows"
        if counts.valid_rejected:
            return (
                "it rejects an instance labelled valid, which its dialect or the standard rules out"
            )
        return None if self._generates else f"on the {len(self._given)} given instances alone"

    def _with_generated(self, target: Target, case: Case) -> Case:
        """Without ill-formed bytes and needless escapes, which fault a target on any schema."""
        more = replace(case, ops=tuple(dict.fromkeys((*case.ops, *self._generated))))
        longest = max(len(op.tokens) for op in more.ops)
        if longest > LONGEST_OUTPUT or len(subschemas(self._item.schema)) > MOST_SUBSCHEMAS:
            return more
        texts = (
            (op, self._words.text(op.tokens))
            for op in Survey(target, more, self._reference).extended().ops
        )
        plain = (op for op, text in texts if is_utf8(text) and b"\\u" not in text)
        return replace(case, ops=tuple(dict.fromkeys((*more.ops, *plain))))

    @cached_property
    def _generated(self) -> list[Op]:
        return list(filter(None, map(self._decode, instances(self._item.schema, self._reference))))

    def _decode(self, text: bytes) -> Op | None:
        tokens = self._words.spell_greedily(text, avoiding=self._case.stop_ids)
        return None if tokens is None else Op("decode", tokens=(*tokens, *self._case.stop_ids))


def _obstacle(first: Judgement) -> tuple[Safety, str] | None:
    """A user's schema need not be small, so running out of time or memory is no violation."""
    if first.death and first.death.symptom != "crash":
        return "timeout", first.death.observed
    if first.timed_out:
        return "timeout", first.timed_out
    refusal = first.refused or first.unsupported or next(iter(first.lacking), None)
    return ("refused", refusal) if refusal and not first.violations else None
