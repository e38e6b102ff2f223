"""Blames a finding on the engine or its library, by replaying it on the bare library."""

from ...core.operations import MatcherCase, StopIdSource
from ...oracle.reference.masks import unpack
from ...targets import Target
from ...targets.transcript import Died, Raised
from ..matcher.blame import ONE_STOP_ID, Attribution, cannot_compile, play_bare
from ..matcher.judge.fresh import MASK, fresh_ops
from .case import SOURCE, Scenario
from .violation import ReplyViolation


def attribute(library: Target, scenario: Scenario, violation: ReplyViolation) -> Attribution:
    request = scenario.requests[violation.request]
    if not request.constraint:
        return "wiring", "has no part in a request with no constraint"
    before, token, allowed = violation.question or ((), 0, None)
    stops = scenario.stops(request)
    if library.profile.single_stop_id and violation.question and token in stops[1:]:
        return ONE_STOP_ID
    source: StopIdSource = "tokenizer" if scenario.passes_stop_ids else "default"
    _, answers = play_bare(
        library, MatcherCase(SOURCE, stops, source, request.constraint, fresh_ops(before, MASK))
    )
    if isinstance(answers, Died):
        return "library" if violation.check == "alive" else "undecided", answers.detail
    if violation.symptom == "internal-error":
        own = isinstance(answers, Raised) and answers.message in violation.observed
        return ("library", "raises the same error") if own else ("wiring", "raises no such error")
    if not isinstance(answers, list):
        return cannot_compile(answers)
    if allowed is None:
        return "wiring", "compiles the constraint, and has no part in the rest"
    reached = not before or answers[1] == len(before)
    same = reached and isinstance(answers[-1], bytes) and unpack(answers[-1])[token] == allowed
    return ("library", "gives the same mask there") if same else ("wiring", "gets it right")
