"""Calls of a kernel. Each has only the forms asked for, so that one fault shadows no other."""

from collections.abc import Callable, Collection
from random import Random
from typing import Any, get_args

from hypothesis import strategies as st
from msgspec.structs import replace

from .case import IndexForm, KernelCase, Layout, Value, words_for

Calls = st.SearchStrategy[KernelCase]
Form = Callable[[st.DrawFn, KernelCase], KernelCase]

MAX_WIDTH = 262_144
MODEL_WIDTHS = MAX_WIDTH, 200_019, 151_936, 128_256, 50_257, 49_152, 32_128, 32_000

# Rows and width. Kernels work in words, vectors and blocks, so widths crowd around their multiples.
_near_a_block = st.builds(
    lambda block, count, off: block * count + off,
    st.sampled_from([32, 256, 1024, 4096]),
    st.integers(1, 2),
    st.sampled_from([0, 1, -1, 4, 8, -8, 32]),
)
small = st.tuples(
    st.sampled_from([2, 1, 3, 2, 4, 7]),
    st.integers(1, 12).map(lambda words: 32 * words) | st.integers(1, 400) | _near_a_block,
)
large = st.tuples(
    st.sampled_from([2, 1, 5, 17]), st.sampled_from(MODEL_WIDTHS) | st.integers(9000, MAX_WIDTH)
)


def _laid_out(argument: str, **fields: st.SearchStrategy[Any]) -> Form:
    def form(draw: st.DrawFn, case: KernelCase) -> KernelCase:
        drawn = {name: draw(values) for name, values in fields.items()}
        return replace(case, **{argument: replace(getattr(case, argument), **drawn)})

    return form


def _padded(draw: st.DrawFn, case: KernelCase) -> KernelCase:
    """A slice of a buffer whose rows are aligned, which is when kernels use vector loads."""
    gap = -case.logits.width % draw(st.sampled_from([64, 8])) or 64
    return replace(case, logits=replace(case.logits, gap=gap))


def _one_dimension(draw: st.DrawFn, case: KernelCase) -> KernelCase:
    orders = draw(st.sampled_from([("flat", "flat"), ("flat", "rows"), ("rows", "flat")]))
    logits, bitmask = (
        replace(layout, rows=1, order=order)
        for layout, order in zip((case.logits, case.bitmask), orders, strict=True)
    )
    return replace(case, logits=logits, bitmask=bitmask)


def _sixteen_bits(draw: st.DrawFn, case: KernelCase) -> KernelCase:
    return replace(case, dtype=draw(st.sampled_from(["float16", "bfloat16"])))


def _wide_logits(draw: st.DrawFn, case: KernelCase) -> KernelCase:
    width = 32 * case.bitmask.width + draw(st.sampled_from([32, 1, 64, 7, 200]))
    return replace(case, logits=replace(case.logits, width=width))


def _wide_mask(draw: st.DrawFn, case: KernelCase) -> KernelCase:
    width = words_for(case.logits.width) + draw(st.integers(1, 9))
    return replace(case, bitmask=replace(case.bitmask, width=width))


def _vocab_size(draw: st.DrawFn, case: KernelCase) -> KernelCase:
    less = draw(st.sampled_from([32, 1, 0, 64, 5, 40, -1, -40]))
    return replace(case, vocab_size=max(1, case.shared_width - less))


def _indices(form: IndexForm, least: int = 1, most: int = 8, unique: bool = True) -> Form:
    def select(draw: st.DrawFn, case: KernelCase) -> KernelCase:
        rows = min(case.logits.rows, case.bitmask.rows)
        indices = st.lists(
            st.sampled_from(range(rows)[::-1]),
            min_size=min(least, rows) if unique else rows + 1,
            max_size=most,
            unique=unique,
        )
        return replace(case, indices=tuple(draw(indices)), indices_as=form)

    return select


def _no_rows(draw: st.DrawFn, case: KernelCase) -> KernelCase:
    return replace(case, indices=(), indices_as=draw(st.sampled_from(get_args(IndexForm))))


