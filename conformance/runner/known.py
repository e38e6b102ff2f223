"""A baseline's entries, replayed. Each counts only while its case fails."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import UNSET

from conformance.campaign.ledger import Label, Ledger
from conformance.core.contract import excuses, family
from conformance.core.errors import NowRefusedError, UnavailableError
from conformance.core.operations import Case
from conformance.core.results import GENERATED
from conformance.core.violation import Violation
from conformance.core.vocabulary import Model
from conformance.kinds.engine.case import Scenario
from conformance.kinds.kernel.case import KernelCase
from .baseline import Entry, Fate
from .lineup import Lineup


class _Replay(NamedTuple):
    number: int  # of the entry
    violations: list[Violation]
    obstacle: str | None = None
    refused: bool = False


class Known:
    def __init__(self, entries: list[Entry]) -> None:
        self._entries = entries
        self._replays: dict[object, list[_Replay]] = {}

    def tell(self, inquiry: Ledger[Any]) -> None:
        """The entries for a part of a target are replayed once, for all families."""
        if (subject := _subject(inquiry)) not in self._replays:
            self._replays[subject] = list(self._replay_on(inquiry))
        inquiry.causes.baseline = [
            (entry.case, violation)
            for each in self._replays[subject]
            for entry in [self._entries[each.number]]
            for violation in each.violations
            if excuses(entry.level, violation.level)
        ]

    def settle(self, lineup: Lineup, labels: list[str]) -> None:
        """An entry that still fails is a finding, even if the search did not meet it."""
        for inquiry, replay in self._of(lineup):
            case = self._entries[replay.number].case
            if replay.violations and (label := _label(case)) in (None, *labels, "engine"):
                inquiry.add_missed(case, replay.violations[0], label)

    def fates(self, lineup: Lineup) -> list[Fate]:
        fates = []
        for inquiry, (number, found, obstacle, refused) in self._of(lineup):
            failure = (found[0].cause, found[0].level) if found else None
            fates.append(Fate(inquiry.spec.id, number, failure, obstacle, refused))
        for spec in (each.spec for each in lineup.matchers if "kernel" in lineup.tested):
            there = {None, *(each.kernel_name for each in lineup.kernels if each.spec == spec)}
            fates += [
                Fate(spec.id, number, None, "the kernel is gone")
                for number, entry in enumerate(self._entries)
                if entry.target == spec.backend and entry.kernel not in there
            ]
        return fates

    def _of(self, lineup: Lineup) -> Iterator[tuple[Ledger[Any], _Replay]]:
        for inquiry in (each for each in lineup.everything if each.families):
            for replay in self._replays.get(_subject(inquiry), ()):
                if family(self._entries[replay.number].clause) in lineup.tested:
                    yield inquiry, replay

    def _replay_on(self, inquiry: Ledger[Any]) -> Iterator[_Replay]:
        for number, entry in enumerate(self._entries):
            if entry.target == inquiry.spec.backend and inquiry.takes(entry.case):
                try:
                    found = inquiry.replay(entry.case, entry.clause)
                    replay = _Replay(number, sorted(found, key=lambda v: v.cause != entry.cause))
                except UnavailableError as error:
                    replay = _Replay(number, [], str(error), isinstance(error, NowRefusedError))
                if replay.violations or entry.device in (UNSET, inquiry.device):
                    yield replay


def _subject(inquiry: Ledger[Any]) -> object:
    return inquiry.spec.id, type(inquiry), inquiry.kernel_name


def _label(case: Case | KernelCase | Scenario) -> Label:
    if isinstance(case, KernelCase):
        return None
    if isinstance(case, Scenario):
        return case.layer
    return case.vocabulary.name if isinstance(case.vocabulary, Model) else GENERATED
