"""What a target once passed and enforced, and what of that a later run has lost."""

import re
from collections.abc import Collection, Iterator
from typing import Any, Literal

from msgspec import Struct, structs

from .budgets import DEPTHS, Depth
from .contract import family
from .files import folder_named
from .results import GENERATED, LAYERS, NO_RESULT, Cell, Keyword, Results

_PARSER = re.compile(r"(?P<layer>\w+ parser) (?P<name>\S+)( with (?P<model>.+))?")  # as a place
Enforcement = Literal["enforced", "enforced or refused"]


class Build(Struct, forbid_unknown_fields=True):
    """The build that a baseline was made on. One that is `on_index` can be installed again."""

    version: str
    on_index: bool


def kernel_gone(target: str, clause: str, kernel: str) -> Cell:
    return Cell(target, clause, None, "unsupported", 0, 0, "the kernel is gone", kernel)


class Coverage(Struct, forbid_unknown_fields=True, omit_defaults=True):
    depths: dict[str, Depth]  # at which each family was run
    passes: dict[str, list[str]]  # for each clause, the places of its cells that passed
    keywords: dict[str, Enforcement] = {}
    seed: int | None = None  # with which the keywords were measured
    build: Build | None = None
    # By family: a digest of each case that went wrong and of its answers, with spaces between.
    digests: dict[str, str] = {}

    def lost(self, results: Results, target: str, families: Collection[str]) -> Iterator[Cell]:
        """The cells of these families that passed before and now give no result."""
        cells = [cell for cell in results.cells if cell.target == target]
        if any(cell.gpu for cell in results.cells):  # its host need not have Numba or MLX
            cells = [c for c in cells if (c.device, c.outcome, c.gap) != ("cpu", "not-run", None)]
        for cell in (cell for cell in cells if family(cell.clause) in families):
            if cell.outcome not in NO_RESULT or not self._was_due(cell, results.depth):
                continue
            if _key(cell.place) in map(_key, self.passes.get(cell.clause, ())):
                unloaded = cell.kernel and cell.outcome == "not-run" and not cell.cases
                yield structs.replace(cell, gap=cell.gap or "machine") if unloaded else cell

    def gone(self, results: Results, target: str, families: Collection[str]) -> Iterator[Cell]:
        """The passes on kernels and models that these results lack altogether."""
        cells = [cell for cell in results.cells if cell.target == target]
        for clause, place in self._absent(results, cells, families):
            if kernel := _kernel_in(place):
                yield kernel_gone(target, clause, kernel)
            elif parser := _PARSER.fullmatch(place):
                cell = Cell(target, clause, GENERATED, "unsupported", 0, 0, "the parser is gone")
                if model := parser["model"]:
                    cell = Cell(target, clause, model, "not-run", 0, 0, f"it needs --model {model}")
                yield structs.replace(cell, layer=parser["layer"], parser=parser["name"])
            else:
                yield Cell(target, clause, place, "not-run", 0, 0, f"it needs --model {place}")

    def lost_keywords(self, results: Results, target: str) -> Iterator[Keyword]:
        """Keywords that are no longer enforced.

        A shallower run proves less: it may draw only constraints that were refused all along.
        """
        as_deep = self._is_as_deep(results.depth, "admit")
        same_cases = (results.depth, results.seed) == (self.depths.get("admit"), self.seed)
        for each in (each for each in results.keywords if each.target == target):
            was = self.keywords.get(each.keyword)
            turned_down = each.support in ("refused", "unsupported")
            newly_refused = was == "enforced" and (turned_down or (same_cases and each.refused))
            if newly_refused or (was and as_deep and (turned_down or each.support == "ignored")):
                yield each

    def updated(self, results: Results, targets: Collection[str]) -> "Coverage":
        """A copy with what these releases of one backend pass now. Untested entries stay."""
        cells = [cell for cell in results.cells if cell.target in targets and not cell.awaits_gpu]
        as_deep = [c for c in cells if self._is_as_deep(results.depth, family(c.clause))]
        lost = [cell for cell in results.lost if cell.target in targets]
        passes = {(clause, place) for clause, places in self.passes.items() for place in places}
        passes |= {(cell.clause, cell.place) for cell in as_deep}
        revoked = {(c.clause, _key(c.place)) for c in (*as_deep, *lost) if c.outcome != "pass"}
        passes = {(clause, at) for clause, at in passes if (clause, _key(at)) not in revoked}
        passes -= {*self._absent(results, cells, {family(cell.clause) for cell in lost})}
        by_clause: dict[str, list[str]] = {}
        for clause, place in sorted(passes):
            by_clause.setdefault(clause, []).append(place)
        depths: dict[str, Any] = {family(cell.clause): results.depth for cell in as_deep}
        keywords = self._updated_keywords(results, targets)
        seed = results.seed if keywords and "admit" in depths else self.seed
        depths = dict(sorted((self.depths | depths).items()))
        return structs.replace(self, depths=depths, passes=by_clause, keywords=keywords, seed=seed)

    def made_on(self, build: Build, depth: str | None, digests: dict[str, set[str]]) -> "Coverage":
        """A copy with a run's `digests`, which has a key for each family that ran.

        A shallower run's are added to the others. After a part of a run the build stays, since
        the new one has not passed the other families' gate.
        """
        joined = dict(self.digests)
        for name, found in digests.items():
            deeper = [] if depth and self._is_as_deep(depth, name) else joined.get(name, "").split()
            joined[name] = " ".join(sorted(found.union(deeper)))
        is_whole = digests.keys() >= self.depths.keys()
        kept = {name: each for name, each in sorted(joined.items()) if each}
        return structs.replace(self, build=build if is_whole else self.build or build, digests=kept)

    def _updated_keywords(
        self, results: Results, targets: Collection[str]
    ) -> dict[str, Enforcement]:
        measured = results.keywords if self._is_as_deep(results.depth, "admit") else []
        measured = [each for each in (*measured, *results.lost_keywords) if each.target in targets]
        keywords = dict(self.keywords)
        for each in measured:
            keywords[each.keyword] = "enforced or refused" if each.refused else "enforced"
        for each in (each for each in measured if each.support not in ("enforced", "except")):
            keywords.pop(each.keyword, None)
        return dict(sorted(keywords.items()))

    def _is_as_deep(self, depth: str, family_name: str) -> bool:
        return DEPTHS.index(depth) >= DEPTHS.index(self.depths.get(family_name, "quick"))

    def _was_due(self, cell: Cell, depth: str) -> bool:
        """Whether a result was due. A shallower run skips checks, but still sees a missing API."""
        any_depth = cell.outcome == "unsupported" or cell.gap == "refused" or bool(cell.kernel)
        return not cell.awaits_gpu and (any_depth or self._is_as_deep(depth, family(cell.clause)))

    def _absent(
        self, results: Results, cells: list[Cell], families: Collection[str]
    ) -> Iterator[tuple[str, str]]:
        some_parsers = any(each.run and each.run.parsers for each in results.targets)
        there = {GENERATED, *LAYERS, *(cell.kernel or _key(cell.place) for cell in cells)}
        for clause, places in self.passes.items():
            due = (place for place in places if not (some_parsers and _PARSER.fullmatch(place)))
            if family(clause) in families:
                yield from ((clause, p) for p in due if (_kernel_in(p) or _key(p)) not in there)


def _key(place: str) -> str:
    """A model's folder is the same however its path is written."""
    folder = place not in (GENERATED, *LAYERS) and folder_named(place)
    return str(folder.resolve()) if folder else place


def _kernel_in(place: str) -> str | None:
    return place.split()[1] if place.startswith("kernel ") else None
