"""How many cases a test with a share of 1 draws, at each depth.

Budgets count cases, not seconds, so a slow machine finds the same faults.
"""

from typing import Literal, get_args

Depth = Literal["quick", "standard", "deep"]
DEPTHS = get_args(Depth)
# These families decode whole outputs: their faults depend on the constraint, not the operations.
DECODING = ("mask", "admit")

OF_TRACES = {"quick": 5, "standard": 40, "deep": 1000}
OF_DECODINGS = {"quick": 4, "standard": 64, "deep": 1000}
OF_KERNELS = {"quick": 16, "standard": 64, "deep": 800}
OF_ENGINES = {"quick": 6, "standard": 24, "deep": 400}
OF_CHATS = {"quick": 16, "standard": 64, "deep": 640}
OF_COSTS = {"quick": 2, "standard": 8, "deep": 100}

# The cases that may still run out of time on a target, once a hang has failed the gate.
OF_HANGS = {"quick": 3, "standard": 12, "deep": 300}

MODEL_SHARE = 1 / 16  # since a real tokenizer's cases are far slower
WRAPPER_SHARE = 1 / 8  # an engine's matchers only wrap a library, which is tested separately


def of_matchers(family: str, depth: str, wrapper: bool, model: bool) -> int:
    budgets = OF_DECODINGS if family in DECODING else OF_TRACES
    budget = budgets[depth]
    if wrapper:
        budget = max(round(budget * WRAPPER_SHARE), budgets["quick"])
    return round(budget * MODEL_SHARE) if model else budget
