"""All that a run learns about one library's matchers."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from conformance.campaign.counts import Obstacle, refused, timed_out
from conformance.campaign.findings import Finding, Findings
from conformance.campaign.ledger import Ledger
from conformance.core.constraint import as_request, features
from conformance.core.dialect import LEFT_OPEN
from conformance.core.errors import TooLargeError
from conformance.core.operations import Case
from conformance.core.results import Agreement, Keyword, Narrowing, TargetInfo
from conformance.core.text import shortened
from conformance.core.violation import Violation
from conformance.oracle.reference import Reference
from conformance.targets import Target
from .agreement import Comparison
from .case import judge_again
from .control import controlled
from .examine import examine
from .generate.cases import Prepared
from .judge import Judgement
from .keywords import Measure
from .shrink import shrink, weight
from .sweep import Survey
from .witness import confirm

SLOW_CASES = 3  # that hit a limit, after which a test gives up on the target
SLOW_DECODINGS = 12  # there a hang is the fault of one constraint, and says little of the next


class Inquiry(Ledger[Case]):
    def __init__(self, target: Target, families: tuple[str, ...]) -> None:
        causes = Findings(partial(shrink, target), partial(confirm, target))
        super().__init__(target.spec, families, causes)
        self.target = target
        self.measures: dict[str, Measure] = defaultdict(Measure)  # by keyword
        # By the other target and the vocabulary.
        self.comparisons: dict[tuple[str, str], Comparison] = defaultdict(Comparison)
        self._narrowed: Counter[str] = Counter()
        self._skipped = 0

    def takes(self, case: object) -> bool:
        return isinstance(case, Case)

    def judge_again(self, case: Case) -> Judgement:
        return judge_again(self.target, case)

    def describe(self, family: str) -> TargetInfo:
        profile = self.target.profile
        narrowings = [
            Narrowing(name, self._narrowed[name], profile.documented.get(name))
            for name, _ in profile.dialect.widenings()
            if name not in LEFT_OPEN
        ]
        info = TargetInfo(
            self.spec.id, profile.version, profile.dialect, narrowings, self._notes(family)
        )
        if engine := profile.engine:
            info.libraries, info.real, info.scripted = (
                engine.libraries,
                engine.real,
                engine.scripted,
            )
        return info

    def keywords(self) -> list[Keyword]:
        return [each.as_result(self.target.spec.id, name) for name, each in self.measures.items()]

    def agreement(self) -> list[Agreement]:
        return [
            each.as_result([other, self.target.spec.id], label)
            for (other, label), each in self.comparisons.items()
        ]

    def affords(self, case: Case) -> bool:
        return features.costs(case.constraint).isdisjoint(self.target.profile.costly)

    def count(self, reference: Reference, label: str, case: Case, token: int) -> Judgement:
        """One more case, whose violations become findings: of a state, those about `token`."""
        judgement = self._examine(case, reference, label)
        if not case.decodes:
            judgement = Judgement([each for each in judgement.violations if token in each.tokens])
        self.record(case, judgement, label)
        return judgement

    def record(self, case: Case, judgement: Judgement, label: str) -> None:
        self._count(judgement, (), label)
        for violation in sorted(judgement.violations, key=weight):
            self.causes.settle(case, violation, self.counted, label)

    def _notes(self, family: str) -> list[str]:
        """What went unchecked, which passing cells do not show."""
        notes = []
        if self.target.sampling and self.target.no_sampling:
            notes.append(f"Only masks were checked, not sampling: {self.target.no_sampling}")
        if self._skipped:
            costly = ", ".join(self.target.profile.costly)
            notes.append(
                f"In {family}, {self._skipped} cases were left out, "
                f"as too slow for it to compile ({costly})"
            )
        if self.refusals:
            message, count = self.refusals.most_common(1)[0][0], self.refusals.total()
            notes.append(
                f"In {family}, it refused {count} cases, such as with {shortened(message, 160)}"
            )
        return notes

    def investigate(
        self, cases: Iterable[Prepared], clauses: tuple[str, ...], label: str, survey: bool
    ) -> list[Finding[Case]]:
        """Run one test's cases, and return the findings that they showed."""
        judgements: list[Judgement] = []
        suspects: list[tuple[Case, Violation, int]] = []
        slow: list[str] = []
        for prepared in cases:
            case, reference = prepared.case, prepared.reference()
            if case.decodes and not self.affords(case):
                self._skipped += 1
                continue
            if case.decodes and survey:
                with suppress(TooLargeError):  # the judge then says so
                    case = (sweep := Survey(self.target, case, reference)).extended()
                    for doubt in sweep.undecided:
                        self._leave_undecided(case, doubt, label)
            judgements.append(judgement := self._examine(case, reference, label))
            self._count(judgement, clauses, label)
            suspects += [(case, violation, self.counted) for violation in judgement.violations]
            slow += filter(None, [_limit_hit(judgement)])
            if len(slow) >= (SLOW_DECODINGS if case.decodes else SLOW_CASES):
                cut = timed_out(f"its search was cut short: {slow[0]}")
                if not any(each.timed_out for each in judgements):  # but by a hang, a finding
                    cut = cut._replace(gap=None)
                for tally in (self.tallies[clause, label] for clause in clauses):
                    if not (tally.inconclusive and tally.inconclusive.gap):
                        tally.inconclusive = cut
                break

        suspects.sort(key=lambda each: _size(*each[:2]))
        shown = [(each[1], self.causes.settle(*each, label)) for each in suspects]
        blockers = [(violation, self.blocked_by(finding)) for violation, finding in shown]
        for clause in clauses:
            obstacle = _obstacle(clause, judgements, blockers)
            if clause == "stop.every-id-ends" and self.target.profile.single_stop_id:
                obstacle = Obstacle("unsupported", "its API takes only one stop id")
            self.tallies[clause, label].obstacles += [obstacle] if obstacle else []
        return list(dict.fromkeys(finding for _, finding in shown))

    def _examine(self, case: Case, reference: Reference, label: str) -> Judgement:
        """A death counts once it repeats, in a new process and with a far longer deadline."""
        judgement = examine(self.target, case, reference)
        death = judgement.death
        if death and not (self.causes.explaining(death) or self.causes.known(death)):
            judgement = examine(self.target, case, reference, patient=True)
            if death.symptom == "crash" and not judgement.death:
                tally = self.tallies[death.clause, label]
                doubt = f"{death.observed}, but not when its case was run again"
                tally.inconclusive = timed_out(doubt)
        return controlled(self.target, case, judgement)

    def _leave_undecided(self, case: Case, doubt: str, label: str) -> None:
        """A stray bit with no witness is no finding, but the masks are not shown sound either."""
        tally = self.tallies["mask.sound", label]
        reason = f"left undecided: under {shortened(as_request(case.constraint)[1], 200)}, {doubt}"
        tally.inconclusive = tally.inconclusive or timed_out(reason)

    def _count(self, judgement: Judgement, clauses: tuple[str, ...], label: str) -> None:
        self.tally(judgement, clauses, label)
        self._narrowed.update(judgement.narrowed)
        # For these checks the clause is only a guess until the case is shrunk.
        for violation in judgement.violations:
            if violation.check not in ("fresh", "output"):
                self.tallies[violation.clause, label].violated = violation


