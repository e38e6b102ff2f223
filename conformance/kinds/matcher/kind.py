"""The matcher kind, as the campaign sees it."""

from collections.abc import Iterator

from ...campaign.context import RunContext
from ...campaign.interfaces import Kind
from ...core.constraint import as_request, schemas_in
from ...core.contract import CLAUSES, ENGINE_CLAUSES, KEEPS_WORKING, KERNEL_CLAUSES, family
from ...core.errors import UsageError
from ...core.operations import MatcherCase
from ...core.results import GENERATED
from ...core.violation import Violation
from ...core.vocabulary import Generated, Model
from ...oracle.validators.schemas import check_schema
from ...targets import Spec
from .check import check_ids
from .executor import MatcherExecutor
from .search import MatcherSearch

MAX_DECODED = 200_000  # operations and tokens
MAX_WORK = 2000**2  # those times the operations, since each is put to a fresh matcher
_OTHERS = *KERNEL_CLAUSES, *ENGINE_CLAUSES, KEEPS_WORKING
_CLAUSES = tuple(c for c in CLAUSES if c not in _OTHERS and family(c) != "cost")


class MatcherKind(Kind[MatcherCase]):
    case_type = MatcherCase
    clauses = (*_CLAUSES, KEEPS_WORKING)
    arguments = ("search",)
    search = MatcherSearch
    per_vocabulary = True

    def executors(
        self, spec: Spec, families: tuple[str, ...], run: RunContext
    ) -> Iterator[MatcherExecutor]:
        """Yields one even if no matcher test runs, to describe the target and to give masks."""
        if not spec.is_server:
            target = run.target(spec)
            tested = target.has_matchers and any(family(c) in families for c in _CLAUSES)
            yield MatcherExecutor(target, _CLAUSES if tested else ())

    def executor_for(self, case: MatcherCase, spec: Spec, run: RunContext) -> MatcherExecutor:
        target = run.target(spec, sampling=any(op.op == "sample" for op in case.ops))
        if not target.has_matchers:
            raise UsageError(f"{spec.id} has no matcher of its own, which this case needs")
        return MatcherExecutor(target)

    def size(self, case: MatcherCase, violation: Violation) -> tuple[int, ...]:
        """Among equals, a JSON schema makes the example that most readers recognise."""
        (_, length), (kind, text) = violation.weight, as_request(case.constraint)
        return kind != "json_schema", length + len(text) // 4

    def validate(self, case: MatcherCase, clause: str) -> None:
        limit = MAX_DECODED if case.decodes else min(MAX_DECODED, MAX_WORK // max(len(case.ops), 1))
        if sum(1 + len(op.tokens) for op in case.ops) > limit:
            raise UsageError(f"the case has more than the limit of {limit:,} operations and tokens")
        if not case.ops and clause != "state.answers-in-time":
            raise UsageError("the case has no operations")
        for schema in schemas_in(case.constraint):
            check_schema(schema)
        if isinstance(case.vocabulary, Generated):
            check_ids(case)

    def vocabulary(self, case: MatcherCase) -> str:
        return case.vocabulary.name if isinstance(case.vocabulary, Model) else GENERATED


KIND = MatcherKind()
