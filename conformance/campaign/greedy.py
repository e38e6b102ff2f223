"""Shrinking by steps, for the cases that are played whole: a kernel's and an engine's."""

from collections.abc import Callable, Iterable

import msgspec

from conformance.core.violation import Violation
from .findings import C


def shrink_greedily(
    examine: Callable[[C], list[Violation]],
    smaller: Callable[[C], Iterable[C]],
    case: C,
    violation: Violation,
    budget: int,
) -> tuple[C, Violation]:
    """A smaller case may lose traits but gain none, so it cannot slip over to another fault."""
    tried: set[bytes] = set()
    improved = True
    while improved:
        improved = False
        for candidate in smaller(case):
            if len(tried) >= budget:
                break
            if (key := msgspec.json.encode(candidate)) not in tried:
                tried.add(key)
                if found := [each for each in examine(candidate) if each.explains(violation)]:
                    case, violation, improved = candidate, found[0], True
                    break
    return case, violation
