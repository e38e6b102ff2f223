"""Findings that are already known. An entry holds its case, and counts only while that fails."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

from msgspec import UNSET, Struct, UnsetType, structs

from . import files
from .case import Case
from .contract import family
from .engine.case import Scenario
from .errors import UnavailableError, UsageError
from .judge.violation import Violation
from .kernel.case import KernelCase
from .results import GENERATED, Fixed, Layer
from .search.ledger import Label, Ledger
from .search.replay import check
from .transcript import Device
from .vocabulary import Model


class Entry(Struct, forbid_unknown_fields=True, kw_only=True):
    target: str  # without a version, so that one release's baseline gates the next
    clause: str
    cause: str  # for the reader; the gate works it out afresh
    note: str = ""  # the user's own: a reason, a link
    device: Device | UnsetType = UNSET  # where a kernel showed it; only there can it be fixed
    case: Case | KernelCase | Scenario

    @property
    def kernel(self) -> str | None:
        return self.case.kernel if isinstance(self.case, KernelCase) else None


class BaselineFile(Struct, forbid_unknown_fields=True):
    format: Literal[1]
    entries: list[Entry]


@dataclass
class Replayed:
    index: int
    inquiry: Ledger[Any]
    violations: list[Violation] | None  # None if the case could not run


@dataclass
class Baseline:
    entries: list[Entry] = field(default_factory=list)
    _replayed: list[Replayed] = field(default_factory=list)

    @classmethod
    def load(cls, path: Path) -> "Baseline":
        entries = files.load(path, BaselineFile, "baseline").entries
        for number, entry in enumerate(entries, 1):
            try:
                check(entry.case, entry.clause)
            except UsageError as error:
                raise UsageError(f"{path}, entry {number}: {error}") from error
        return cls(entries)

    def replay_on(self, inquiry: Ledger[Any]) -> None:
        for index, entry in enumerate(self.entries):
            if entry.target == inquiry.spec.backend and inquiry.takes(entry.case):
                try:
                    violations: list[Violation] | None = inquiry.replay(entry.case, entry.clause)
                except UnavailableError as error:
                    violations = None
                    inquiry.unreplayed.append(
                        f"Its baseline entry for {entry.clause} was not replayed: {error}"
                    )
                if violations or entry.device in (UNSET, inquiry.device):
                    self._replayed.append(Replayed(index, inquiry, violations))
                inquiry.causes.baseline += [(entry.case, each) for each in violations or ()]

    def add_missed(self, labels: list[str]) -> None:
        for each in self._replayed:
            case = self.entries[each.index].case
            if each.violations and (label := _label(case)) in (None, *labels, *get_args(Layer)):
                each.inquiry.add_missed(case, each.violations[0], label)

    def fixed(self) -> list[Fixed]:
        return [
            Fixed(each.inquiry.spec.id, entry.clause, entry.cause, entry.kernel)
            for each in self._replayed
            if each.violations == []
            and family((entry := self.entries[each.index]).clause) in each.inquiry.families
        ]

    def update(self, path: Path, inquiries: Sequence[Ledger[Any]]) -> None:
        """Drop what is fixed and add what is new. What this run did not cover stays as it is."""
        if path.exists() and Baseline.load(path).entries != self.entries:
            raise UsageError(f"{path} changed during the run, so it was not updated")
        entries = [
            entry for index, old in enumerate(self.entries) if (entry := self._kept(index, old))
        ]
        added: list[tuple[object, Violation]] = []
        for inquiry in inquiries:
            subject = inquiry.spec.backend, type(inquiry), inquiry.kernel_name
            for finding in inquiry.findings:
                violation = finding.violation
                twin = any(name == subject and v.explains(violation) for name, v in added)
                if not inquiry.in_baseline(finding) and not twin:
                    added.append((subject, violation))
                    entries.append(
                        Entry(
                            target=inquiry.spec.backend,
                            clause=violation.clause,
                            cause=violation.cause,
                            device=inquiry.device if inquiry.kernel_name else UNSET,
                            case=finding.case,
                        )
                    )
        entries.sort(
            key=lambda entry: (entry.target, entry.kernel or "", entry.clause, entry.cause)
        )
        files.save(path, BaselineFile(1, entries))

    def _kept(self, index: int, entry: Entry) -> Entry | None:
        results = [
            each.violations
            for each in self._replayed
            if each.index == index and family(entry.clause) in each.inquiry.families
        ]
        if failing := next(filter(None, results), None):
            return structs.replace(entry, cause=failing[0].cause)
        return entry if not results or None in results else None


def _label(case: Case | KernelCase | Scenario) -> Label:
    if isinstance(case, KernelCase):
        return None
    if isinstance(case, Scenario):
        return case.layer
    return case.vocabulary.name if isinstance(case.vocabulary, Model) else GENERATED
