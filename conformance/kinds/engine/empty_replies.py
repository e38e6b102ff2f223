"""An empty reply has two causes: a stop id that leaks at once, or a constraint that allows nothing.

Only the same request with no wish to stop tells them apart.
"""

from collections.abc import Callable
from dataclasses import replace as changed

from msgspec.structs import replace

from conformance.core.check_result import CheckResult
from conformance.core.violation import Invalid, Violation
from .case import Scenario
from .clauses import EMPTY_REPLY
from .violation import ReplyViolation


def separate_empty_replies(
    scenario: Scenario, result: CheckResult, check: Callable[[Scenario], CheckResult]
) -> CheckResult:
    """With each empty reply that no stop id is to blame for under its own cause."""

    def true_cause(fault: Violation) -> Violation:
        if fault.claim != Invalid(b"") or fault.symptom not in ("stop-leaks", "invalid"):
            return fault
        assert isinstance(fault, ReplyViolation)
        control = _with_no_wish_to_stop(scenario, fault.request)
        found = check(control).violations if control else []
        same = (
            each
            for each in found
            if isinstance(each, ReplyViolation) and each.request == fault.request
        )
        return next((each for each in same if each.symptom == EMPTY_REPLY), fault)

    return changed(result, violations=list(map(true_cause, result.violations)))


def _with_no_wish_to_stop(scenario: Scenario, number: int) -> Scenario | None:
    requests = list(scenario.requests)
    request, stops = requests[number], scenario.stops(requests[number])
    script = tuple(token for token in request.script if token not in stops)
    if not script:
        return None
    requests[number] = replace(
        request, script=script, adversarial_tokens=(), stop_ids=(), min_tokens=0
    )
    return replace(scenario, requests=tuple(requests))