def _size(case: Case, violation: Violation) -> tuple[int, bool, int]:
    """Among equals, a JSON schema makes the example that most readers recognise."""
    (traits, length), (kind, text) = weight(violation), as_request(case.constraint)
    return traits, kind != "json_schema", length + len(text) // 4


def _limit_hit(judgement: Judgement) -> str | None:
    death = judgement.death
    return death.observed if death and death.symptom != "crash" else judgement.timed_out


def _obstacle(
    clause: str, judgements: list[Judgement], blockers: list[tuple[Violation, Obstacle]]
) -> Obstacle | None:
    """What would explain it if these cases never reached `clause`."""
    lacking = Counter(reason for judgement in judgements for reason in judgement.lacking)
    if lacking:
        return Obstacle("unsupported", "; ".join(reason for reason, _ in lacking.most_common(3)))
    for violation, blocked in blockers:
        accepting = violation.ops and violation.ops[-1].op.startswith("accept")
        if accepting or violation.clause == clause or violation.check == "alive":
            return blocked
    for judgement in judgements:
        if judgement.timed_out:
            return timed_out(judgement.timed_out)
        if judgement.refused:
            return refused(f"the target refused: {judgement.refused}")
    return next(
        (Obstacle("unsupported", each.unsupported) for each in judgements if each.unsupported), None
    )
