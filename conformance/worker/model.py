"""The one scripted part of an engine: a model whose preferences depend only on the position.

This is also copied into a finding's script, so it imports nothing of ours.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any


class ScriptedModel:
    """Picks a position's adversarial token if the mask allows it, and else the script's token."""

    def __init__(self, requests: list[dict[str, Any]]) -> None:
        self.requests = requests
        self.stuck: list[set[int]] = [set() for _ in requests]  # positions that allowed nothing
        self.drafted = [0] * len(requests)  # draft tokens that it has verified

    def wishes(self, request: int, position: int) -> list[int]:
        """The tokens that it prefers at this position, the likeliest first."""
        script, adversarial = self.requests[request]["script"], self.requests[request]["lures"]
        scripted = script[min(position, len(script) - 1)]
        return [*(token for place, token in adversarial if place == position), scripted]

    def logits(self, request: int, position: int, rows: int, size: int) -> list[list[float]]:
        """For an engine's own sampler. No bias or penalty is enough to change their order.

        They lie so far below 0 that a logit which is overwritten, and not masked, wins.
        """
        found = [[-1e6 - token for token in range(size)] for _ in range(rows)]
        for ahead, row in enumerate(found):
            for rank, token in enumerate(dict.fromkeys(self.wishes(request, position + ahead))):
                row[token] = -2e3 * 3**rank
        return found

    def note(self, request: int, stuck: Sequence[int], drafted: int) -> None:
        """Where such a sampler had no token left, and how many drafts it accepted."""
        self.stuck[request].update(stuck)
        self.drafted[request] += drafted

    def pick(self, request: int, position: int, mask: bytes | None) -> int:
        """The first allowed preference, else the lowest allowed id, else 0 (argmax)."""
        preferred = self.wishes(request, position)
        if mask is None:
            return preferred[0]
        bits = int.from_bytes(mask, "little")
        if not bits:
            self.stuck[request].add(position)
        lowest = max((bits & -bits).bit_length() - 1, 0)
        return next((token for token in preferred if bits >> token & 1), lowest)

    def draft(self, request: int, position: int, count: int) -> list[int]:
        which = 0 if self.requests[request]["drafts_lures"] else -1
        return [self.wishes(request, position + ahead)[which] for ahead in range(count)]

    def verify(
        self, request: int, position: int, draft: Sequence[int], masks: Sequence[bytes] | None
    ) -> list[int]:
        """Greedy rejection sampling: the draft while it matches the picks, and one more token."""
        picked = []
        for ahead, drafted in enumerate([*draft, None]):
            picked.append(self.pick(request, position + ahead, masks[ahead] if masks else None))
            if picked[-1] != drafted:
                break
            self.drafted[request] += 1
        return picked


def replies_to(serve: Callable[..., list[dict[str, Any]]], scenario: dict[str, Any]) -> list[Any]:
    model = ScriptedModel(scenario["requests"])
    return [
        {**reply, "stuck": sorted(model.stuck[index]), "drafted": model.drafted[index]}
        for index, reply in enumerate(serve(scenario, model))
    ]


def fate(reply: dict[str, Any]) -> tuple[str | None, list[int]]:
    """What a client sees: the finish reason and the tokens, without any error's wording."""
    failed = reply["finish"] in ("refused", "error")
    return "an error" if failed else reply["finish"], list(reply["tokens"])
