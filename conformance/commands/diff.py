"""`conformance diff`: what changed from one set of results to another."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ..core.contract import FAMILIES
from ..core.coverage import Coverage
from ..core.errors import UsageError
from ..core.results import NO_RESULT, Cell, Finding, Keyword, Outcome, Results, TargetInfo
from ..core.verdict import no_verdict
from ..report.faults import release_order
from .diff_replay import Replayer, Side


class Change(Struct, frozen=True):
    """A cell whose outcome differs. None is for a side that has no such cell."""

    clause: str
    place: str
    old: Outcome | None
    new: Outcome | None
    kind: Literal["broke", "fixed", "lost", "other"]
    reason: str | None


class Pair(Struct, frozen=True):
    """`gone` findings were looked for again and not found. `unchecked` ones were not looked for.

    `newly_found` ones are new only to the results, and `still_there` ones only went unfound: the
    other build fails their case too. `not_replayed` says where that could not be tried, and labels
    had to decide.

    `lost` cells passed and `lost_keywords` were enforced, and both would fail the gate now.
    """

    old: str
    new: str
    added: list[Finding]
    gone: list[Finding]
    unchecked: list[Finding]
    changes: list[Change]
    lost: list[Cell]
    lost_keywords: list[Keyword]
    newly_found: list[Finding]
    still_there: list[Finding]
    not_replayed: list[str]


class Diff(Struct, frozen=True):
    """`unpaired` has the findings of the targets that only the new results have."""

    pairs: list[Pair]
    only_old: list[str]
    only_new: list[str]
    same_search: bool  # the same depth and seed, without which a finding may differ by chance
    unpaired: list[Finding]
    no_verdict: str | None  # why it is not known that nothing got worse

    @property
    def is_worse(self) -> bool:
        added = [*self.unpaired, *(each for pair in self.pairs for each in pair.added)]
        lost = any(pair.lost or pair.lost_keywords for pair in self.pairs)
        return lost or any(each.level == "MUST" for each in added)


def diff(old: Results, new: Results, paths: tuple[Path, Path]) -> Diff:
    if not (paired := list(_paired(old, new))):
        names = (", ".join(target.id for target in each.targets) for each in (old, new))
        raise UsageError(f"the results have no targets to compare: {' against '.join(names)}")
    pairs = [
        _compared(Side(paths[0], old, one), Side(paths[1], new, other)) for one, other in paired
    ]
    only_new = [each.id for each in new.targets if all(each is not other for _, other in paired)]
    lost = [cell for one, other in paired for cell in _lost(old, one, new, other)]
    comparable = any(_clauses(old, one) & _clauses(new, other) for one, other in paired)
    return Diff(
        pairs,
        [each.id for each in old.targets if all(each is not one for one, _ in paired)],
        only_new,
        (old.depth, old.seed) == (new.depth, new.seed),
        [each for each in new.findings if each.target in only_new],
        no_verdict(replace(new, lost=lost))
        or (None if comparable else "no clause was checked in both"),
    )


def _paired(old: Results, new: Results) -> Iterator[tuple[TargetInfo, TargetInfo]]:
    """Pairs by id, else with the backend's newest old release. Two lone targets always pair."""
    for target in new.targets:
        olds = [each for each in old.targets if each.backend == target.backend]
        olds = olds or (old.targets if len(old.targets) == len(new.targets) == 1 else [])
        if olds:
            yield max(olds, key=lambda e: (e.id == target.id, release_order(e.version))), target


def _compared(earlier: Side, later: Side) -> Pair:
    (old, one), (new, other) = sides = [(each.results, each.target) for each in (earlier, later)]
    before, after = ([f for f in results.findings if f.target == t.id] for results, t in sides)
    was, now = (
        {(c.clause, c.place): c for c in results.cells if c.target == t.id} for results, t in sides
    )
    missing = [
        each for each in before if not any(f.explains(each) or each.explains(f) for f in after)
    ]
    with ExitStack() as workers:
        on_old, on_new = Replayer(later, earlier, workers), Replayer(earlier, later, workers)
        # A label excuses nothing, so each of the new findings is replayed.
        of_after = [(f, on_old.standing(f), any(k.explains(f) for k in before)) for f in after]
        of_missing = [(each, on_new.standing(each)) for each in missing]
    tried = _judged(new, other)
    shared = "same", "incomparable"
    gone = [f for f, it in of_missing if it == "worse" or (not it and any(map(f.is_in, tried)))]
    still_there = [each for each, standing in of_missing if standing in shared]
    return Pair(
        f"{one.backend} {one.version}",
        f"{other.backend} {other.version}",
        [f for f, it, known in of_after if it == "worse" or not (known or it in shared)],
        gone,
        [each for each in missing if each not in (*gone, *still_there)],
        list(filter(None, (_change(key, was.get(key), now.get(key)) for key in was | now))),
        [cell for cell in _lost(old, one, new, other) if cell.caused_by_target],
        list(_coverage(old, one).lost_keywords(new, other.id)),
        [each for each, standing, known in of_after if standing in shared and not known],
        still_there,
        on_old.obstacles + (on_new.obstacles if missing else []),
    )


def _judged(results: Results, target: TargetInfo) -> list[Cell]:
    return [c for c in results.cells if c.target == target.id and c.is_judged]


def _clauses(results: Results, target: TargetInfo) -> set[str]:
    return {cell.clause for cell in _judged(results, target)}


def _coverage(results: Results, target: TargetInfo) -> Coverage:
    return Coverage({}, {}).updated(results, [target.id])


def _lost(old: Results, one: TargetInfo, new: Results, other: TargetInfo) -> Iterator[Cell]:
    """The passes that the gate would call lost, with the old results as its baseline."""
    covered, ran = _coverage(old, one), (other.run and other.run.suites) or FAMILIES
    yield from covered.lost(new, other.id, ran)
    yield from covered.gone(new, other.id, ran)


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
