"""Findings grouped into faults: one for each root cause, the worst first."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from packaging.version import InvalidVersion, Version

from ..core.faults import fault_id, is_owned_by
from ..core.results import Finding, Results, TargetInfo, backend_of
from ..core.text import listed
from .ranking import rank

_CODE = re.compile("(`[^`]*`)")


@dataclass(eq=False)
class Fault:
    """Its `findings` begin with the one that shows it best: the worst, where the fix belongs."""

    findings: list[Finding]

    @property
    def id(self) -> str:
        return self.finding.fault

    @property
    def finding(self) -> Finding:
        return self.findings[0]

    @cached_property
    def title(self) -> str:
        """Titles that differ only in one name are made one, which lists the names."""
        first = _CODE.split(self.finding.title)
        own = (each for each in self.findings if each.target == self.finding.target)
        alike = [p for each in own if (p := _CODE.split(each.title))[::2] == first[::2]]
        if len(first) != 3 or first[0] in ("", "The "):  # there a list would need another verb
            return self.finding.title
        return first[0] + listed(dict.fromkeys(each[1] for each in alike)) + first[2]

    @property
    def rank(self) -> tuple[int, ...]:
        """Among equals, the one that shows in more ways comes first."""
        ways = {(each.clause, each.cause) for each in self.findings}
        return *rank(self.finding, any(each.is_warned_of for each in self.findings)), -len(ways)

    def on(self, target: str) -> list[Finding]:
        return [each for each in self.findings if each.target == target]


def faults(findings: Iterable[Finding], targets: Iterable[TargetInfo] = ()) -> list[Fault]:
    """A regression is kept apart from a known fault of the same cause."""
    newest_first = sorted(targets, key=lambda each: release_order(each.version), reverse=True)
    ages = {target.id: age for age, target in enumerate(newest_first)}

    def fitness(each: Finding) -> tuple[object, ...]:
        is_inherited = not is_owned_by(each.fault, backend_of(each.target))
        return is_inherited, ages.get(each.target, 0), rank(each), len(each.constraint or "")

    grouped: dict[object, list[Finding]] = defaultdict(list)
    for each in findings:
        grouped[each.fault, each.standing == "worse"].append(each)
    found = [Fault(sorted(each, key=fitness)) for each in grouped.values()]
    return sorted(found, key=lambda fault: fault.rank)


def worst_first(findings: Iterable[Finding], targets: Iterable[TargetInfo] = ()) -> list[Finding]:
    return [each for fault in faults(findings, targets) for each in fault.findings]


def part_by_fixing_release(results: Results, findings: list[Finding]) -> None:
    """A finding that a release fixed is another fault than those of its cure that it left."""
    renamed: dict[tuple[str, str], str] = {}
    for backend in {each.backend for each in results.targets}:
        own = (each for each in results.targets if each.backend == backend)
        releases = sorted(own, key=lambda each: release_order(each.version))
        ages = {each.id: age for age, each in enumerate(releases)}
        its = (f for f in findings if f.target in ages and is_owned_by(f.fault, backend))
        for fault in faults(its) if releases[1:] else ():
            latest = max(ages[each.target] for each in fault.findings)
            for each in fault.findings:
                same = (f for f in fault.findings if f.title == each.title or f.explains(each))
                last = max(ages[f.target] for f in same)
                tried = (c for c in results.cells if ages.get(c.target, -1) > last and c.is_judged)
                if last < latest and any(map(each.is_in, tried)):
                    renamed[each.fault, each.title] = fault_id(
                        backend, each.fault, releases[last].version
                    )
    for each in findings:
        each.fault = renamed.get((each.fault, each.title), each.fault)


def release_order(version: str) -> tuple[Version, str]:
    try:
        return Version(version), version
    except InvalidVersion:
        return Version("0"), version
