"""The one scripted part of an engine: a model whose wishes depend only on the position.

This is also copied into a finding's script, so it imports nothing of ours.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any


class ScriptedModel:
    """At each position it takes that position's lure if it may, and else its script's token."""

    def __init__(self, requests: list[dict[str, Any]]) -> None:
        self.requests = requests
        self.stuck: list[set[int]] = [set() for _ in requests]  # positions that allowed nothing
        self.drafted = [0] * len(requests)  # draft tokens that it has verified

    def wishes(self, request: int, position: int) -> list[int]:
        script, lures = self.requests[request]["script"], self.requests[request]["lures"]
        due = script[min(position, len(script) - 1)]
        return [*(token for place, token in lures if place == position), due]

    def pick(self, request: int, position: int, mask: bytes | None) -> int:
        """Denied its wishes, it takes the lowest id that is allowed, or 0 as an argmax would."""
        wishes = self.wishes(request, position)
        if mask is None:
            return wishes[0]
        bits = int.from_bytes(mask, "little")
        if not bits:
            self.stuck[request].add(position)
        lowest = max((bits & -bits).bit_length() - 1, 0)
        return next((token for token in wishes if bits >> token & 1), lowest)

    def draft(self, request: int, position: int, count: int) -> list[int]:
        which = 0 if self.requests[request]["drafts_lures"] else -1
        return [self.wishes(request, position + ahead)[which] for ahead in range(count)]

    def verify(
        self, request: int, position: int, draft: Sequence[int], masks: Sequence[bytes] | None
    ) -> list[int]:
        """Greedy rejection sampling: the draft as far as it is what it would pick, and one more."""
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
    """What a client can tell, less the wording of any error."""
    failed = reply["finish"] in ("refused", "error")
    return "an error" if failed else reply["finish"], list(reply["tokens"])
