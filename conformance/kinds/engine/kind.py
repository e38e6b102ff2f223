"""The engine kind, as the campaign sees it."""

from collections.abc import Iterator

from ...campaign.context import RunContext
from ...campaign.interfaces import Kind
from ...core.constraint import schemas_in
from ...core.contract import CLAUSES, ENGINE_CLAUSES, OF_TWO_BUILDS, family
from ...core.results import Cell
from ...core.violation import Violation
from ...oracle.validators.schemas import check_schema
from ...targets import Spec
from . import candidates
from .case import ENGINE, Scenario
from .executor import EngineExecutor, ScenarioExecutor
from .search import EngineSearch
from .server.executor import ServerExecutor
from .server.target import running_server

_OF_NO_ENGINE = {"kernel", "cost", "tools"}  # families


class EngineKind(Kind[Scenario]):
    case_type = Scenario
    clauses = tuple(clause for clause in CLAUSES if family(clause) not in _OF_NO_ENGINE)
    arguments = ("engine", "server")  # a test that takes `engine` runs on servers too
    search = EngineSearch

    def executors(
        self, spec: Spec, families: tuple[str, ...], run: RunContext
    ) -> Iterator[ScenarioExecutor]:
        if spec.is_server:
            yield ServerExecutor(running_server(spec, run))
        elif (target := run.target(spec)).profile.engine and {*families} - _OF_NO_ENGINE:
            yield EngineExecutor(target)

    def size(self, case: Scenario, violation: Violation) -> tuple[int, ...]:
        return candidates.size(case)

    def validate(self, case: Scenario, clause: str) -> None:
        for constraint in filter(None, (request.constraint for request in case.requests)):
            for schema in schemas_in(constraint):
                check_schema(schema)

    def absent(self, spec: Spec, run: RunContext) -> list[Cell]:
        """A library gets "unsupported" cells only if the run has no other clauses for it."""
        asked = [c for c in CLAUSES if family(c) in run.families and c not in OF_TWO_BUILDS]
        if run.target(spec).profile.engine or not set(asked) <= set(ENGINE_CLAUSES):
            return []
        reason = "it is a library, and this applies to engines"
        return [Cell(spec.id, c, None, "unsupported", 0, 0, reason, *ENGINE) for c in asked]


KIND = EngineKind()
