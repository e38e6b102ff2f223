"""Shrinks a violating case, under a budget of calls."""

import msgspec

from conformance.core.errors import HarnessError
from conformance.core.operations import Case
from conformance.core.violation import Violation
from conformance.core.vocabulary import Model
from conformance.targets import Target
from .candidates.traces import PASSES, other_kinds, valid
from .examine import examine
from .shrink_output import OutputShrinker

CALLS = 600
MODEL_CALLS = 80  # compiling for a real tokenizer is slow
DEATH_CALLS = 15  # each that hangs or fills the memory takes seconds


def shrink(target: Target, case: Case, violation: Violation) -> tuple[Case, Violation]:
    """A smaller case may lose traits but gain none, so it cannot slip over to another fault."""
    if case.decodes:
        return OutputShrinker(target, case, violation).shrink()
    budget = MODEL_CALLS if isinstance(case.vocabulary, Model) else CALLS
    if violation.symptom in ("hang", "memory"):
        budget = DEATH_CALLS
    tried: set[bytes] = set()
    best = case, violation

    def attempt(candidate: Case, to_lose: int = 0) -> bool:
        nonlocal best
        key = msgspec.json.encode(candidate)
        if key in tried or len(tried) >= budget:
            return False
        tried.add(key)
        found = [
            each
            for each in examine(target, candidate).violations
            if each.explains(best[1]) and len(best[1].traits - each.traits) >= to_lose
        ]
        if found:
            best = candidate, min(found, key=weight)
        return bool(found)

    def improve() -> bool:
        improved = attempt(msgspec.structs.replace(best[0], ops=best[1].ops))
        for simplify in PASSES:
            while len(tried) < budget and any(map(attempt, valid(simplify(best[0])))):
                improved = True
        return any(attempt(each, to_lose=1) for each in valid(other_kinds(best[0]))) or improved

    if violation.check == "alive":  # it has been seen twice already
        best = msgspec.structs.replace(case, ops=violation.ops), violation
    elif not attempt(msgspec.structs.replace(case, ops=violation.ops)) and not attempt(case):
        raise HarnessError(
            f"a violation of {violation.clause} did not show again, so the target is not "
            f"deterministic: {violation.observed}"
        )
    start = best
    while improve():
        pass
    if violation.symptom == "hang":  # shrinking waits only briefly, so it may be merely slow now
        death = examine(target, best[0], patient=True).death
        return (best[0], death) if death else start
    return best


def weight(violation: Violation) -> tuple[int, int]:
    return len(violation.traits), sum(3 + len(op.tokens) for op in violation.ops)
