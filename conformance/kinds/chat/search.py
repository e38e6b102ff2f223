"""What a suite's test calls to put chats to a parser."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from random import Random

from hypothesis.strategies import SearchStrategy
from msgspec.structs import replace

from ...campaign.search import Search
from ...core.budgets import OF_CHATS
from ...core.results import GENERATED
from .case import Chat, Opening
from .executor import ChatExecutor
from .generate import Used
from .route import Route


@dataclass
class ChatSearch(Search[ChatExecutor]):
    def __post_init__(self) -> None:
        self.rng = Random(self.seed)
        self._model = None if self.label == GENERATED else self.label

    @property
    def _route(self) -> Route | None:
        return self.executor.working_route(self._model)

    @property
    def markers(self) -> dict[str, bool]:
        """Those of the parser's format, each with whether it is a token."""
        route = self._route
        return (
            {each: each in route.tokens or bool(route.model) for each in route.markers}
            if route
            else {}
        )

    @property
    def openings(self) -> list[Opening]:
        """The ways to begin that the parser has shown it takes, the usual one first."""
        return self.executor.openings(self._route) if self._route else ["model"]

    @property
    def tool_parsers(self) -> list[str]:
        """Those of the reasoning parser's model family."""
        return self.executor.siblings

    def count(self, standard: int) -> int:
        """How many to try at this depth."""
        return max(round(standard * OF_CHATS[self.run.depth] / OF_CHATS["standard"]), 1)

    def for_each(
        self, kinds: dict[str, SearchStrategy[Used]], plan: Callable[[Used, Random], list[Chat]]
    ) -> None:
        drawn = self.draws(OF_CHATS[self.run.depth]).spread(kinds, 1, plan)
        self(chat for chats in drawn for chat in chats)

    def __call__(self, chats: Iterable[Chat]) -> None:
        own = [replace(each, model=self._model, **self.executor.named) for each in chats]
        self.check(own if self._route else own[:1] or [self.executor.plain(self._model)])
