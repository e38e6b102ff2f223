"""Whether one schema is safe to serve on one target."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from ...campaign.loop import check_with_retry
from ...core.check_result import CheckResult
from ...core.errors import TooLargeError, UsageError
from ...core.operations import MatcherCase, Op
from ...core.results import Counts, Safety, SchemaVerdict
from ...core.vocabulary import Source
from ...kinds.matcher.check import control_failure
from ...kinds.matcher.executor import MatcherExecutor
from ...targets import Spec, Target
from ...targets.transcript import Decoded
from .items import Item
from .owner import OwnerView
from .prepared import Outputs, PreparedSchema, batches
from .spelling import COMPACT, Spelling, requested_spelling
from .sweep import SchemaSweep

BATCH_TOKENS, BATCH_MASK_BITS = 50_000, 1 << 29


class Checked(NamedTuple):
    verdict: SchemaVerdict
    judged: tuple[MatcherCase, CheckResult] | None = None
    error: str | None = None


def check(item: Item, source: Source, targets: list[Target]) -> list[Checked]:
    """After a harness error the run has no verdict, but the other schemas still get theirs."""
    prepared, checked = PreparedSchema(item, source), []
    for target in targets:
        try:
            checked.append(_Search(prepared, target).run())
        except UsageError:
            raise
        except Exception as error:
            checked.append(failed(item.name, target.spec, error))
    return checked


def failed(name: str, spec: Spec, error: Exception) -> Checked:
    reason = f"the harness failed on {name}: {error!r}"
    return Checked(SchemaVerdict(name, spec.id, "unchecked", reason, [], Counts()), error=reason)


class _Halted(Exception):
    """Ends the search with this verdict, unless a fault has been found already."""

    def __init__(self, safety: Safety, reason: str) -> None:
        self.safety, self.reason = safety, reason


class _Search:
    """The search of one schema. `safe` needs all of it to run and to leave no doubt."""

    def __init__(self, prepared: PreparedSchema, target: Target) -> None:
        self._prepared, self._target, self._owner = prepared, target, OwnerView(prepared, target)
        self._counts = Counts()
        self._result = CheckResult()
        self._produced: dict[Op, bool] = {}  # whether the masks allowed each output
        self._broken: set[Op] = set()  # on which the target raised, as at a limit of its own
        self._harm: str | None = None  # what harms the schema's owner but breaks no clause
        self._doubts: list[str] = []
        self._remark: str | None = None

    def run(self) -> Checked:
        halted = None
        try:
            self._search()
        except _Halted as halt:
            halted = halt
        safety, reason = self._safety(halted)
        verdict = SchemaVerdict(
            self._prepared.item.name, self._target.spec.id, safety, reason, [], self._counts
        )
        if not self._produced:
            return Checked(verdict)
        ops = (op for violation in self._result.violations for op in violation.ops)
        case = self._case(tuple(dict.fromkeys(ops)) or tuple(self._produced))
        return Checked(verdict, (case, self._result))

    def _safety(self, halted: _Halted | None) -> tuple[Safety, str | None]:
        if self._result.violations or self._harm:
            return "unsafe", self._harm
        if halted:
            return halted.safety, halted.reason
        return ("unchecked", self._doubts[0]) if self._doubts else ("safe", self._remark)

    def _search(self) -> None:
        prepared = self._prepared
        if why := control_failure(self._target, prepared.case, refused=True):
            raise _Halted("unchecked", why)
        self._decode((Op("decode", tokens=prepared.case.stop_ids),))
        spelling = self._owner.spelling = self._spelling()
        outputs = prepared.outputs(spelling)
        self._doubts += filter(None, [outputs.doubt])
        given = list(dict.fromkeys(op for op, _ in outputs.given))
        most = min(BATCH_TOKENS, BATCH_MASK_BITS // prepared.vocab.size)
        for batch in batches(given, most):
            self._decode(batch)
        self._count(outputs.given)

        walks: list[Op] = []
        with self._doubting_if_too_large():
            walks = prepared.walks(spelling)
        try:
            for batch in batches(list(dict.fromkeys([*outputs.spans, *given, *walks])), most):
                self._decode(batch)
                with self._doubting_if_too_large():
                    self._sweep(batch, outputs.spans, spelling)
                self._target.forget_answers()
                if self._result.violations:
                    break
        finally:
            self._counts.generated = len(self._produced.keys() - given) - 1
            with self._doubting_if_too_large():
                self._look_for_harm(outputs)
        self._look_for_gaps(outputs.wanted)
        self._compare_labels(outputs.given)

    def _sweep(self, ops: tuple[Op, ...], spans: dict[Op, list[range]], spelling: Spelling) -> None:
        self._prepared.reset_if_large()
        reference = self._prepared.reference
        sweep = SchemaSweep(self._target, self._case(ops), reference, spans, spelling)
        self._decode(tuple(sweep.outputs()))
        self._doubts += filter(None, [sweep.doubt])

    @contextmanager
    def _doubting_if_too_large(self) -> Iterator[None]:
        """Records a doubt and goes on, since the rest can still show the schema unsafe."""
        try:
            yield
        except (TooLargeError, RecursionError) as error:
            self._doubts.append(f"it is too large for the reference: {error}")

    def _spelling(self) -> Spelling:
        """The schema's own separators, on a target that reads them."""
        prepared, requested = self._prepared, requested_spelling(self._prepared.item.schema)
        if requested == COMPACT:
            return COMPACT

        def count_produced(spelling: Spelling) -> int:
            ops = list(prepared.outputs(spelling).wanted)[:50]
            return sum(self._owner.produces(ops, prepared.item.schema))

        return max(COMPACT, requested, key=count_produced)

    def _case(self, ops: tuple[Op, ...]) -> MatcherCase:
        return replace(self._prepared.case, ops=ops)

    def _decode(self, ops: tuple[Op, ...]) -> None:
        """Decodes these outputs on the target, and judges its answers."""
        if not (ops := tuple(op for op in ops if op not in self._produced)):
            return
        case = self._case(ops)
        result = self._check_case(case)
        answers = None if result.death else self._target.play(case, ops)
        self._produced |= dict.fromkeys(ops, False)
        for op, answer in zip(ops, answers if isinstance(answers, list) else (), strict=False):
            if isinstance(answer, Decoded):
                self._produced[op] = answer.allowed == len(op.tokens)
                if answer.error:
                    self._broken.add(op)
                    output = self._owner.quoted(op)
                    self._doubts.append(f"it fails with {answer.error}, on {output}")
        self._result.violations += self._owner.relevant(result.violations)
        self._result.held |= result.held
        if failure := result.refused or (result.death and result.death.observed):
            raise _Halted("unchecked", f"it compiled, and then failed: {failure}")

    def _check_case(self, case: MatcherCase) -> CheckResult:
        """A user's schema need not be small, so running out of time or memory is no violation."""
        # A slow compile is the schema's verdict, so it is not retried with a longer deadline.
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
            raise _Halted("unchecked", f"the harness cannot check it on this target: {gap}")
        if result.refused and not (self._produced or result.violations):
            raise _Halted("refused", result.refused)
        return result

    def _count(self, given: list[tuple[Op, bool]]) -> None:
        """Counts the given instances by their own labels."""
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
        explained = any(each.symptom != "invalid-output" for each in self._result.violations)
        loss = None if explained else owner.loss(filter(owner.should_allow, refused))
        # If the standard allows an instance labelled invalid, the label must be about a format.
        accepted = self._outputs((op for op, valid in outputs.given if not valid), produced=True)
        formats = chain(
            map(owner.broken_format, self._outputs(self._produced, produced=True)),
            (owner.broken_format(op, fits=lambda *_: False) for op in accepted),
        )
        self._harm = loss or next(filter(None, formats), None)

    def _look_for_gaps(self, wanted: dict[Op, list[str]]) -> None:
        """A near miss shows nothing unless the target allows the valid output next to it."""
        owner, reached = self._owner, set[str]()
        if op := next(filter(owner.should_allow, self._outputs(wanted, produced=False)), None):
            why = f"it does not produce {owner.quoted(op)}"
            self._doubts.append(f"{wanted[op][0]} could not be searched, since {why}")
        for op in self._outputs(wanted, produced=True):
            if not reached.issuperset(wanted[op]) and owner.should_allow(op):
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
