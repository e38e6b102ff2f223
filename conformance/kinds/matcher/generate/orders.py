"""Traces in which every operation directly follows every other, with no query between them."""

from collections.abc import Callable
from functools import partial

from ....core.operations import OpName
from . import moves
from .trace import Matcher, Trace

# An order of four items in which every ordered pair occurs once.
_EVERY_PAIR = 0, 0, 1, 0, 2, 0, 3, 1, 1, 2, 1, 3, 2, 2, 3, 3, 0


def _next(matcher: Matcher) -> list[int]:
    return matcher.rest()[:1]


def _accept(how: OpName, matcher: Matcher, _: Matcher) -> None:
    matcher.accept(_next(matcher), how)


def _accept_together(how: OpName, matcher: Matcher, other: Matcher) -> None:
    if len(tokens := _next(matcher) + _next(other)) == 2:
        matcher.together(how, [other], tokens)


def _rollback_together(matcher: Matcher, other: Matcher) -> None:
    if matcher.depth and other.depth:
        matcher.together("rollback_together", [other], count=1)


def _ask(op: OpName, matcher: Matcher, _: Matcher) -> None:
    matcher.ask(op)


_ACCEPTING: list[OpName] = ["accept", "accept_batch", "accept_all", "accept_text"]
_TOGETHER: list[OpName] = ["accept_together", "accept_text_together"]
_PLAIN: list[OpName] = ["mask", "mask_otherwise", "flags", "forced_text", "forced_tokens", "reload"]
_SINGLE: list[Callable[[Matcher, Matcher], None]] = [
    *(partial(_accept, how) for how in _ACCEPTING),
    *(partial(_accept_together, how) for how in _TOGETHER),
    *(partial(_ask, op) for op in _PLAIN),
    _rollback_together,
    lambda matcher, _: matcher.rollback(1),
    lambda matcher, _: matcher.reset(),
    lambda matcher, _: moves.validate(matcher),
    lambda matcher, _: moves.draft_masks(matcher),
    lambda matcher, other: matcher.mask_together([other]),
]


def each_after_each(trace: Trace) -> None:
    """Uses only four operations, so that a missing or faulty one spoils few traces."""
    matcher, other = trace.new(), trace.new()
    for each in matcher, other:
        each.accept(trace.prefix(each.rest()[:-1]))
    chosen = trace.rng.sample(_SINGLE, 4)
    for index in _EVERY_PAIR:
        chosen[index](matcher, other)
    moves.conclude(matcher)
