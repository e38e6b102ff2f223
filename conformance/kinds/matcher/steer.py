"""Walks that follow a target's own masks, to a stop or to a dead end."""

from dataclasses import dataclass
from random import Random

import numpy as np

from ...core.operations import Op
from ...core.vocabulary.tokens import Mask, Tokens
from ...oracle.reference.masks import unpack
from ...targets import Target
from ...targets.transcript import Decoded
from .judge.context import CaseContext

SPARE_STEPS = 80  # allowed beyond the length of the reference's completion
WANDERING_STEPS = 6
LONGEST_MARKER = 32
_CLOSERS = b'}]"'


@dataclass
class Walk:
    tokens: Tokens
    completion: list[int]  # how the reference would finish from the last legal point
    wandering: int  # random steps left
    steps: int  # left in all
    again: list[int]  # to try after that: the wrong token may have cut a closing marker in two


def steer(
    target: Target, context: CaseContext, starts: list[Tokens], wander: int, rng: Random
) -> list[Tokens]:
    """Continue each start along the target's masks, and append the stop id.

    The last `wander` walks begin with random steps. All advance together, one round trip a token.
    """
    case, stop = context.case, context.stop_ids[0]
    walks = {}
    for number, start in enumerate(starts):
        completion = _completion(context, start)
        wandering = WANDERING_STEPS if number >= len(starts) - wander else 0
        again = [
            *(context.spell(context.vocabulary.text(start[:-1])[-LONGEST_MARKER:]) or ()),
            *completion,
        ]
        walks[number] = Walk(
            start, completion, wandering, len(completion + again) + SPARE_STEPS, again
        )
    finished = list(walks.values())
    # A decoding that ends on no stop id leaves its matcher open.
    ops = [op for n, walk in walks.items() for op in (Op("decode", n, walk.tokens), Op("mask", n))]
    answers = target.play(case, ()) or target.apply(case, tuple(ops))
    while walks and isinstance(answers, list):
        ops = []
        for (number, walk), taken, mask in zip(
            list(walks.items()), answers[::2], answers[1::2], strict=True
        ):
            going = taken.taken == len(walk.tokens) if isinstance(taken, Decoded) else taken == 1
            token = None
            if going and isinstance(mask, bytes):
                token = _next(context, walk, unpack(mask), rng)
            if token is None:
                del walks[number]
            else:
                walk.tokens, walk.steps = (*walk.tokens, token), walk.steps - 1
                ops += [Op("accept", number, (token,)), Op("mask", number)]
        answers = target.apply(case, tuple(ops)) if ops else []
    return [(*walk.tokens, stop) for walk in finished]


def _completion(context: CaseContext, tokens: Tokens) -> list[int]:
    legal = next(p for n in range(len(tokens), -1, -1) if not (p := context.at(tokens[:n])).illegal)
    return list(context.spell((legal.must if legal.promised else legal.may).example) or ())


def _next(context: CaseContext, walk: Walk, mask: Mask, rng: Random) -> int | None:
    vocabulary, stop = context.vocabulary, context.stop_ids[0]
    usable = mask[: vocabulary.size] & vocabulary.ordinary
    named = [token for token in context.reference.terms.symbols if mask[token]]
    if not walk.steps or (mask[stop] and not walk.wandering) or not (usable.any() or named):
        return None
    if walk.wandering and usable.any():
        walk.wandering -= 1
        # Favour tokens that the target allows but need not, which no other walk reaches.
        unpromised = usable & ~context.at(walk.tokens).must_mask & vocabulary.visible
        pool = unpromised if unpromised.any() and rng.random() < 0.5 else usable
        token = int(rng.choice(np.flatnonzero(pool)))
        walk.completion = _completion(context, (*walk.tokens, token))
        return token
    if walk.steps <= len(walk.again):  # nothing else has led to a stop
        walk.completion, walk.again = walk.again, []
    for index, token in enumerate(walk.completion):
        if mask[token]:
            del walk.completion[: index + 1]
            return token
    singles = np.flatnonzero(usable & vocabulary.single_bytes).tolist()
    order = _CLOSERS[::-1] if len(singles) > 60 else _CLOSERS  # so many suggests an open string
    closers = [t for byte in order for t in singles if vocabulary.texts[t][0] == byte]
    if closers and rng.random() < 0.9:
        return int(closers[0])
    visible = [t for t in singles if vocabulary.visible[t]]
    return int(rng.choice(visible or singles or named or np.flatnonzero(usable).tolist()))
