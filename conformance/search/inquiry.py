"""All that a run learns about one target: one finding for each cause, and a tally for each cell."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from ..case import Case
from ..constraint import as_request
from ..contract import CLAUSES, family
from ..judge import Judgement
from ..judge.violation import Violation
from ..reference import Reference
from ..results import Outcome
from ..targets import Target
from .examine import examine
from .shrink import shrink, weight
from .tally import Tally
from .witness import confirm

Prepared = tuple[Case, Reference]

SLOW_CASES = 3  # that hit a limit, after which a test gives up on the target


@dataclass(eq=False)
class Finding:
    case: Case
    violation: Violation
    witness: str
    vocabularies: list[str] = field(default_factory=list)
    by_search: bool = True  # otherwise only by replaying the baseline


class Inquiry:
    def __init__(self, target: Target, families: tuple[str, ...]) -> None:
        self.target = target
        self.families = families
        self.tallies: dict[tuple[str, str], Tally] = defaultdict(Tally)  # by clause and vocabulary
        self.baseline: list[Violation] = []  # as replayed on this target
        self.unreplayed: list[str] = []  # why baseline entries could not be
        self._refusals: Counter[str] = Counter()
        self._findings: list[Finding] = []

    @property
    def findings(self) -> list[Finding]:
        """Any death, and those in the families asked for. The rest only explain what they block."""
        chosen = (
            finding
            for finding in self._findings
            if family(finding.violation.clause) in self.families
            or finding.violation.check == "alive"
        )
        order = list(CLAUSES)
        return sorted(chosen, key=lambda f: (order.index(f.violation.clause), f.violation.cause))

    def in_baseline(self, finding: Finding) -> bool:
        return any(known.explains(finding.violation) for known in self.baseline)

    def fails_gate(self, finding: Finding) -> bool:
        must = CLAUSES[finding.violation.clause].level == "MUST"
        return must and finding in self.findings and not self.in_baseline(finding)

    def outcome(self, clause: str, label: str) -> tuple[Outcome, str | None]:
        tally = self.tallies[clause, label]
        failed = any(
            f.violation.clause == clause and label in f.vocabularies for f in self.findings
        )
        blocker = tally.violated and self._explanation(tally.violated)
        return tally.outcome(failed, _blocked_by(blocker) if blocker else None)

    def notes(self) -> list[str]:
        """What went unchecked, which passing cells do not show."""
        notes = list(self.unreplayed)
        if self.target.no_sampling:
            notes.append(f"Only masks were checked, not sampling: {self.target.no_sampling}")
        if self._refusals:
            message, count = self._refusals.most_common(1)[0][0], self._refusals.total()
            notes.append(
                f"It raised errors in compiling or masking {count} cases, such as {message}"
            )
        return notes

    def investigate(
        self, cases: list[Prepared], clauses: tuple[str, ...], label: str
    ) -> list[Finding]:
        """Run one test's cases, and return the findings that they showed."""
        judgements: list[Judgement] = []
        suspects: list[tuple[Case, Violation]] = []
        for case, reference in cases:
            judgements.append(judgement := self._examine(case, reference, label))
            suspects += [(case, violation) for violation in judgement.violations]
            self._count(judgement, clauses, label)
            slow = [limit for each in judgements if (limit := _limit_hit(each))]
            if len(slow) >= SLOW_CASES:
                for clause in clauses:
                    self.tallies[
                        clause, label
                    ].inconclusive = f"its search was cut short: {slow[0]}"
                break

        suspects.sort(key=lambda each: _size(*each))
        shown = [(violation, self._settle(case, violation, label)) for case, violation in suspects]
        for clause in clauses:
            obstacle = _obstacle(clause, judgements, shown)
            if clause == "stop.every-id-ends" and self.target.profile.single_stop_id:
                obstacle = "unsupported", "its API takes only one stop id"
            self.tallies[clause, label].obstacles += [obstacle] if obstacle else []
        return list(dict.fromkeys(finding for _, finding in shown))

    def add_missed(self, case: Case, violation: Violation, label: str) -> None:
        """A baseline entry that still fails is a finding, even if this search did not meet it."""
        if not self._explanation(violation):
            witness = confirm(self.target, case, violation)
            self._add(Finding(case, violation, witness, [label], by_search=False))
            self.tallies[violation.clause, label].cases += 1

    def _examine(self, case: Case, reference: Reference, label: str) -> Judgement:
        """A death counts once it repeats, in a new process and with a far longer deadline."""
        judgement = examine(self.target, case, reference)
        death = judgement.death
        if death and not self._explanation(death):
            judgement = examine(self.target, case, reference, patient=True)
            if death.symptom == "crash" and not judgement.death:
                tally = self.tallies[death.clause, label]
                tally.inconclusive = f"{death.observed}, but not when its case was run again"
        return judgement

    def _count(self, judgement: Judgement, clauses: tuple[str, ...], label: str) -> None:
        violated = {violation.clause for violation in judgement.violations}
        for clause in judgement.held | violated:
            self.tallies[clause, label].cases += 1
            self.tallies[clause, label].held += clause not in violated
        # Until it is shrunk, the clause of a difference from a fresh matcher is only a guess.
        for violation in judgement.violations:
            if violation.check != "fresh":
                self.tallies[violation.clause, label].violated = violation
        self._refusals.update([judgement.refused] if judgement.refused else [])
        for clause in clauses:
            self.tallies[clause, label].timeouts += bool(judgement.timed_out)

    def _explanation(self, violation: Violation) -> Finding | None:
        return next((f for f in self._findings if f.violation.explains(violation)), None)

    def _settle(self, case: Case, violation: Violation, label: str) -> Finding:
        finding = self._explanation(violation)
        if not finding:
            shrunk = shrink(self.target, case, violation)
            finding = self._add(Finding(*shrunk, confirm(self.target, *shrunk)))
        if label not in finding.vocabularies:
            finding.vocabularies.append(label)
        return finding

    def _add(self, finding: Finding) -> Finding:
        for narrower in [f for f in self._findings if finding.violation.explains(f.violation)]:
            self._findings.remove(narrower)
            finding.vocabularies = list(dict.fromkeys(narrower.vocabularies + finding.vocabularies))
        self._findings.append(finding)
        return finding


def _size(case: Case, violation: Violation) -> tuple[int, bool, int]:
    """Among equals, a JSON schema makes the example that most readers recognise."""
    (traits, length), (kind, text) = weight(violation), as_request(case.constraint)
    return traits, kind != "json_schema", length + len(text) // 4


def _limit_hit(judgement: Judgement) -> str | None:
    death = judgement.death
    return death.observed if death and death.symptom != "crash" else judgement.timed_out


def _blocked_by(finding: Finding) -> str:
    return f"blocked by {finding.violation.clause} ({finding.violation.cause})"


def _obstacle(
    clause: str, judgements: list[Judgement], shown: list[tuple[Violation, Finding]]
) -> tuple[Outcome, str] | None:
    """What would explain it if these cases never reached `clause`."""
    lacking = Counter(reason for judgement in judgements for reason in judgement.lacking)
    if lacking:
        return "unsupported", lacking.most_common()[0][0]
    for violation, finding in shown:
        accepting = violation.ops and violation.ops[-1].op.startswith("accept")
        if accepting or violation.clause == clause or violation.check == "alive":
            return "not-run", _blocked_by(finding)
    for judgement in judgements:
        if judgement.timed_out:
            return "timeout", judgement.timed_out
        if judgement.refused:
            return "not-run", f"the target refused: {judgement.refused}"
    return next(
        (("unsupported", each.unsupported) for each in judgements if each.unsupported), None
    )
