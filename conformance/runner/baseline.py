"""The baseline file: the findings that are already known, and the cells that passed."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import UNSET, Struct, UnsetType, structs

from ..core import files
from ..core.contract import CLAUSES, Level
from ..core.coverage import Build, Coverage
from ..core.errors import UsageError
from ..core.results import ONE_STOP_ID, Cell, Device, Finding, Results, Stale, backend_of
from ..core.violation import Violation
from ..kinds.chat.case import Chat
from ..kinds.registry import AnyCase, validate
from ..report.faults import release_order
from ..targets import Spec
from ..targets.earlier import is_on_index


class Entry(Struct, forbid_unknown_fields=True, kw_only=True):
    target: str  # without a version, so that one release's baseline gates the next
    clause: str
    cause: str  # for the reader; the gate works it out afresh
    level: Level = "MUST"  # a SHOULD does not excuse a MUST
    reason: str = ""  # these two are the user's own
    link: str = ""
    device: Device | UnsetType = UNSET  # where a kernel showed it; only there can it be fixed
    case: AnyCase

    @property
    def kernel(self) -> str | None:
        return getattr(self.case, "kernel", None)

    @property
    def parser(self) -> str | None:
        return self.case.part.parser if isinstance(self.case, Chat) else None

    @property
    def key(self) -> tuple[str, ...]:
        return self.target, self.kernel or self.parser or "", self.clause, self.cause


@dataclass
class EntryStatus:
    """What came of replaying an entry on a target."""

    target: str
    number: int
    violations: list[Violation]  # with the one of its own cause first
    obstacle: str | None = None
    refused: bool = False


class Seen(NamedTuple):
    """The digests of what went wrong in one family's tests, on one part of a target."""

    target: str
    family: str
    digests: set[str]


class BaselineFile(Struct, forbid_unknown_fields=True):
    format: Literal[1]
    entries: list[Entry]
    coverage: dict[str, Coverage] = {}  # by target, without a version

    @classmethod
    def load(cls, path: Path) -> "BaselineFile":
        baseline = files.load(path, cls, "baseline")
        for number, entry in enumerate(baseline.entries, 1):
            try:
                validate(entry.case, entry.clause)
            except UsageError as error:
                raise UsageError(f"{path}, entry {number}: {error}") from error
        for name in (n for c in baseline.coverage.values() for n in c.passes if n not in CLAUSES):
            raise UsageError(f"{path}: its coverage has the unknown clause {name!r}")
        return baseline

    def save(self, path: Path) -> None:
        files.save(path, self, one_line=("case",))

    def covers(self, backend: str) -> bool:
        return backend in self.coverage or any(each.target == backend for each in self.entries)

    def coverage_of(self, backend: str) -> Coverage:
        return self.coverage.get(backend, Coverage({}, {}))

    def note_losses(self, results: Results, families: Callable[[str], Collection[str]]) -> None:
        """Add the lost passes to the results. `families` gives those that ran on a target."""
        for target in results.targets:
            covered = self.coverage_of(target.backend)
            ran = families(target.id)
            lost = list(covered.lost(results, target.id, ran))
            if target.against:  # each refusal was replayed there, and counts could only mislead
                lost = list(filter(_no_replay_shows, lost))
            else:
                results.lost_keywords += covered.lost_keywords(results, target.id)
            results.lost += [*lost, *covered.gone(results, target.id, ran)]

    def stale(self, statuses: Sequence[EntryStatus]) -> Iterator[Stale]:
        for status in sorted(statuses, key=lambda each: (each.target, each.number)):
            entry = self.entries[status.number]
            now = status.violations[0].cause if status.violations else None
            if now != entry.cause:
                about = status.target, entry.clause, entry.cause, entry.kernel
                yield Stale(*about, status.obstacle, now, status.refused, entry.parser)

    def updated(
        self,
        results: Results,
        statuses: Sequence[EntryStatus],
        found: Sequence[tuple[Finding, AnyCase]],
        seen: Sequence[Seen],
    ) -> "BaselineFile":
        """The baseline less its fixed entries, plus new findings. Entries not replayed stay."""
        entries, dropped = [], []
        for number, entry in enumerate(self.entries):
            its = [status for status in statuses if status.number == number]
            if still := next((each for status in its for each in status.violations), None):
                entries.append(structs.replace(entry, cause=still.cause, level=still.level))
            elif not its or any(status.obstacle for status in its):
                entries.append(entry)
            else:
                dropped.append(entry)
        added: list[Finding] = []
        for finding, case in found:
            backend = backend_of(finding.target)
            twins = (
                f
                for f in added
                if (backend_of(f.target), f.standing) == (backend, finding.standing)
            )
            if not finding.in_baseline and not any(each.explains(finding) for each in twins):
                added.append(finding)
                new = Entry(
                    target=backend,
                    clause=finding.clause,
                    cause=finding.cause,
                    level=finding.level,
                    device=finding.device if finding.kernel else UNSET,
                    case=case,
                )
                entries.append(_with_users_notes(new, dropped))
        entries.sort(key=lambda each: each.key)
        coverage = dict(self.coverage)
        for name in {target.backend for target in results.targets}:
            releases = {target.id: target for target in results.targets if target.backend == name}
            newest = max(releases.values(), key=lambda each: release_order(each.version))
            digests = defaultdict[str, set[str]](set)
            for each in (each for each in seen if each.target in releases):
                digests[each.family] |= each.digests
            build = Build(newest.version, is_on_index(Spec.parse(newest.id)))
            # A run of some parsers adds its digests to the others', as a shallower run does.
            depth = None if newest.run and newest.run.parsers else results.depth
            covered = self.coverage_of(name).made_on(build, depth, digests)
            coverage[name] = covered.updated(results, releases)
        return BaselineFile(1, entries, dict(sorted(coverage.items())))


def _with_users_notes(new: Entry, dropped: list[Entry]) -> Entry:
    """After a partial fix, a cause comes back with another case."""
    old = next((each for each in dropped if each.key == new.key), new)
    return structs.replace(new, reason=old.reason, link=old.link)


def _no_replay_shows(lost: Cell) -> bool:
    """A matcher's loss shows as a refusal or a missing call, except that of further stop ids."""
    is_feature = bool(lost.layer) or lost.reason == ONE_STOP_ID
    return bool(lost.kernel or lost.parser) or (is_feature and lost.outcome == "unsupported")
