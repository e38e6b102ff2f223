"""The kind, as the campaign sees it."""

from ...campaign.context import RunContext
from ...campaign.interfaces import Kind
from ...campaign.search import Search
from ...core.violation import Violation
from ...targets import Spec
from ..chat.judge import OF_TOOLS
from ..engine.server.target import running_server
from .case import ToolProbe
from .executor import ToolProbeExecutor


class ToolProbeKind(Kind[ToolProbe]):
    case_type = ToolProbe
    clauses = OF_TOOLS
    arguments = ("live",)
    search = Search

    def executors(
        self, spec: Spec, families: tuple[str, ...], run: RunContext
    ) -> list[ToolProbeExecutor]:
        """The model of the llama-server that we start ourselves has no format for calls."""
        if "tools" not in families or not spec.url:
            return []
        return [ToolProbeExecutor(running_server(spec, run))]

    def size(self, case: ToolProbe, violation: Violation) -> tuple[int, ...]:
        return (case.stream,)


KIND = ToolProbeKind()
