"""What the kernel suite calls: draw calls once, put them to a kernel, and keep what comes of it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from random import Random

from conformance.core.budgets import MODEL_SHARE
from conformance.core.results import GENERATED
from conformance.strategies.vocabularies import Entry
from ..matcher.executor import Inquiry
from ..matcher.generate.cases import Cases
from ..matcher.search import Constraints, fail_on_new
from .case import KernelCase
from .executor import KernelInquiry
from .generate import Calls, filled
from .real_masks import real_masks

COMPILED_SHARE = 1 / 8  # of the layouts, since each is a new graph


@dataclass
class KernelSearch:
    inquiry: KernelInquiry
    clauses: tuple[str, ...]
    cases: Cases
    libraries: list[Inquiry]
    vocabularies: dict[str, list[Entry]]

    def __call__(self, calls: Calls, share: float = 1, fillings: int = 2) -> None:
        """Each layout that is drawn gets `fillings` sets of masks and values."""

        def fill(case: KernelCase, rng: Random) -> list[KernelCase]:
            return [filled(case, rng) for _ in range(fillings)]

        layouts = self.cases.drawn(calls, share, fill)
        if self.inquiry.kernel.profile.compiles:
            # From the end, as Hypothesis begins with the plainest.
            layouts = layouts[len(layouts) - round(len(layouts) * COMPILED_SHARE) :]
        reached = partial(self.inquiry.has_reached, self.clauses, None)
        more = self.cases.more(reached, calls, share, fill)
        self._check(case for each in chain(layouts, more) for case in each)

    def cross(self, constraints: Constraints, share: float) -> None:
        """Apply the masks that each library of the run gives along valid outputs."""
        if "masks" not in self.cases.made:
            self.cases.made["masks"] = [
                call
                for label, entries in self.vocabularies.items()
                for cases in [replace(self.cases, entries=entries)]
                for part in [share if label == GENERATED else share * MODEL_SHARE]
                for prepared in cases.drawn(constraints, part, cases.outputs, label)
                for call in real_masks(prepared.case, self.libraries)
            ]
        self._check(self.cases.made["masks"])

    def _check(self, cases: Iterable[KernelCase]) -> None:
        inquiry = self.inquiry
        fail_on_new(inquiry, inquiry.investigate(map(inquiry.fit, cases), self.clauses))
