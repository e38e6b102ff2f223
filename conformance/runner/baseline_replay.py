"""A baseline's entries, replayed. Each counts only while its case fails."""

from collections.abc import Iterator
from typing import Any

from msgspec import UNSET

from ..campaign.loop import Campaign
from ..campaign.recorder import Label
from ..core.contract import excuses, family
from ..core.errors import NowRefusedError, UnavailableError
from ..kinds.registry import kind_of
from .baseline import Entry, EntryStatus

Families = tuple[str, ...]


class BaselineReplay:
    def __init__(self, entries: list[Entry]) -> None:
        self._entries = entries
        self._replays: dict[object, list[EntryStatus]] = {}

    def replay_on(self, campaign: Campaign[Any]) -> None:
        """The entries for a part of a target are replayed once, for all families."""
        if (key := _key(campaign)) not in self._replays:
            self._replays[key] = list(self._replayed(campaign))
        campaign.findings.baseline = [
            (entry.case, violation)
            for each in self._replays[key]
            for entry in [self._entries[each.number]]
            for violation in each.violations
            if excuses(entry.level, violation.level)
        ]

    def add_missed(self, campaign: Campaign[Any], tested: Families, labels: list[Label]) -> None:
        """An entry that still fails is a finding, even if the search did not meet it."""
        for status in self._of(campaign, tested):
            label = campaign.kind.vocabulary(case := self._entries[status.number].case)
            for violation in status.violations[:1] if label in labels else ():
                if not campaign.findings.explaining(violation):
                    campaign.findings.add(campaign.confirm(case, violation)).met_in([label], None)
                    campaign.recorder.counts[violation.clause, label].cases += 1

    def statuses(self, campaigns: list[Campaign[Any]], tested: Families) -> Iterator[EntryStatus]:
        for campaign in campaigns:
            yield from self._of(campaign, tested)
        specs = dict.fromkeys(each.executor.spec for each in campaigns)
        for spec in (spec for spec in specs if "kernel" in tested and not spec.is_server):
            there = {each.executor.part.kernel for each in campaigns if each.executor.spec == spec}
            for number, entry in enumerate(self._entries):
                if entry.target == spec.backend and entry.kernel and entry.kernel not in there:
                    yield EntryStatus(spec.id, number, [], "the kernel is gone")

    def _of(self, campaign: Campaign[Any], tested: Families) -> list[EntryStatus]:
        replays = self._replays.get(_key(campaign), ())
        return [each for each in replays if family(self._entries[each.number].clause) in tested]

    def _replayed(self, campaign: Campaign[Any]) -> Iterator[EntryStatus]:
        executor = campaign.executor
        for number, entry in enumerate(self._entries):
            is_its = entry.target == executor.spec.backend and kind_of(entry.case) is campaign.kind
            if is_its and executor.takes(entry.case):
                status = EntryStatus(executor.spec.id, number, [])
                try:
                    found = campaign.replay(entry.case, entry.clause)
                    status.violations = sorted(found, key=lambda each: each.cause != entry.cause)
                except UnavailableError as error:
                    status.obstacle, status.refused = str(error), isinstance(error, NowRefusedError)
                if status.violations or entry.device in (UNSET, executor.part.device):
                    yield status


def _key(campaign: Campaign[Any]) -> object:
    return campaign.executor.spec.id, campaign.kind, campaign.executor.part.kernel
