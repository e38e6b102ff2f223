"""Replaying a stored case."""

from msgspec.structs import replace

from conformance.core import vocabulary
from conformance.core.constraint import named_tokens, schemas_in
from conformance.core.contract import CLAUSES, ENGINE_CLAUSES, KERNEL_CLAUSES
from conformance.core.errors import NowRefusedError, UnavailableError, UsageError
from conformance.core.operations import Case, Op
from conformance.core.violation import Violation
from conformance.core.vocabulary import Generated
from conformance.oracle.validators.schemas import check_schema
from conformance.targets import Target
from ..engine.case import Scenario
from ..kernel.case import KernelCase
from .control import controlled
from .examine import examine
from .judge import Judgement
from .shrink import weight

MAX_SIZE = 2000  # the controls grow with the square of this
MAX_DECODED = 200_000
# A case can end on one of these only if it failed. Once it does not, a mask shows the state.
_CHANGES = ("accept", "rollback", "rollback_together", "reset", "reload", "new_reloaded", "fork")


def check(case: Case | KernelCase | Scenario, clause: str) -> None:
    """What the types of a stored case cannot say."""
    if clause not in CLAUSES:
        raise UsageError(f"unknown clause {clause!r}")
    if isinstance(case, KernelCase) != (clause in KERNEL_CLAUSES):
        raise UsageError(f"this type of case cannot show {clause}")
    if isinstance(case, Case) and clause in ENGINE_CLAUSES:
        raise UsageError(f"this type of case cannot show {clause}")
    if isinstance(case, Scenario):
        for constraint in filter(None, (request.constraint for request in case.requests)):
            for schema in schemas_in(constraint):
                check_schema(schema)
    if not isinstance(case, Case):
        return
    limit = MAX_DECODED if case.decodes else MAX_SIZE
    if sum(1 + len(op.tokens) for op in case.ops) > limit:
        raise UsageError(f"the case has more than the limit of {limit:,} operations and tokens")
    if not case.ops and clause != "state.answers-in-time":
        raise UsageError("the case has no operations")
    for schema in schemas_in(case.constraint):
        check_schema(schema)
    if isinstance(case.vocabulary, Generated):
        _check_ids(case)


def _check_ids(case: Case) -> None:
    size = vocabulary.load(case.vocabulary).size
    if not all(0 <= token < size for token in case.stop_ids):
        raise UsageError(f"the case has a stop id outside its vocabulary of {size}")
    decoded = [token for op in case.ops if case.decodes for token in op.tokens]
    if not all(0 <= token < size for token in (*decoded, *named_tokens(case.constraint))):
        raise UsageError(f"the case names a token outside its vocabulary of {size}")


def judge_again(target: Target, case: Case) -> Judgement:
    """With the plainest violations first, and their causes worked out afresh."""
    _check_ids(case)
    judgement = examine(target, case, patient=True, minimal=True)
    if not judgement.violations and case.ops and (last := case.ops[-1]).op in _CHANGES:
        case = replace(case, ops=(*case.ops, Op("mask", last.matcher)))
        judgement = examine(target, case, patient=True, minimal=True)
    judgement = controlled(target, case, judgement)
    judgement.violations.sort(key=weight)
    judgement.met |= {"state.answers-in-time", "admit.bad-input-refused"}  # unless it died
    return judgement


def violations_of(clause: str, judgement: Judgement, subject: str) -> list[Violation]:
    """Of a stored case. With none it is clean, since it reached the clause and that held.

    Raises `UnavailableError` where it shows neither.
    """
    if violations := [each for each in judgement.violations if each.clause == clause]:
        return violations
    death = judgement.death and judgement.death.observed
    obstacles = [judgement.unsupported, judgement.timed_out, *judgement.lacking, death]
    if obstacle := next(filter(None, obstacles), None):
        raise UnavailableError(f"the case cannot run on {subject}: {obstacle}")
    # A case about a refused token may rest on one that only its dialect rules out.
    cut_short = None if clause == "draft.rejection-keeps-state" else judgement.cut_short
    if clause in judgement.held | judgement.met and not (judgement.no_control or cut_short):
        return []
    if refusal := judgement.no_control or judgement.refused or cut_short:
        raise NowRefusedError(f"the case is now refused by {subject}: {refusal}")
    others = "".join(f", and violates {each.clause}" for each in judgement.violations[:1])
    raise UnavailableError(f"the case never reaches {clause} on {subject}{others}")
