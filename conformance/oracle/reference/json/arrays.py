"""Arrays as terms. A state is how many items there are, and how many each `contains` has met."""

from collections.abc import Callable, Iterator
from itertools import product

from ..terms import Term
from .shapes import END, Claims, Shape
from .text import JsonText


def lower_array(text: JsonText, shape: Shape, value: Callable[[Claims], Term]) -> Term:
    terms, (least, most), identity = text.terms, shape.size, object()
    if most is not None and most < least:
        return terms.dead
    spans = [each[0] for each in shape.items] + [each[0] for each in shape.contains]
    # From this index on, all items are alike.
    steady = max([1, *(span.start if span.stop == END else span.stop for span in spans)])

    def item(index: int, *more: Claims) -> Term:
        claims = tuple(claim for span, claim in shape.items if index in span)
        if not text.dialect.undeclared_items and not claims:
            return terms.dead
        comma = text.mark(b",") if index else terms.empty
        return terms.seq(comma, value(sum(more, claims)), text.space)

    def rest(index: int, counts: tuple[int, ...]) -> Term:
        pairs = list(zip(shape.contains, counts, strict=True))
        enough = all(count >= fewest for (_, _, fewest, _), count in pairs)
        if index >= steady and enough and all(cap is None for *_, cap in shape.contains):
            more = terms.repeat(item(index), max(least - index, 0), most and most - index)
            return terms.seq(more, terms.literal(b"]"))
        index = min(index, max(steady, least)) if most is None else index

        def options() -> Iterator[Term]:
            if enough and index >= least:
                yield terms.literal(b"]")
            ways: list[list[tuple[Claims, int]]] = []
            for (span, (place, valid), fewest, cap), count in pairs:
                counted: list[tuple[Claims, int]] = [(((place, valid),), count + 1)]
                if index not in span or (cap is None and count >= fewest):
                    ways.append([((), count)])
                elif cap is None:  # with no upper limit, a match may go uncounted
                    ways.append([*counted, ((), count)])
                else:
                    ways.append([*counted[: cap - count], (((place, not valid),), count)])
            for way in product(*ways) if index != most else ():
                first = item(index, *(claims for claims, _ in way))
                if first is not terms.dead:
                    yield terms.seq(first, rest(index + 1, tuple(count for _, count in way)))

        return terms.choice((identity, index, counts), options)

    return terms.seq(text.mark(b"["), rest(0, (0,) * len(shape.contains)))
