"""The matcher kind, as the campaign sees it."""

from collections.abc import Iterator

from conformance.campaign.context import RunContext
from conformance.campaign.interfaces import Kind
from conformance.core.constraint import as_request
from conformance.core.contract import CLAUSES, ENGINE_CLAUSES, KERNEL_CLAUSES, family
from conformance.core.errors import UsageError
from conformance.core.operations import MatcherCase
from conformance.core.results import GENERATED
from conformance.core.violation import Violation
from conformance.core.vocabulary import Model
from conformance.targets import Spec
from . import case as stored
from .executor import MatcherExecutor
from .search import MatcherSearch

_CLAUSES = tuple(c for c in CLAUSES if c not in (*KERNEL_CLAUSES, *ENGINE_CLAUSES))


class MatcherKind(Kind[MatcherCase]):
    case_type = MatcherCase
    clauses = _CLAUSES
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
            yield MatcherExecutor(target, _CLAUSES if tested else (), run.libraries.get(spec.id))

    def executor_for(self, case: MatcherCase, spec: Spec, run: RunContext) -> MatcherExecutor:
        target = run.target(spec, sampling=any(op.op == "sample" for op in case.ops))
        if not target.has_matchers:
            raise UsageError(f"{spec.id} has no matcher of its own, which this case needs")
        return MatcherExecutor(target, libraries=run.libraries.get(spec.id))

    def size(self, case: MatcherCase, violation: Violation) -> tuple[int, ...]:
        """Among equals, a JSON schema makes the example that most readers recognise."""
        (_, length), (kind, text) = violation.weight, as_request(case.constraint)
        return kind != "json_schema", length + len(text) // 4

    def validate(self, case: MatcherCase, clause: str) -> None:
        stored.validate(case, clause)

    def vocabulary(self, case: MatcherCase) -> str:
        return case.vocabulary.name if isinstance(case.vocabulary, Model) else GENERATED


KIND = MatcherKind()
