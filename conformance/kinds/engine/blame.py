"""Whose fault an engine's finding is: replay it on the bare library in the same environment."""

from contextlib import ExitStack, closing
from typing import Any

from msgspec.structs import replace

from conformance.campaign.findings import Finding
from conformance.core.constraint import Choice, Regex
from conformance.core.constraint.pattern import Either, Text
from conformance.core.operations import Case, Route
from conformance.core.results import Blame, Side
from conformance.core.violation import Violation
from conformance.oracle.reference.masks import unpack
from conformance.targets import Target
from conformance.targets.transcript import Died, Raised, Transcript, Unsupported
from ..matcher.examine import examine
from ..matcher.judge.fresh import MASK, fresh_ops
from .case import SOURCE, Scenario
from .violation import Fault

_LENT = "dialect", "documented", "costly", "resource_limits"


class Libraries:
    """The libraries beneath one engine. Each starts when it is first needed."""

    def __init__(self, engine: Target, workers: ExitStack) -> None:
        assert engine.profile.engine
        self._engine, self._workers = engine, workers
        self._names = list(engine.profile.engine.libraries)
        self._started: dict[str, Target] = {}
        if len(self._names) == 1:  # an engine narrows its output as its library does
            its = self.bare().profile
            lent = {name: getattr(its, name) for name in _LENT}
            engine.profile = replace(engine.profile, **lent)

    def bare(self, name: str | None = None) -> Target:
        name = name if name and name in self._names else self._names[0]
        if name not in self._started:
            target = Target(self._engine.spec.beneath(name), sampling=False)
            self._started[name] = self._workers.enter_context(closing(target))
        self._started[name].connect()
        return self._started[name]

    def blame(self, finding: Finding[Any]) -> Blame:
        case, violation = finding.case, finding.violation
        if isinstance(case, Scenario):
            assert isinstance(violation, Fault)
            library = self.bare(violation.library)
            side, what = _of_scenario(library, case, violation)
        else:
            library = self.bare()
            side, what = _of_operations(library, case, violation)
        name = f"{library.spec.library} {library.profile.version}"
        return Blame(side, name, f"The bare {name} {what}.")


Verdict = tuple[Side, str]  # with what the library does

ONE_STOP_ID: Verdict = "wiring", "takes one stop id, which leaves the others to the engine"


def _played(library: Target, case: Case) -> tuple[Case, Transcript]:
    """An engine writes a choice as a regex or a grammar, for a library that has none."""
    answers = library.play(case, case.ops, patient=True)
    if isinstance(answers, Unsupported) and isinstance(case.constraint, Choice):
        written = Regex(Either(tuple(map(Text, case.constraint.options))))
        return _played(library, replace(case, constraint=written))
    return case, answers


def _cannot_compile(answer: Raised | Unsupported) -> Verdict:
    why = f" ({answer.reason})" if isinstance(answer, Unsupported) else ""
    return "undecided", f"does not take the constraint as it stands{why}"


def _of_operations(library: Target, case: Case, violation: Violation) -> Verdict:
    told: Route = "default" if case.told == "default" else "tokenizer"
    case, answers = _played(library, replace(case, told=told))
    if isinstance(answers, Raised | Unsupported):
        own = isinstance(answers, Raised) and answers.message in violation.observed
        return ("library", "raises the same error") if own else _cannot_compile(answers)
    judgement = examine(library, case, patient=True, minimal=True)
    fault = violation.check, violation.symptom
    if any((each.check, each.symptom) == fault for each in judgement.violations):
        return "library", "does the same"
    for reason in judgement.lacking:
        return "wiring", f"has no part in it ({reason})"
    if library.profile.single_stop_id and case.stop_ids[1:]:
        return ONE_STOP_ID
    return "wiring", "gets it right"


def _of_scenario(library: Target, scenario: Scenario, fault: Fault) -> Verdict:
    request = scenario.requests[fault.request]
    if not request.constraint:
        return "wiring", "has no part in a request with no constraint"
    before, token, allowed = fault.question or ((), 0, None)
    stops = scenario.stops(request)
    if library.profile.single_stop_id and fault.question and token in stops[1:]:
        return ONE_STOP_ID
    told: Route = "tokenizer" if scenario.told else "default"
    _, answers = _played(
        library, Case(SOURCE, stops, told, request.constraint, fresh_ops(before, MASK))
    )
    if isinstance(answers, Died):
        return "library" if fault.check == "alive" else "undecided", answers.detail
    if fault.symptom == "internal-error":
        own = isinstance(answers, Raised) and answers.message in fault.observed
        return ("library", "raises the same error") if own else ("wiring", "raises no such error")
    if not isinstance(answers, list):
        return _cannot_compile(answers)
    if allowed is None:
        return "wiring", "compiles the constraint, and has no part in the rest"
    reached = not before or answers[1] == len(before)
    same = reached and isinstance(answers[-1], bytes) and unpack(answers[-1])[token] == allowed
    return ("library", "gives the same mask there") if same else ("wiring", "gets it right")
