"""`conformance diff`: what changed from one set of results to another."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from ..errors import UsageError
from ..report.overview import release_order
from ..results import NO_RESULT, Cell, Outcome, Report, Results, TargetInfo


class Change(Struct, frozen=True):
    """A cell whose outcome differs. None is for a side that has no such cell."""

    clause: str
    place: str
    old: Outcome | None
    new: Outcome | None
    kind: Literal["broke", "fixed", "lost", "other"]
    reason: str | None


class Pair(Struct, frozen=True):
    """`gone` was not found where it was looked for. `unchecked` was not looked for."""

    old: str
    new: str
    added: list[Report]
    gone: list[Report]
    unchecked: list[Report]
    changes: list[Change]


class Diff(Struct, frozen=True):
    pairs: list[Pair]
    only_old: list[str]
    only_new: list[str]
    same_search: bool  # the same depth and seed, without which a finding may differ by chance


def diff(old: Results, new: Results) -> Diff:
    if not (paired := list(_paired(old, new))):
        names = (", ".join(target.id for target in each.targets) for each in (old, new))
        raise UsageError(
            "no target of one goes with a target of the other: " + " against ".join(names)
        )
    return Diff(
        [_compared(old, one, new, other) for one, other in paired],
        [each.id for each in old.targets if all(each is not one for one, _ in paired)],
        [each.id for each in new.targets if all(each is not other for _, other in paired)],
        (old.depth, old.seed) == (new.depth, new.seed),
    )


def _paired(old: Results, new: Results) -> Iterator[tuple[TargetInfo, TargetInfo]]:
    """By id, or else with the newest release of its backend, or the only one with the only one."""
    for target in new.targets:
        rivals = [each for each in old.targets if each.backend == target.backend]
        rivals = rivals or (old.targets if len(old.targets) == len(new.targets) == 1 else [])
        if rivals:
            yield max(rivals, key=lambda e: (e.id == target.id, release_order(e.version))), target


def _compared(old: Results, one: TargetInfo, new: Results, other: TargetInfo) -> Pair:
    sides = (old, one), (new, other)
    before, after = ([f for f in results.findings if f.target == t.id] for results, t in sides)
    was, now = (
        {(c.clause, c.place): c for c in results.cells if c.target == t.id} for results, t in sides
    )
    missing = [
        each for each in before if not any(f.explains(each) or each.explains(f) for f in after)
    ]
    tried = [cell for cell in now.values() if cell.outcome in ("pass", "fail")]
    return Pair(
        f"{one.backend} {one.version}",
        f"{other.backend} {other.version}",
        [each for each in after if not any(known.explains(each) for known in before)],
        [each for each in missing if any(map(each.is_in, tried))],
        [each for each in missing if not any(map(each.is_in, tried))],
        list(filter(None, (_change(key, was.get(key), now.get(key)) for key in was | now))),
    )


def _change(key: tuple[str, str], was: Cell | None, now: Cell | None) -> Change | None:
    old, new = (each.outcome if each else None for each in (was, now))
    if old == new:
        return None
    kind: Literal["broke", "fixed", "lost", "other"] = "other"
    if new == "fail":
        kind = "broke"
    elif (old, new) == ("fail", "pass"):
        kind = "fixed"
    elif old == "pass" and new in (*NO_RESULT, "error", None):
        kind = "lost"
    return Change(*key, old, new, kind, now.reason if now else None)
