"""Whether one schema is safe to serve on one target."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from conformance.campaign.loop import check_with_retry
from conformance.core.check_result import CheckResult
from conformance.core.errors import TooLargeError, UsageError
from conformance.core.operations import MatcherCase, Op
from conformance.core.results import Counts, Safety, Verdict
from conformance.core.vocabulary import Source
from conformance.kinds.matcher.check import control_failure
from conformance.kinds.matcher.executor import MatcherExecutor
from conformance.targets import Spec, Target
from conformance.targets.transcript import Decoded
from .items import Item
from .owner import Owner
from .spelling import COMPACT, Spelling, asked_for
from .subject import Outputs, Subject, batches
from .sweep import SchemaSweep

BATCH_TOKENS, BATCH_MASK_BITS = 50_000, 1 << 29


class Checked(NamedTuple):
    verdict: Verdict
    judged: tuple[MatcherCase, CheckResult] | None = None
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
            checked.append(failed(item.name, target.spec, error))
    return checked


def failed(name: str, spec: Spec, error: Exception) -> Checked:
    reason = f"the harness failed on {name}: {error!r}"
    return Checked(Verdict(name, spec.id, "unchecked", reason, [], Counts()), error=reason)


class _Halted(Exception):
    """The search cannot go on. This is the verdict, unless it has already found a fault."""

    def __init__(self, safety: Safety, reason: str) -> None:
        self.safety, self.reason = safety, reason


class _Search:
    """Every schema gets the same one. `safe` needs all of it done, with no doubt left."""

    def __init__(self, subject: Subject, target: Target) -> None:
        self._subject, self._target, self._owner = subject, target, Owner(subject, target)
        self._counts = Counts()
        self._judgement = CheckResult()
        self._produced: dict[Op, bool] = {}
        self._broken: set[Op] = set()  # on which it raised an error, as at a limit of its own
        self._harm: str | None = None  # to the owner, which breaks no clause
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
        if self._judgement.violations or self._harm:
            return "unsafe", self._harm
        if halted:
            return halted.safety, halted.reason
        return ("unchecked", self._doubts[0]) if self._doubts else ("safe", self._remark)

    def _search(self) -> None:
        subject = self._subject
        if why := control_failure(self._target, subject.case, refused=True):
            raise _Halted("unchecked", why)
        self._put((Op("decode", tokens=subject.case.stop_ids),))
        spelling = self._owner.spelling = self._spelling()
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
                self._look_for_harm(outputs)
        self._look_for_gaps(outputs.wanted)
        self._compare_labels(outputs.given)

    def _sweep(self, ops: tuple[Op, ...], spans: dict[Op, list[range]], spelling: Spelling) -> None:
        self._subject.make_room()
        sweep = SchemaSweep(self._target, self._case(ops), self._subject.reference, spans, spelling)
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
            ops = list(subject.outputs(spelling).wanted)[:50]
            return sum(self._owner.produces(ops, subject.item.schema))

        return max(COMPACT, asked, key=taken)

    def _case(self, ops: tuple[Op, ...]) -> MatcherCase:
        return replace(self._subject.case, ops=ops)

    def _put(self, ops: tuple[Op, ...]) -> None:
        """Decodes these outputs, and has the judge rule on them."""
        if not (ops := tuple(op for op in ops if op not in self._produced)):
            return
        case = self._case(ops)
        result = self._examine(case)
        answers = None if result.death else self._target.play(case, ops)
        self._produced |= dict.fromkeys(ops, False)
        for op, answer in zip(ops, answers if isinstance(answers, list) else (), strict=False):
            if isinstance(answer, Decoded):
                self._produced[op] = answer.allowed == len(op.tokens)
                if answer.error:
                    self._broken.add(op)
                    self._doubts.append(
                        f"it fails with {answer.error}, on {self._owner.quoted(op)}"
                    )
        self._judgement.violations += self._owner.that_matter(result.violations)
        self._judgement.held |= result.held
        if failure := result.refused or (result.death and result.death.observed):
            raise _Halted("unchecked", f"it compiled, and then failed: {failure}")

    def _examine(self, case: MatcherCase) -> CheckResult:
        """A user's schema need not be small, so running out of time or memory is no violation."""
        # Being slow to compile is this schema's verdict, and not worth ten times the wait.
        result = check_with_retry(
            MatcherExecutor(self._target),
            case,
            is_known=lambda death: death.symptom != "crash" and not self._produced,
        )
        self._doubts += result.doubts.values()
        if result.death and result.death.symptom != "crash":
            raise _Halted("timeout", result.death.observed)
        if result.timed_out:
            ours = "too large for the reference" in result.timed_out
            raise _Halted("unchecked" if ours else "timeout", result.timed_out)
        if gap := result.unsupported or next(iter(result.lacking), None):
            raise _Halted("unchecked", f"the harness cannot check it there: {gap}")
        if result.refused and not (self._produced or result.violations):
            raise _Halted("refused", result.refused)
        return result

    def _count(self, given: list[tuple[Op, bool]]) -> None:
        """By the instances' own labels."""
        counts = self._counts
        for op, valid in given:
            counts.valid += valid
            counts.invalid += not valid
            counts.valid_rejected += valid and not self._produced[op]
            counts.invalid_accepted += self._produced[op] and not valid

    def _outputs(self, ops: Iterable[Op], produced: bool) -> list[Op]:
        return [op for op in ops if self._produced.get(op) is produced and op not in self._broken]

    def _look_for_harm(self, outputs: Outputs) -> None:
        owner = self._owner
        labelled = (op for op, valid in outputs.given if valid)
        refused = self._outputs(dict.fromkeys([*labelled, *outputs.wanted]), produced=False)
        # A finding about a masked token already says why valid outputs are refused.
        explained = any(each.symptom != "invalid-output" for each in self._judgement.violations)
        loss = None if explained else owner.loss(filter(owner.would_take, refused))
        # Where the standard allows what is labelled invalid, only a format can be meant.
        accepted = self._outputs((op for op, valid in outputs.given if not valid), produced=True)
        formats = chain(
            map(owner.broken_format, self._outputs(self._produced, produced=True)),
            (owner.broken_format(op, fits=lambda *_: False) for op in accepted),
        )
        self._harm = loss or next(filter(None, formats), None)

    def _look_for_gaps(self, wanted: dict[Op, list[str]]) -> None:
        """A near miss shows nothing unless the target takes the valid output beside it."""
        owner, reached = self._owner, set[str]()
        if op := next(filter(owner.would_take, self._outputs(wanted, produced=False)), None):
            why = f"it does not produce {owner.quoted(op)}"
            self._doubts.append(f"{wanted[op][0]} could not be searched, since {why}")
        for op in self._outputs(wanted, produced=True):
            if not reached.issuperset(wanted[op]) and owner.would_take(op):
                reached.update(wanted[op])
        if path := next((p for p in chain(["$"], *wanted.values()) if p not in reached), None):
            self._doubts.append(f"no valid output with a value at {path} was found")
        self._doubts += filter(None, [owner.doubt])

    def _compare_labels(self, given: list[tuple[Op, bool]]) -> None:
        owner = self._owner
        rejected = self._outputs((op for op, valid in given if valid), produced=False)
        accepted = self._outputs((op for op, valid in given if not valid), produced=True)
        if any(owner.is_valid(op) is None for op in accepted):
            self._doubts.append("it accepts an instance labelled invalid, which cannot be judged")
        if accepted:
            self._remark = "it accepts an instance labelled invalid, which the standard allows"
        elif rejected:
            self._remark = "it rejects an instance labelled valid, for its spelling or its format"
            if not all(map(owner.is_valid, rejected)):
                self._remark = "it rejects an instance labelled valid, which the standard rules out"
