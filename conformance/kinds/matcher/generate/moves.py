"""Moves for the stateful search. Each does one thing that an engine does to a matcher."""

from collections import defaultdict
from collections.abc import Callable
from itertools import permutations

from .trace import Matcher, Trace

Move = Callable[[Matcher], None]


def advance(matcher: Matcher) -> None:
    rest = matcher.rest()
    matcher.accept(rest[: matcher.trace.rng.randint(1, 4)])


def decode(matcher: Matcher) -> None:
    matcher.accept_watching(matcher.rest()[: matcher.trace.rng.randint(1, 6)])


def finish(matcher: Matcher) -> None:
    matcher.accept([*matcher.rest(), matcher.trace.stop()])


def mask(matcher: Matcher) -> None:
    matcher.mask()


def mask_otherwise(matcher: Matcher) -> None:
    matcher.ask("mask_otherwise")


def flags(matcher: Matcher) -> None:
    matcher.ask("flags")


def report(matcher: Matcher) -> None:
    matcher.ask("report")


def validate(matcher: Matcher) -> None:
    matcher.ask("validate", matcher.draft())


def batch(matcher: Matcher) -> None:
    matcher.accept(matcher.draft(), "accept_batch")


def commit(matcher: Matcher) -> None:
    """A draft that is known to be right, as after validating it."""
    trace = matcher.trace
    matcher.accept(trace.prefix([*matcher.rest(), trace.stop()]), "accept_all")


def refuse(matcher: Matcher) -> None:
    matcher.accept(matcher.wrong([])[:1], matcher.trace.rng.choice(["accept", "accept_batch"]))


def draft_masks(matcher: Matcher) -> None:
    matcher.draft_masks(matcher.draft()[:5])


def jump_forward(matcher: Matcher) -> None:
    matcher.ask("forced_tokens" if matcher.trace.chance(0.35) else "forced_text")
    if matcher.trace.chance(0.5):
        matcher.accept(matcher.rest()[:3], matcher.trace.rng.choice(["accept", "accept_text"]))


def rollback(matcher: Matcher) -> None:
    limit = matcher.depth if matcher.trace.chance(0.5) else min(matcher.depth, 2)
    if limit:
        matcher.rollback(matcher.trace.rng.randint(1, limit))


def redraft(matcher: Matcher) -> None:
    """Mask at one point, roll back, and mask at another that a cache may confuse with it: their
    outputs end alike, but their masks differ.
    """
    trace = matcher.trace
    rollback(matcher)
    if matcher.terminated:
        return
    ways = [matcher.rest() for _ in range(8)]
    starts = dict.fromkeys(tuple(way[:n]) for way in ways for n in range(1, min(len(way), 30)))
    alike: dict[bytes, dict[bytes, list[int]]] = defaultdict(dict)  # by ending, and then by mask
    for way in map(list, starts):
        here = matcher.position_after(way)
        alike[here.output[-2:]].setdefault(here.must_mask.tobytes(), way)
    pairs = [pair for group in alike.values() for pair in permutations(group.values(), 2)]
    depth = matcher.depth
    for pair in trace.rng.sample(pairs, min(len(pairs), 6)):
        for tokens in pair:
            if matcher.depth > depth:
                matcher.rollback(matcher.depth - depth)
            matcher.accept(tokens)
            matcher.mask()


def reset(matcher: Matcher) -> None:
    matcher.reset()


def reload(matcher: Matcher) -> None:
    matcher.ask("reload")


AFTER_A_STOP = (flags, report, rollback, redraft, reset)
SIDE_MOVES = (
    *(decode, finish, mask, flags, validate, batch, refuse, draft_masks, jump_forward),
    *(rollback, redraft, reset, reload, commit, mask_otherwise),
)


def step_together(matchers: list[Matcher]) -> None:
    """One call for a batch of requests, each at a point of its own."""
    trace, rng = matchers[0].trace, matchers[0].trace.rng
    first, *others = rng.sample(matchers, rng.randint(2, len(matchers)))
    depth = min(each.depth for each in (first, *others))
    if depth and trace.chance(0.3):
        first.together("rollback_together", others, count=rng.randint(1, depth))
    elif not any(each.terminated for each in (first, *others)):
        drafts = (m.wrong([]) if trace.chance(0.15) else m.rest() for m in (first, *others))
        tokens = [[*draft, trace.stop()][0] for draft in drafts]
        as_text = trace.chance(0.3) and {*tokens}.isdisjoint(trace.stop_ids)
        first.together("accept_text_together" if as_text else "accept_together", others, tokens)


def repertoire(trace: Trace, *main: Move) -> list[Move]:
    """`main` and a few others. Leaving most out keeps one fault from shadowing the rest."""
    return [advance, advance, *main, *main, *(move for move in SIDE_MOVES if trace.chance(0.15))]


def play(matcher: Matcher, moves: list[Move], most: int = 8) -> None:
    rng = matcher.trace.rng
    for _ in range(rng.randint(1, most)):
        possible = [move for move in moves if not matcher.terminated or move in AFTER_A_STOP]
        if possible:
            rng.choice(possible)(matcher)
            if rng.random() < 0.2:
                inspect(matcher)


def inspect(matcher: Matcher) -> None:
    matcher.mask()
    if matcher.trace.chance(0.3):
        flags(matcher)


def conclude(matcher: Matcher) -> None:
    """Inspect the matcher. Then sometimes roll back too far, or finish the output."""
    inspect(matcher)
    ending = matcher.trace.rng.random()
    if ending < 0.25:  # one more than it has accepted, which should fail
        matcher.rollback(len(matcher.history) + 1)
    elif ending < 0.5 and not matcher.terminated:
        finish(matcher)
        flags(matcher)
