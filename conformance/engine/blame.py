"""Whose fault an engine's finding is: replay it on the bare library in the same environment."""

from contextlib import ExitStack, closing
from typing import Any

from msgspec.structs import replace

from ..case import Case, Op
from ..judge.fresh import MASK, fresh_ops
from ..judge.violation import Violation
from ..reference.masks import unpack
from ..results import Blame
from ..search.examine import examine
from ..search.findings import Finding
from ..targets import Target
from ..transcript import Died, Raised
from .case import SOURCE, Scenario
from .judge import Fault


class Libraries:
    """The libraries beneath one engine. Each starts when it is first needed."""

    def __init__(self, engine: Target, workers: ExitStack) -> None:
        assert engine.profile.engine
        self._engine, self._workers = engine, workers
        self._names = list(engine.profile.engine.libraries)
        self._started: dict[str, Target] = {}
        if len(self._names) == 1:  # an engine narrows its output as its library does
            its = self.bare().profile
            lent = {name: getattr(its, name) for name in ("dialect", "documented", "costly")}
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
            same, what = _of_scenario(library, case, violation)
        else:
            library = self.bare()
            same, what = _of_operations(library, case, violation)
        name = f"{library.spec.library} {library.profile.version}"
        return Blame("library" if same else "wiring", name, f"The bare {name} {what}.")


def _of_operations(library: Target, case: Case, violation: Violation) -> tuple[bool, str]:
    case = case if case.told == "default" else replace(case, told="tokenizer")
    judgement = examine(library, case, patient=True, minimal=True)
    fault = violation.clause, violation.symptom
    if any((each.clause, each.symptom) == fault for each in judgement.violations):
        return True, "does the same"
    if reason := judgement.unsupported or next(iter(judgement.lacking), None):
        return False, f"has no part in it ({reason})"
    if library.profile.single_stop_id and case.stop_ids[1:]:
        return False, "takes one stop id, which leaves the others to the engine"
    return False, "refuses the constraint" if judgement.refused else "gets it right"


def _of_scenario(library: Target, scenario: Scenario, fault: Fault) -> tuple[bool, str]:
    request = scenario.requests[fault.request]
    if not request.constraint:
        return False, "has no part in a request with no constraint"
    before, token, allowed = fault.question or ((), 0, None)
    stops = scenario.stops(request)
    if library.profile.single_stop_id and fault.question and token in stops[1:]:
        return False, "takes one stop id, which leaves the others to the engine"
    ops: tuple[Op, ...] = fresh_ops(before, MASK)
    told = "tokenizer" if scenario.told else "default"
    answers = library.play(Case(SOURCE, stops, told, request.constraint, ops), ops, patient=True)  # type: ignore[arg-type]
    if isinstance(answers, Died):
        return fault.check == "alive", answers.detail
    if isinstance(answers, Raised):
        own = fault.symptom == "internal-error" and answers.message in fault.observed
        return own, "raises the same error" if own else "refuses the constraint"
    if not isinstance(answers, list):
        return False, f"has no part in it ({answers.reason})"
    if allowed is None:
        return False, "compiles the constraint, and has no part in the rest"
    reached = not before or answers[1] == len(before)
    same = reached and isinstance(answers[-1], bytes) and unpack(answers[-1])[token] == allowed
    return bool(same), "gives the same mask there" if same else "gets it right"
