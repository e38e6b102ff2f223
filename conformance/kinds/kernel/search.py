"""What a suite's test calls to draw calls for a kernel."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from random import Random

from conformance.campaign.search import NotApplicable, Search
from conformance.core.budgets import MODEL_SHARE, OF_KERNELS
from conformance.core.errors import UnavailableError
from conformance.core.results import GENERATED
from ..matcher.executor import MatcherExecutor
from ..matcher.generate.cases import CaseMaker
from ..matcher.search import Constraints
from .case import KernelCase
from .executor import KernelExecutor
from .generate import Calls, filled
from .real_masks import real_masks

COMPILED_SHARE = 1 / 8  # of the layouts, since each is a new graph


@dataclass
class KernelSearch(Search[KernelExecutor]):
    def __post_init__(self) -> None:
        self._draws = self.draws(OF_KERNELS[self.run.depth], OF_KERNELS["standard"])
        try:
            self.executor.kernel.prepare()
        except UnavailableError as error:
            if self.executor.kernel.is_optional:
                raise NotApplicable(str(error)) from error
            raise

    def __call__(self, calls: Calls, share: float = 1, fillings: int = 2) -> None:
        """Each layout that is drawn gets `fillings` sets of masks and values."""

        def fill(case: KernelCase, rng: Random) -> list[KernelCase]:
            return [filled(case, rng) for _ in range(fillings)]

        layouts = self._draws.drawn(calls, share, fill)
        if self.executor.kernel.profile.compiles:
            # From the end, as Hypothesis begins with the plainest.
            layouts = layouts[len(layouts) - round(len(layouts) * COMPILED_SHARE) :]
        more = self._draws.more(self.has_reached, calls, share, fill)
        self.check(self.executor.fit(case) for each in chain(layouts, more) for case in each)

    def cross(self, constraints: Constraints, share: float) -> None:
        """Apply the masks that each library of the run gives along valid outputs."""
        if "masks" not in self.shared:
            self.shared["masks"] = list(self._real_masks(constraints, share))
        self.check(map(self.executor.fit, self.shared["masks"]))

    def _real_masks(self, constraints: Constraints, share: float) -> Iterator[KernelCase]:
        executors = (peer.executor for peer in self.peers)
        libraries = [
            e for e in executors if isinstance(e, MatcherExecutor) and e.target.has_matchers
        ]
        for label, vocabularies in self.run.vocabularies.items():
            part = share if label == GENERATED else share * MODEL_SHARE
            maker = CaseMaker(vocabularies, keeps_references=False)
            for prepared in self._draws.drawn(constraints, part, maker.outputs, label):
                yield from real_masks(prepared.case, libraries)
