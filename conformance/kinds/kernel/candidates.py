"""Smaller calls."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from .case import KernelCase, Layout, words_for
from .traits import traits_of

Changes = dict[str, Any]

SHORT_ROW = 16  # in a row of at most this many words, each is simplified on its own


def size(case: KernelCase) -> tuple[int, ...]:
    words = [word for row in case.words for word in row]
    return (
        len(traits_of(case)),
        case.logits.rows + case.bitmask.rows,
        case.logits.width + case.bitmask.width,
        case.logits.span + case.bitmask.span,
        len(case.indices or ()) + len(case.values) + ["clear", "set", "given"].index(case.tail),
        sum(word not in (0, -1) for word in words),
        len(words),
        words.count(0),
    )


def smaller(case: KernelCase) -> Iterator[KernelCase]:
    # A real mask stays as its backend made it.
    passes = [_fewer_rows] if case.origin else [_plainer, _fewer_rows, _narrower, _plainer_mask]
    traits, limit = traits_of(case), size(case)
    for changes in (each for simplify in passes for each in simplify(case)):
        with suppress(ValueError):
            (candidate := replace(case, **changes)).__post_init__()
            if traits_of(candidate) <= traits and size(candidate) < limit:
                yield candidate


def _plainer(case: KernelCase) -> Iterator[Changes]:
    logits, bitmask = case.logits, case.bitmask
    plain = Layout(logits.rows, logits.width), Layout(bitmask.rows, bitmask.width)
    every_row = {"indices": None, "indices_as": "list"}
    yield {"values": ("finite",), "tail": "clear"}
    yield {"logits": plain[0], "bitmask": plain[1], "dtype": "float32"}
    yield {**every_row, "bitmask": _with_rows(bitmask, logits.rows)}
    yield from ({"values": (value,)} for value in dict.fromkeys(case.values))
    yield from ({"dtype": dtype} for dtype in ("float32", "float16"))
    yield from ({"indices_as": form} for form in ("list", "int32"))
    yield from ({"tail": tail} for tail in ("clear", "set"))
    yield {"vocab_size": None}
    yield {"vocab_size": None, **_of_width(case, case.shared_width, exactly=True)}
    yield {"bitmask": replace(bitmask, width=words_for(logits.width))}
    yield {"logits": replace(logits, width=32 * bitmask.width)}
    for argument, layout, base in (("logits", logits, plain[0]), ("bitmask", bitmask, plain[1])):
        simpler = [base, replace(base, gap=32), replace(base, gap=1), replace(base, step=2)]
        simpler += [replace(layout, **{name: 0}) for name in ("gap", "offset")]
        simpler += [replace(layout, order="rows"), replace(layout, step=1)]
        simpler += [replace(layout, **{name: 1}) for name in ("gap", "offset")]
        yield from ({argument: each} for each in simpler)
    for index in range(len(indices := case.indices or ())):
        yield {"indices": indices[:index] + indices[index + 1 :]}


def _fewer_rows(case: KernelCase) -> Iterator[Changes]:
    rows = max(case.logits.rows, case.bitmask.rows)
    spans = [(0, 1), (rows - 1, 1), (0, 2), (0, rows // 2), (0, rows - 1), (1, rows - 1)]
    for first, count in spans:
        if 0 < count < rows:
            kept = range(first, first + count)
            yield {
                "logits": _with_rows(case.logits, count),
                "bitmask": _with_rows(case.bitmask, count),
                "words": tuple(case.words[row % len(case.words)] for row in kept),
                "indices": case.indices and tuple(r - first for r in case.indices if r in kept),
            }


def _with_rows(layout: Layout, rows: int) -> Layout:
    return layout if layout.order == "flat" else replace(layout, rows=rows)


def _narrower(case: KernelCase) -> Iterator[Changes]:
    width = case.shared_width
    rest, whole = width % 32, width - width % 32
    for narrow in (32, 64, 1, 33, rest, 32 + rest, whole, whole + 32, whole // 64 * 32 + rest):
        if narrow:
            yield _of_width(case, narrow, exactly=True)
            yield _of_width(case, narrow, exactly=False)
    if width > 32:
        yield _of_width(case, width - 32, exactly=False)
    for few in (1, 2, 32):
        yield {"logits": replace(case.logits, width=32 * case.bitmask.width + few)}
        yield {"vocab_size": case.vocab_size and few}


def _of_width(case: KernelCase, width: int, exactly: bool) -> Changes:
    """Changes to that shared width. Unless `exactly`, each argument keeps its excess over it."""
    less, fewer = case.shared_width - width, words_for(case.shared_width) - words_for(width)
    return {
        "logits": replace(case.logits, width=width if exactly else case.logits.width - less),
        "bitmask": replace(
            case.bitmask, width=words_for(width) if exactly else case.bitmask.width - fewer
        ),
    } | ({} if exactly else {"vocab_size": case.vocab_size and case.vocab_size - less})


def _plainer_mask(case: KernelCase) -> Iterator[Changes]:
    rows = tuple(row[: case.bitmask.width] for row in case.words[: case.bitmask.rows])
    yield from ({"words": words} for words in (((-1,),), ((0,),), rows))
    for index, row in enumerate(rows):
        simpler = [(-1,), (0,), row[: len(row) // 2 or 1]]
        if len(row) <= SHORT_ROW:
            simpler += [
                (*row[:i], word, *row[i + 1 :]) for i in range(len(row)) for word in (-1, 0)
            ]
        yield from ({"words": (*rows[:index], each, *rows[index + 1 :])} for each in simpler)
