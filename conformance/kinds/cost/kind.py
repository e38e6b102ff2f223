"""The cost kind, as the campaign sees it."""

from ...campaign.context import RunContext
from ...campaign.interfaces import Kind
from ...core.constraint import schemas_in
from ...core.contract import NO_SLOWER
from ...core.errors import UsageError
from ...core.results import GENERATED, Cell
from ...core.violation import Violation
from ...oracle.validators.schemas import check_schema
from ...targets import Spec
from ...worker.meter import CHUNK
from .case import CLAUSES, CostCase
from .executor import CostExecutor
from .search import CostSearch


class CostKind(Kind[CostCase]):
    case_type = CostCase
    clauses = (*CLAUSES.values(), NO_SLOWER)
    arguments = ("meter",)
    search = CostSearch
    per_vocabulary = True

    def executors(
        self, spec: Spec, families: tuple[str, ...], run: RunContext
    ) -> list[CostExecutor]:
        if "cost" not in families or spec.is_server or _why_not(spec, run):
            return []
        return [CostExecutor(run.target(spec))]

    def size(self, case: CostCase, violation: Violation) -> tuple[int, ...]:
        return (len(str(case.subject)),)

    def validate(self, case: CostCase, clause: str) -> None:
        for load in filter(None, (case.subject, case.control)):
            if case.measure == "step" and len(load.tokens) < CHUNK:
                raise UsageError(f"timing a step needs an output of {CHUNK} bytes or more")
            for schema in schemas_in(load.constraint):
                check_schema(schema)

    def vocabulary(self, case: CostCase) -> str:
        return GENERATED

    def absent(self, spec: Spec, run: RunContext) -> list[Cell]:
        """Only a run of this family alone says why a target has no such cells."""
        if run.families != ("cost",) or not (why := _why_not(spec, run)):
            return []
        return [Cell(spec.id, c, GENERATED, "unsupported", 0, 0, why) for c in CLAUSES.values()]


def _why_not(spec: Spec, run: RunContext) -> str:
    if spec.program:
        return "a program's CPU time cannot be told from its protocol's"
    return (
        "it is an engine, and this applies to its library"
        if run.target(spec).profile.engine
        else ""
    )


KIND = CostKind()
