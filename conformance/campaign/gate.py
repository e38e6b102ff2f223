"""The gate: whether an earlier build had a violation too. Evidence decides that, never a label."""

import base64
from collections import defaultdict
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import Generic, NamedTuple

import msgspec

from ..core.check_result import CheckResult
from ..core.contract import KERNEL_CLAUSES, MET_BY_REFUSING, excuses
from ..core.errors import HarnessError
from ..core.results import Standing
from ..core.violation import CALL_GONE, Invalid, Violation
from ..targets.worker import MISFIT
from .findings import C
from .interfaces import Executor

# A regression shows this often on the new build, and never on the old in as many tries. Two
# builds that are equally flaky do that once in 1,024 times.
SHOWINGS, MOST_TRIES = 10, 200


class Sorted(NamedTuple, Generic[C]):
    violations: list[Violation]  # each with its standing
    fixed: Iterable[Violation] = ()  # of the old build, which the new one seems not to have
    lead: C | None = None  # a case that follows up where the two builds' answers differ


@dataclass
class Gate(Generic[C]):
    new: Executor[C]
    old: Callable[[], Executor[C] | None]  # starts it if need be; None if it cannot be had
    # The digests of what the baseline's build got wrong. With None, every case goes to the old one.
    recorded: Set[str] | None = None
    accepts_all: bool = False  # the run is to become the baseline
    seen: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # by family
    # Why a clause that held on the old engine cannot be tried here. No script can show that.
    lost: dict[str, str] = field(default_factory=dict)

    def sort(self, case: C, result: CheckResult, family: str | None = None) -> Sorted[C]:
        """A case's violations, set against the old build. `family` records them for a baseline."""
        found = digests(case, result)
        if family:
            self.seen[family] |= found
        if self.recorded is not None and found <= self.recorded:
            return Sorted(_as("same", result.violations))
        if not (old := self.old()):
            _raise_any_misfit(result)
            return Sorted(_as(None if self.accepts_all else "undecided", result.violations))
        if self.new.answers_like(old, case, result):
            _raise_any_misfit(result)
            return Sorted(_as("same", result.violations))
        theirs = old.check(case)
        if not theirs.held:  # or it merely lacks a call that is new
            _raise_any_misfit(theirs)
        if result.unsupported and not result.declined and self.new.part.layer:
            self.lost |= dict.fromkeys(theirs.held, result.unsupported)
        if result.no_control and self.new.part.parser:
            self.lost |= dict.fromkeys(theirs.held, result.no_control)
        # A hang shows no fix, and looking for one in its case would wait for it again and again.
        maybe_gone = [] if result.limit_hit else theirs.violations
        return Sorted(
            self._reportable(case, result, theirs),
            [v for v in _compared(case, maybe_gone, old, self.new, result) if v.is_changed],
            self.new.where_it_differs(old, case),
        )

    def losses(self) -> list[tuple[str, str]]:
        """The clauses that only the old build can be tested on, each with the reason."""
        lost = dict(self.lost)
        if self.recorded is None and (old := self.old()):
            lost |= {c: why for c, why in self.new.unsupported.items() if c not in old.unsupported}
        return sorted(lost.items())

    def check(self, like: Violation, case: C, carefully: bool = False) -> CheckResult:
        """The result with only the violations that are `like` this one, each with its standing."""
        old = self.old_build()
        result = self.new.recheck(case) if carefully else self.new.check(case)
        if alike := list(filter(like.is_like, result.all_violations)):
            theirs = old.recheck(case) if carefully else old.check(case)
            alike = _compared(case, alike, self.new, old, theirs)
            result.timed_out = result.timed_out or theirs.limit_hit  # it costs the reducer as much
        return replace(result, violations=alike)

    def settle(self, case: C, violation: Violation) -> Violation:
        """The last word on a reduced violation that the old build did not seem to have."""
        if violation.standing == "incomparable" and _is_worse_than_a_refusal(violation):
            theirs = (old := self.old_build()).recheck(case)
            is_clean = (theirs.is_answered or theirs.refused) and not theirs.violations
            if is_clean and self.new.plays_like(old, case):
                violation = replace(violation, standing="worse", was_refused=bool(theirs.refused))
        elif violation.standing == "worse" and not violation.is_alone:
            violation = self.new.pinpoint(case, violation)
        return self.repeated(case, violation)

    def repeated(self, case: C, violation: Violation) -> Violation:
        """A regression stays one only if it keeps showing here, and never shows there."""
        if violation.standing != "worse" or violation.is_slow:  # a hang has been repeated already
            return violation
        return replace(violation, standing=self._by_repeating(case, violation))

    def _reportable(self, case: C, result: CheckResult, theirs: CheckResult) -> list[Violation]:
        """A refusal counts only as a regression, and so does what comes after a known fault."""
        builds = self.new, self.old_build()
        found = _compared(case, result.violations, *builds, theirs)
        hidden = [] if any(each.standing == "worse" for each in found) else result.later
        more = _compared(case, [*hidden, *result.declined], *builds, theirs)
        return [*found, *(each for each in more if each.standing == "worse")]

    def _by_repeating(self, case: C, violation: Violation) -> Standing:
        bits, showings = violation.evidence[0].bits, 0
        for _ in range(MOST_TRIES):
            ours, theirs = (each.check(case, patient=True) for each in (self.new, self.old_build()))
            if not (bits := bits & ~_wrong_bits(violation, theirs)):
                return "same"
            showings += bool(bits & _wrong_bits(violation, ours))
            if showings == SHOWINGS:
                return "worse"
        return "undecided"

    def old_build(self) -> Executor[C]:
        old = self.old()
        assert old, "only a violation that was compared comes here"
        return old


