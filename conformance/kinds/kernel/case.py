"""One call of a kernel: plain data, and enough to replay anywhere."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

MAX_ELEMENTS = 1 << 24  # that an array spans, a mask's words counting as 32 each
GUARD = 4096  # elements on each side of a view; a multiple of any vector's length

Dtype = Literal["float32", "float16", "bfloat16"]
Value = Literal["finite", "nan", "inf", "-inf", "-0"]
IndexForm = Literal["list", "tuple", "int32", "int64", "strided"]
Positive = Annotated[int, Meta(ge=1, le=MAX_ELEMENTS)]
Count = Annotated[int, Meta(ge=0, le=MAX_ELEMENTS)]
Word = Annotated[int, Meta(ge=-(1 << 31), lt=1 << 31)]
Words = Annotated[tuple[Word, ...], Meta(min_length=1)]


class Layout(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """How an array lies in memory. Only under `broadcast` do two elements share a place."""

    rows: Positive
    width: Positive
    order: Literal["rows", "columns", "flat", "broadcast"] = "rows"  # `flat` is one dimension
    step: Positive = 1  # between neighbours
    gap: Count = 0  # after each row, or each column
    offset: Count = 0

    def __post_init__(self) -> None:
        if self.order == "flat" and self.rows != 1:
            raise ValueError("a flat array has one row")

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.width,) if self.order == "flat" else (self.rows, self.width)

    @property
    def strides(self) -> tuple[int, ...]:
        return {
            "rows": (self.width * self.step + self.gap, self.step),
            "columns": (self.step, self.rows * self.step + self.gap),
            "flat": (self.step,),
            "broadcast": (0, self.step),
        }[self.order]

    @property
    def span(self) -> int:
        pairs = zip(self.shape, self.strides, strict=True)
        return self.offset + max(length * stride for length, stride in pairs)


class KernelCase(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, tag="kernel"):
    kernel: str
    dtype: Dtype
    logits: Layout
    bitmask: Layout
    words: Annotated[tuple[Words, ...], Meta(min_length=1)]  # rows and words repeat to fill it
    tail: Literal["clear", "set", "given"] = "clear"  # the mask's bits past the shared width
    values: Annotated[tuple[Value, ...], Meta(min_length=1)] = ("finite",)  # these repeat too
    vocab_size: Positive | None = None
    indices: tuple[Count, ...] | None = None
    indices_as: IndexForm = "list"
    origin: str = ""  # of a real mask: the backend and constraint that it came from

    def __post_init__(self) -> None:
        logits, bitmask = self.logits, self.bitmask
        if logits.order == "broadcast":
            raise ValueError("logits cannot be broadcast")
        if self.indices is None and logits.rows != bitmask.rows:
            raise ValueError("without `indices`, logits and mask have the same number of rows")
        if max(self.indices or [0]) >= min(logits.rows, bitmask.rows):
            raise ValueError("one of `indices` is not a row of both logits and mask")
        if max(logits.span, bitmask.span, 32 * bitmask.rows * bitmask.width) > MAX_ELEMENTS:
            raise ValueError(f"an array spans more than the limit of {MAX_ELEMENTS:,} elements")

    @property
    def shared_width(self) -> int:
        return min(self.logits.width, 32 * self.bitmask.width, self.vocab_size or MAX_ELEMENTS)

    @property
    def selected(self) -> Sequence[int]:
        return range(self.logits.rows) if self.indices is None else self.indices

    def as_call(self) -> dict[str, Any]:
        """The call as workers and scripts take it. Each view lies in `size` elements of memory.

        A kernel that mixes up strides or widths still stays inside that memory, so its stray writes
        can be seen and are the same each time.
        """
        reach = max(self.logits.span, 32 * self.bitmask.rows * self.bitmask.width)
        call: dict[str, Any] = {"dtype": self.dtype}
        for name, layout in (("logits", self.logits), ("bitmask", self.bitmask)):
            call[name] = {
                "shape": layout.shape,
                "strides": layout.strides,
                "offset": GUARD + layout.offset,
                "size": GUARD + max(layout.span, reach) + GUARD,
            }
        if self.vocab_size:
            call["vocab_size"] = self.vocab_size
        if self.indices is not None:
            call.update(indices=list(self.indices), indices_as=self.indices_as)
        return call


def plain_call(kernel: str) -> KernelCase:
    """The simplest call. If a kernel refuses it, its other refusals show nothing."""
    return KernelCase(kernel, "float32", Layout(1, 32), Layout(1, 1), ((0,),))


def words_for(width: int) -> int:
    return -(-width // 32)
