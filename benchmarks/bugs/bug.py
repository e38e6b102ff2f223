"""What is known of a bug."""

from collections.abc import Callable
from typing import Any, NamedTuple

from conformance.campaign.findings import Counterexample
from conformance.campaign.interfaces import Part


class Bug(NamedTuple):
    target: str
    fixed: str | None  # the version, if there is one
    what: str
    suite: str  # the family whose tests are run for it
    clauses: str  # parted by spaces
    is_it: Callable[[Any], object]  # given a finding under one of those clauses
    kernel: str | None = None
    parser: str | None = None

    def is_in(self, part: Part) -> bool:
        return (self.kernel, self.parser) == (part.kernel, part.parser)

    @property
    def fixed_target(self) -> str | None:
        return self.fixed and f"{self.target.partition('==')[0]}=={self.fixed}"

    def matches(self, finding: Counterexample[Any]) -> bool:
        return finding.violation.clause in self.clauses.split() and bool(self.is_it(finding))
