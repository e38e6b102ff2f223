"""Traces along one valid output of any constraint, which only a fresh matcher's answers judge."""

from collections.abc import Callable
from itertools import islice
from random import Random

from ....core.constraint import Constraint, as_request
from ....core.operations import Compiler, Op, OpName
from ....core.vocabulary.tokens import Tokens
from ....strategies.simpler.constraints import simpler_constraints

MOST_STOPS = 16  # along one output, at which the matcher is asked


class Route:
    """Writes one matcher's way along an output. Each detour leads back to where it began."""

    def __init__(self, first: Op, output: Tokens, rng: Random) -> None:
        self.ops, self.output, self.rng = [first], output, rng
        self.matcher, self.at = first.matcher, 0

    def do(self, op: OpName, tokens: Tokens = (), count: int = 0) -> None:
        self.ops.append(Op(op, self.matcher, tokens, count))

    def follow(self, detours: list["Detour"]) -> list[Op]:
        places = range(len(self.output))
        for place in sorted({*self.rng.sample(places, min(len(places), MOST_STOPS)), places[-1]}):
            if place > self.at:
                self.do("accept", self.output[self.at : place])
            self.at = place
            if detours and self.rng.random() < 0.5:
                self.rng.choice(detours)(self)
            self.do("mask")
        self.do("accept", self.output[self.at :])
        return self.ops


Detour = Callable[[Route], None]


def back_and_forth(route: Route) -> None:
    if count := route.rng.randint(0, route.at):
        route.do("rollback", count=count)
        route.do("mask")
        route.do("accept", route.output[route.at - count : route.at])


def start_again(route: Route) -> None:
    if route.at:
        route.do("reset")
        route.do("accept", route.output[: route.at])


def go_on_as_a_fork(route: Route) -> None:
    route.ops.append(Op("fork", route.matcher + 1, others=(route.matcher,)))
    route.matcher += 1


def look_ahead(route: Route) -> None:
    draft = route.output[route.at : -1][:3]
    parents = tuple(range(-1, len(draft) - 1))
    route.ops.append(Op("draft_masks", route.matcher, draft, parents=parents))


def jump_forward(route: Route) -> None:
    route.do(route.rng.choice(["forced_text", "forced_tokens"]))


def report(route: Route) -> None:
    route.do("report")


DETOURS = back_and_forth, start_again, go_on_as_a_fork, look_ahead, jump_forward

# Given a constraint, one of its outputs with the stop id, and a free number for a matcher.
Journey = Callable[[Constraint, Tokens, int, Random], list[Op]]


def with_detours(*detours: Detour) -> Journey:
    """By default two of them, so that a fault in one spoils few traces."""

    def journey(_: Constraint, output: Tokens, matcher: int, rng: Random) -> list[Op]:
        chosen = list(detours) or rng.sample(DETOURS, 2)
        return Route(Op("new", matcher), output, rng).follow(chosen)

    return journey


def reporting(_: Constraint, output: Tokens, matcher: int, rng: Random) -> list[Op]:
    """A report after every token, and again after some are taken back."""
    route = Route(Op("new", matcher), output, rng)
    for route.at, token in enumerate(output):
        if rng.random() < 0.1:
            back_and_forth(route)
        report(route)
        route.do("accept", (token,))
    report(route)
    return route.ops


def made_by(how: OpName) -> Journey:
    return lambda _, output, matcher, rng: Route(Op(how, matcher), output, rng).follow([])


def after_near_copies(
    constraint: Constraint, output: Tokens, matcher: int, rng: Random
) -> list[Op]:
    """Its compiler has seen constraints that differ in one place, and perhaps this very one."""
    near = [constraint, *islice(simpler_constraints(constraint), 80)]
    earlier = rng.sample(near, min(len(near), rng.choice([0, 3, 8])))
    compiler = Compiler(
        tuple(map(as_request, earlier)),
        threads=rng.choice([1, 1, 4]),
        cache_bytes=rng.choice([None, None, None, 0, 4096, 1 << 16]),
        on_demand=rng.random() < 0.3,
    )
    return Route(Op("new_cached", matcher, compiler=compiler), output, rng).follow([])
