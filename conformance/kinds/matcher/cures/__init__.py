"""A matcher's root cause: the smallest change to its reduced case that cures it."""

from ....campaign.findings import RootCause
from ....campaign.interfaces import Executor
from ....core.constraint import as_request
from ....core.faults import fault_id
from ....core.operations import MatcherCase
from ....core.text import code
from ....core.violation import Violation
from ....targets import Target
from ..check import control_of
from . import outputs, titles, traces
from .experiment import Cure, Experiments


def root_cause(
    executor: Executor[MatcherCase], target: Target, case: MatcherCase, violation: Violation
) -> RootCause:
    """A fault that nothing cures is known by its labels, and so is joined to no other."""
    lab = Experiments(executor, target, case, violation)
    cures = outputs.cures(lab) if case.decodes else traces.cures(lab)
    cure = None if violation.is_slow else next(cures, None)  # each try would hang again
    key = cure.key if cure else (None, violation.clause, violation.cause)
    title, evidence = (cure.title, cure.evidence) if cure else (titles.uncured(lab), "")
    if warning := _warning(lab, cure):
        # What the backend says that it does about a limit names that limit.
        key = "warns", *warning.rpartition("; ")[2].split()[:6]
        if cure and cure.key == ("unread",):  # as it may be read where there is no warning
            title += f" in {code(as_request(case.constraint)[1], 90)}"
        title = title.replace("silently ", "") + ", with only a warning"
    return RootCause(fault_id(target.owner, *key), title, evidence, warning)


def _warning(lab: Experiments, cure: Cure | None) -> str:
    """One that compiling this case prints, and compiling a case without the fault does not."""
    if lab.violation.check != "output" or lab.target.profile.engine:
        return ""
    if not (printed := lab.target.warnings_for(lab.case)):
        return ""
    sound = (cure and cure.case) or control_of(lab.case, as_request(lab.case.constraint)[0])
    usual = lab.target.warnings_for(sound)
    return next((each for each in printed if each not in usual), "")