def _uneven_rows(draw: st.DrawFn, case: KernelCase) -> KernelCase:
    case = case if case.indices is not None else _indices("list")(draw, case)
    argument = draw(st.sampled_from(["logits", "bitmask"]))
    layout = getattr(case, argument)
    more = st.integers(layout.rows + 1, layout.rows + 3)
    return case if layout.order == "flat" else _laid_out(argument, rows=more)(draw, case)


_PLACINGS: dict[str, dict[str, st.SearchStrategy[Any]]] = {
    "gap": {"gap": st.sampled_from([8, 1, 32, 3, 4, 100])},
    "step": {"step": st.integers(2, 3)},
    "offset": {"offset": st.sampled_from([1, 8, 2, 4, 37])},
    "transposed": {"order": st.just("columns")},
}

# In the order in which they are applied.
FORMS: dict[str, Form] = {
    "16-bit": _sixteen_bits,
    "wide-logits": _wide_logits,
    "wide-mask": _wide_mask,
    "vocab-size": _vocab_size,
    **{
        f"{argument}-{name}": _laid_out(argument, **fields)
        for argument in ("logits", "bitmask")
        for name, fields in _PLACINGS.items()
    },
    "logits-padded": _padded,
    "bitmask-broadcast": _laid_out("bitmask", order=st.just("broadcast")),
    "one-dimension": _one_dimension,
    "index-list": _indices("list"),
    "index-tuple": _indices("tuple"),
    "index-int32": _indices("int32"),
    "index-int64": _indices("int64"),
    "index-strided": _indices("strided", least=2),
    "index-repeated": _indices("list", most=20, unique=False),
    "index-none": _no_rows,
    "index-uneven-rows": _uneven_rows,
}


@st.composite
def calls(
    draw: st.DrawFn, forms: Collection[str] = (), sizes: st.SearchStrategy[tuple[int, int]] = small
) -> KernelCase:
    """A call with these forms, but as yet no masks, values or kernel."""
    rows, width = draw(sizes)
    case = KernelCase("", "float32", Layout(rows, width), Layout(rows, words_for(width)), ((0,),))
    for name, form in FORMS.items():
        case = form(draw, case) if name in forms else case
    return case


def mixed_calls() -> Calls:
    return st.lists(st.sampled_from(list(FORMS)), min_size=2, max_size=5).flatmap(calls)


def serving_calls() -> Calls:
    """Calls as an engine makes them: a real vocabulary's width, perhaps padded or with indices."""
    usual = st.sampled_from(["16-bit", "logits-padded", "vocab-size", "index-list", "index-int32"])
    return st.lists(usual, max_size=3).flatmap(lambda forms: calls(forms, large))


def filled(case: KernelCase, rng: Random) -> KernelCase:
    """The call with masks and values. Unlike a new layout, these need no recompiling."""
    odd: list[Value] = rng.choice([[], [], [], ["nan", "inf", "-inf"], ["nan"], ["inf"], ["-0"]])
    values = [*odd, *["finite"] * rng.choice([1, 4, 10])] if odd else ["finite"]
    rng.shuffle(values)
    return replace(
        case,
        words=tuple(_row(rng, case.bitmask.width) for _ in range(case.bitmask.rows)),
        tail=rng.choice(["clear", "clear", "set", "given"]),
        values=tuple(values),
    )


def _row(rng: Random, width: int) -> tuple[int, ...]:
    """A row's words. A pattern has a prime length, so it never lines up with a kernel's blocks."""

    def word(density: float) -> int:
        bits = sum((rng.random() < density) << bit for bit in range(32))
        return bits - (bits >> 31 << 32)

    match rng.choice(["empty", "full", "single", "sparse", "dense", "even", "even", "runs"]):
        case "empty":
            return (0,)
        case "full":
            return (-1,)
        case "single":
            place, bit = rng.randrange(width), rng.choice([1, 2, 1 << 17, -(1 << 31)])
            return tuple(bit if index == place else 0 for index in range(width))
        case "sparse":
            return tuple(word(0.03) if rng.random() < 0.3 else 0 for _ in range(37))
        case "dense":
            return tuple(word(0.97) if rng.random() < 0.3 else -1 for _ in range(37))
        case "runs":
            return tuple(rng.choice([0, -1, 0xFF, -0x100, 0xF0F0, -(1 << 31)]) for _ in range(11))
    return tuple(word(0.5) for _ in range(13))
