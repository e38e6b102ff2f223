"""What the model said, the reply that is due for it, and the one that came."""

import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from ...core.text import shortened
from ...worker.chat import calls_in, canonical, squeezed
from .case import THINKING, Chat, Turn, calls_of, text_of
from .formats import Written

Reply = dict[str, Any]  # as `worker.chat.exchange` gives it
Choice = dict[str, Any]


class Said(NamedTuple):
    """One choice of the model's. Its `answer` comes after `thought` characters of reasoning."""

    parts: list[str]
    answer: Written
    thought: int = 0

    @property
    def text(self) -> str:
        return "".join(self.parts)

    def cut_at(self, share: float, unsplit: Iterable[str] = ()) -> int:
        """The number of characters that are said. A marker that is `unsplit` is said whole."""
        cut = max(round(share * len(self.text)), 1)
        markers = (found for each in unsplit for found in re.finditer(re.escape(each), self.text))
        return max([cut, *(found.end() for found in markers if found.start() < cut)])


def due_calls(turn: Turn) -> list[tuple[str, str]]:
    return [(each.name, canonical(json.dumps(each.arguments))) for each in calls_of(turn)]


def due_reasoning(case: Chat) -> str:
    return case.reasoning if case.opening in THINKING else ""


def is_served(reply: Reply) -> bool:
    """Whether the model got to say all of its text."""
    return bool(reply["has_spoken"]) and reply["masked_at"] is None


def is_as_due(case: Chat, reply: Reply) -> bool:
    if not is_served(reply) or reply["error"] or len(reply["choices"]) != len(case.turns):
        return False
    return all(
        calls_in(choice) == due_calls(turn)
        and squeezed(choice["content"]) == squeezed(text_of(turn))
        and squeezed(choice["reasoning"]) == squeezed(due_reasoning(case))
        for choice, turn in zip(reply["choices"], case.turns, strict=True)
    )


def show_due(case: Chat, turn: Turn) -> str:
    return _in_words(due_reasoning(case), text_of(turn), due_calls(turn))


def show(reply: Reply) -> str:
    """In words that are the same from run to run, so without ids."""
    if reply["masked_at"] is not None:
        return f"a mask that stops the model after {reply['masked_at']} characters"
    if reply["error"]:
        return shortened(f"HTTP {reply['status']} with the error {reply['error']}", 200)
    return "; then ".join(map(show_choice, reply["choices"]))


def show_choice(choice: Choice) -> str:
    parts = _in_words(choice["reasoning"], choice["content"], calls_in(choice))
    return f"{parts}, and the finish reason {choice['finish']}"


def _in_words(reasoning: str, content: str, calls: list[tuple[str, str]]) -> str:
    parts = [f"the reasoning {reasoning!r}"] if reasoning else []
    parts += [f"the content {content!r}"] if content else []
    parts += [f"the call {name}({arguments})" for name, arguments in calls]
    return ", ".join(parts) or "no content and no call"
