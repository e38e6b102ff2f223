"""A cost's violation in words, and as a script."""

from pathlib import Path

from ...campaign.findings import Counterexample
from ...campaign.interfaces import Part
from ...campaign.render import new_finding
from ...campaign.script import assemble
from ...core.constraint import as_request, describe
from ...core.results import Finding
from ...core.templates import render
from ...core.text import shortened
from ...core.violation import Violation
from ...targets import Target
from ...worker import meter, portable
from .case import FLOORS, CostCase, Measure

_SUBJECTS: dict[Measure, str] = {
    "compile": "compile time",
    "step": "time for each token",
    "memory": "memory",
}


def title(case: CostCase) -> str:
    what = _SUBJECTS[case.measure].capitalize()
    if not case.control:
        return f"{what} is several times that of the earlier build"
    return f"{what} {'depends on' if case.measure == 'step' else 'outgrows'} {case.varies}"


def violation_of(case: CostCase, subject: float, control: float) -> Violation:
    what, ratio = _SUBJECTS[case.measure], subject / control
    if case.control:
        expected = f"its {what} should be at most {case.limit:g} times the control's"
        observed = (
            f"it is {ratio:,.0f} times: {_amount(case, subject)} against {_amount(case, control)}"
        )
    else:
        most = _amount(case, case.limit * control)
        expected = f"its {what} should stay well under {most}, as on the earlier build"
        observed = f"it is {_amount(case, subject)}"
    symptom = "grows" if case.control else "slower"
    traits = frozenset([case.varies] if case.control else [])
    return Violation(
        case.clause, case.measure, f"{case.measure}-{symptom}", traits, expected, observed
    )


def _amount(case: CostCase, cost: float) -> str:
    return f"{cost / 2**20:,.0f} MiB" if case.measure == "memory" else f"{cost * 1e3:.3g} ms"


def render_finding(target: Target, found: Counterexample[CostCase]) -> tuple[Finding, str]:
    case, finding = found.case, new_finding(target.spec.id, Part(), found, str)
    finding.constraint = describe(case.subject.constraint)
    finding.stop_ids = "the tokenizer's eos"
    finding.steps = [f"measure {shortened(str(case.subject), 400)}"]
    if case.control:
        finding.steps.append(f"against {shortened(str(case.control), 400)}")
    body = render(
        "kinds/cost/script.py.jinja",
        variant=target.spec.variant,
        case=case,
        request=as_request,
        floor=FLOORS[case.measure],
    )
    files = [target.adapter, *(Path(str(each.__file__)) for each in (meter, portable))]
    return finding, assemble(target.release, finding, body, files)
