"""Replaying a stored case."""

from .. import vocabulary
from ..case import Case
from ..constraint import named_tokens, schemas_in
from ..contract import CLAUSES, ENGINE_CLAUSES, KERNEL_CLAUSES
from ..engine.case import Scenario
from ..errors import UnavailableError, UsageError
from ..judge.validity.schemas import check_schema
from ..judge.violation import Violation
from ..kernel.case import KernelCase
from ..targets import Target
from ..vocabulary import Generated
from .examine import examine
from .shrink import weight

MAX_SIZE = 2000  # the controls grow with the square of this
MAX_DECODED = 200_000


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


def replay(target: Target, case: Case, clause: str) -> list[Violation]:
    """The case's violations of `clause`, plainest first. Their causes are worked out afresh.

    Raises `UnavailableError` if the case cannot run there, which is not the same as clean.
    """
    _check_ids(case)
    judgement = examine(target, case, patient=True, minimal=True)
    violations = sorted((v for v in judgement.violations if v.clause == clause), key=weight)
    death = judgement.death.observed if judgement.death else None
    # Refusing a case is a way not to die of it or mask it wrongly, but says nothing about state.
    excused = judgement.held or case.decodes or clause == "state.answers-in-time"
    refused = None if excused else judgement.refused
    obstacles = [judgement.unsupported, judgement.timed_out, *judgement.lacking, death, refused]
    obstacle = next(filter(None, obstacles), None)
    if obstacle and not violations:
        raise UnavailableError(f"the case cannot run on {target.spec.id}: {obstacle}")
    return violations