def digests(case: object, result: CheckResult) -> set[str]:
    """What a baseline keeps of a case that went wrong: enough to tell that it went just the same.

    A call that the target lacks is in many cases, and has one digest for all of them.
    """
    parts: list[object] = [each.observed for each in result.declined if each.symptom == CALL_GONE]
    if wrong := [each for each in result.all_violations if each.symptom != CALL_GONE]:
        evidence = [
            (each.symptom, each.level, repr(step), hex(bits), repr(answer))
            for each in wrong
            for step, bits, answer in each.evidence
        ]
        parts.append((case, result.answers, evidence))
    hashes = (blake2b(msgspec.json.encode(each), digest_size=6).digest() for each in parts)
    return {base64.urlsafe_b64encode(each).decode() for each in hashes}


def stays_a_regression(new: Violation, old: Violation) -> bool:
    """The reducer's rule: fails here and clean there, at that step and then in the whole case."""
    return new.rank >= old.rank


def _raise_any_misfit(result: CheckResult) -> None:
    """A call that an adapter cannot find is its own fault, unless another build has that call."""
    for reason in (each for each in result.why_unsupported if each.startswith(MISFIT)):
        raise HarnessError(reason)


def _compared(
    case: C, violations: list[Violation], own: Executor[C], other: Executor[C], theirs: CheckResult
) -> list[Violation]:
    """Each with its standing against the other build, whose result for this case is `theirs`."""
    compared = []
    for each in violations:
        shown, *rest = each.evidence
        standing: Standing = "same"
        if shown.bits & ~_wrong_bits(each, theirs, same_answer=True):
            standing = "incomparable"
            unshared = shown.bits & ~_wrong_bits(each, theirs)
            is_comparable = bool(unshared) and own.plays_like(other, case)
            if is_comparable and (clean := unshared & other.reached(case, each, theirs)):
                standing, shown = "worse", shown._replace(bits=clean)
        alone = not theirs.violations
        compared.append(replace(each, standing=standing, is_alone=alone, evidence=(shown, *rest)))
    return compared


def _wrong_bits(violation: Violation, result: CheckResult, same_answer: bool = False) -> int:
    """The bits that are wrong in `result` at the violation's step, at its level or a worse one."""
    ours, bits = violation.evidence[0], 0
    for other in result.all_violations:
        if other.check == violation.check and excuses(other.level, violation.level):
            for seen in (each for each in other.evidence if each.step == ours.step):
                alike = (other.symptom, seen.answer) == (violation.symptom, ours.answer)
                bits |= seen.bits if alike or not same_answer else 0
    return bits


def _is_worse_than_a_refusal(violation: Violation) -> bool:
    """An invalid output, a death or a wrong logit. Other faults in a new feature harm no user."""
    invalid = isinstance(violation.claim, Invalid) and violation.symptom.startswith("invalid")
    fatal = violation.check == "alive"
    return invalid or fatal or violation.clause in (*MET_BY_REFUSING, *KERNEL_CLAUSES)


def _as(standing: Standing | None, violations: list[Violation]) -> list[Violation]:
    return [replace(each, standing=standing) for each in violations]
