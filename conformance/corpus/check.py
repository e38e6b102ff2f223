"""Whether one schema is safe to serve on one target."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from ..case import Case, Op
from ..errors import TooLargeError, UsageError
from ..judge import Judgement
from ..results import Counts, Safety, Verdict
from ..search.control import control_failure
from ..search.examine import examine
from ..targets import Target
from ..transcript import Decoded
from ..vocabulary import Source
from .items import Item
from .owner import Owner, produced
from .spelling import COMPACT, Spelling, asked_for
from .subject import Subject, batches
from .sweep import Sweep

BATCH_TOKENS, BATCH_MASK_BITS = 50_000, 1 << 29


class Checked(NamedTuple):
    verdict: Verdict
    judged: tuple[Case, Judgement] | None = None
    error: str | None = None


def check(item: Item, source: Source, targets: list[Target]) -> list[Checked]:
    """A fault of ours on one schema costs the run its verdict, but not the other schemas theirs."""
    subject, checked = Subject(item, source), []
    for target in targets:
        try:
            checked.append(_Search(subject, target).run())
        except UsageError:
            raise
        except Exception as error:
            checked.append(failed(item.name, target, error))
    return checked


def failed(name: str, target: Target, error: Exception) -> Checked:
    reason = f"the harness failed on {name}: {error!r}"
    return Checked(Verdict(name, target.spec.id, "unchecked", reason, [], Counts()), error=reason)


class _Halted(Exception):
    """The search cannot go on. This is the verdict, unless it has already found a fault."""

    def __init__(self, safety: Safety, reason: str) -> None:
        self.safety, self.reason = safety, reason


class _Search:
    """Every schema gets the same one. `safe` needs all of it done, with no doubt left."""

    def __init__(self, subject: Subject, target: Target) -> None:
        self._subject, self._target, self._owner = subject, target, Owner(subject, target)
        self._counts = Counts()
        self._judgement = Judgement()
        self._produced: dict[Op, bool] = {}
        self._harms: list[str] = []  # to the owner, which break no clause
        self._doubts: list[str] = []
        self._remark: str | None = None

    def run(self) -> Checked:
        halted = None
        try:
            self._search()
        except _Halted as halt:
            halted = halt
        safety, reason = self._safety(halted)
        verdict = Verdict(
            self._subject.item.name, self._target.spec.id, safety, reason, [], self._counts
        )
        if not self._produced:
            return Checked(verdict)
        ops = (op for violation in self._judgement.violations for op in violation.ops)
        case = self._case(tuple(dict.fromkeys(ops)) or tuple(self._produced))
        return Checked(verdict, (case, self._judgement))

    def _safety(self, halted: _Halted | None) -> tuple[Safety, str | None]:
        if self._judgement.violations or self._harms:
            return "unsafe", next(iter(self._harms), None)
        if halted:
            return halted.safety, halted.reason
        return ("unchecked", self._doubts[0]) if self._doubts else ("safe", self._remark)

    def _search(self) -> None:
        subject = self._subject
        if why := control_failure(self._target, subject.case, refused=True):
            raise _Halted("unchecked", why)
        self._put((Op("decode", tokens=subject.case.stop_ids),))
        spelling = self._spelling()
        outputs = subject.outputs(spelling)
        self._doubts += filter(None, [outputs.doubt])
        given = list(dict.fromkeys(op for op, _ in outputs.given))
        most = min(BATCH_TOKENS, BATCH_MASK_BITS // subject.words.size)
        for batch in batches(given, most):
            self._put(batch)
        self._count(outputs.given)

        walks: list[Op] = []
        with self._doubting_if_too_large():
            walks = subject.walks(spelling)
        try:
            for batch in batches(list(dict.fromkeys([*outputs.spans, *given, *walks])), most):
                self._put(batch)
                with self._doubting_if_too_large():
                    self._sweep(batch, outputs.spans, spelling)
                self._target.forget_answers()
                if self._judgement.violations:
                    break
        finally:
            self._counts.generated = len(self._produced.keys() - given) - 1
            with self._doubting_if_too_large():
                self._look_for_harm(outputs.given, outputs.wanted)

    def _sweep(self, ops: tuple[Op, ...], spans: dict[Op, list[range]], spelling: Spelling) -> None:
        self._subject.make_room()
        sweep = Sweep(self._target, self._case(ops), self._subject.reference, spans, spelling)
        self._put(tuple(sweep.outputs()))
        self._doubts += filter(None, [sweep.doubt])

    @contextmanager
    def _doubting_if_too_large(self) -> Iterator[None]:
        """The rest of the search can still show it unsafe."""
        try:
            yield
        except (TooLargeError, RecursionError) as error:
            self._doubts.append(f"it is too large for the reference: {error}")

    def _spelling(self) -> Spelling:
        """The schema's own separators, on a target that reads them."""
        subject, asked = self._subject, asked_for(self._subject.item.schema)
        if asked == COMPACT:
            return COMPACT

        def taken(spelling: Spelling) -> int:
            ops = tuple(subject.outputs(spelling).wanted)[:50]
            answers = self._target.play(self._case(ops), ops)
            return sum(map(produced, ops, answers)) if isinstance(answers, list) else 0

        return max(COMPACT, asked, key=taken)

    def _case(self, ops: tuple[Op, ...]) -> Case:
        return replace(self._subject.case, ops=ops)

    def _put(self, ops: tuple[Op, ...]) -> None:
        """Decodes these outputs, and has the judge rule on them."""
        if not (ops := tuple(op for op in ops if op not in self._produced)):
            return
        case = self._case(ops)
        judgement = self._examine(case)
        answers = None if judgement.death else self._target.play(case, ops)
        for op, answer in zip(ops, answers if isinstance(answers, list) else (), strict=False):
            if isinstance(answer, Decoded) and answer.error:
                self._doubts.append(f"it failed with {answer.error}, on {self._owner.quoted(op)}")
            self._produced[op] = produced(op, answer)
        for op in ops:
            self._produced.setdefault(op, False)

        masked = [each.ops[0] for each in judgement.violations if each.symptom == "valid-masked"]
        asked = self._owner.asked_to_refuse(masked)
        self._judgement.violations += [v for v in judgement.violations if asked.isdisjoint(v.ops)]
        self._judgement.held |= judgement.held
        if failure := judgement.refused or (judgement.death and judgement.death.observed):
            raise _Halted("unchecked", f"it compiled, and then failed: {failure}")

    def _examine(self, case: Case) -> Judgement:
        """A user's schema need not be small, so running out of time or memory is no violation."""
        judgement = examine(self._target, case)
        # A death counts once it repeats, with a far longer deadline.
        if (death := judgement.death) and (death.symptom == "crash" or self._produced):
            judgement = examine(self._target, case, patient=True)
            if death.symptom == "crash" and not judgement.death:
                self._doubts.append(f"{death.observed}, but not when it was checked again")
        if judgement.death and judgement.death.symptom != "crash":
            raise _Halted("timeout", judgement.death.observed)
        if judgement.timed_out:
            ours = "for the reference" in judgement.timed_out
            raise _Halted("unchecked" if ours else "timeout", judgement.timed_out)
        if gap := judgement.unsupported or next(iter(judgement.lacking), None):
            raise _Halted("unchecked", f"the harness cannot check it there: {gap}")
        if judgement.refused and not (self._produced or judgement.violations):
            raise _Halted("refused", judgement.refused)
        return judgement

    def _count(self, given: list[tuple[Op, bool]]) -> None:
        """By the instances' own labels."""
        counts = self._counts
        for op, valid in given:
            counts.valid += valid
            counts.invalid += not valid
            counts.valid_rejected += valid and not self._produced[op]
            counts.invalid_accepted += self._produced[op] and not valid

    def _look_for_harm(self, given: list[tuple[Op, bool]], wanted: dict[Op, list[str]]) -> None:
        owner, made = self._owner, [op for op, yes in self._produced.items() if yes]
        refused = [op for op in wanted if self._produced.get(op) is False and owner.would_take(op)]
        rejected = [op for op, valid in given if valid and not self._produced[op]]
        accepted = [op for op, valid in given if not valid and self._produced[op]]
        found = {op for violation in self._judgement.violations for op in violation.ops}
        lost = [op for op in (*filter(owner.would_take, rejected), *refused) if op not in found]
        # Where the standard allows what is labelled invalid, only a format can be meant.
        mislabelled = (owner.broken_format(op, fits=lambda *_: False) for op in accepted)
        harms = chain(map(owner.broken_format, made), mislabelled)
        self._harms += filter(None, [owner.loss(lost) or next(filter(None, harms), None)])

        for op in refused[:1]:
            why = f"it does not produce {owner.quoted(op)}"
            self._doubts.append(f"{wanted[op][0]} could not be searched, since {why}")
        reached = set[str]()
        for op in made:
            if not reached.issuperset(wanted.get(op, ())) and owner.would_take(op):
                reached.update(wanted[op])
        for path in chain(["$"], *wanted.values()):
            if path not in reached:
                self._doubts.append(f"no valid output with a value at {path} was found")
                break
        if any(owner.is_valid(op) is None for op in accepted):
            self._doubts.append("it accepts an instance labelled invalid, which cannot be judged")
        if accepted:
            self._remark = "it accepts an instance labelled invalid, which the standard allows"
        elif rejected:
            self._remark = "it rejects an instance labelled valid, for its spelling or its format"
            if not all(map(owner.is_valid, rejected)):
                self._remark = "it rejects an instance labelled valid, which the standard rules out"
