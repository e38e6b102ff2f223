"""An empty reply has two causes: a stop id that leaks at once, or a constraint that allows nothing.

Sending the request again, with a model that never tries to stop, tells them apart.
"""

from collections.abc import Callable
from dataclasses import replace as changed

from msgspec.structs import replace

from ...core.check_result import CheckResult
from ...core.violation import Invalid, Violation
from .case import Scenario
from .clauses import EMPTY_REPLY
from .violation import ReplyViolation


def separate_empty_replies(
    scenario: Scenario, result: CheckResult, check: Callable[[Scenario], CheckResult]
) -> CheckResult:
    """The result, with the symptom `empty-reply` for each one that no leaking stop id explains."""

    def true_cause(violation: Violation) -> Violation:
        if violation.claim != Invalid(b"") or violation.symptom not in ("stop-leaks", "invalid"):
            return violation
        assert isinstance(violation, ReplyViolation)
        control = _without_stop_ids(scenario, violation.request)
        found = check(control).violations if control else []
        empty = (v for v in found if isinstance(v, ReplyViolation) and v.symptom == EMPTY_REPLY)
        return next((each for each in empty if each.request == violation.request), violation)

    return changed(result, violations=list(map(true_cause, result.violations)))


def _without_stop_ids(scenario: Scenario, number: int) -> Scenario | None:
    requests = list(scenario.requests)
    request, stops = requests[number], scenario.stops(requests[number])
    script = tuple(token for token in request.script if token not in stops)
    if not script:
        return None
    requests[number] = replace(
        request, script=script, adversarial_tokens=(), stop_ids=(), min_tokens=0
    )
    return replace(scenario, requests=tuple(requests))
