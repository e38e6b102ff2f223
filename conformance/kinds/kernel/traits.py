"""What a call has that a fault might need. A reduced case's traits are its cause."""

from collections.abc import Iterator

from .case import KernelCase, Layout

LONG_ROW = 4096

# What a kernel may refuse. A fault that needs none of these is in the masking itself.
FORMS = {
    "16-bit": "16-bit logits",
    "bfloat16": "bfloat16, and not float16",
    "logits-1d": "logits of one dimension",
    "logits-row-stride": "logits whose rows do not follow each other in memory",
    "logits-column-stride": "logits whose last stride is not 1",
    "logits-offset": "logits that start part-way into their storage",
    "mask-1d": "a mask of one dimension",
    "mask-row-stride": "a mask whose rows do not follow each other in memory",
    "mask-column-stride": "a mask whose last stride is not 1",
    "mask-offset": "a mask that starts part-way into its storage",
    "mask-broadcast": "a mask whose rows share their memory",
    "wide-logits": "logits wider than the mask",
    "wide-mask": "a mask with more words than the logits need",
    "vocab-size": "a `vocab_size`",
    "indices": "row indices",
    "no-rows": "indices that select no row",
    "repeated-index": "a row that is named twice",
    "uneven-rows": "logits and mask with different numbers of rows",
    "index-tuple": "indices in a tuple",
    "index-array": "indices in an array",
    "index-int64": "64-bit indices",
    "index-stride": "indices whose stride is not 1",
}
MEANINGS = FORMS | {
    "several-rows": "more than one row",
    "long-rows": f"more than {LONG_ROW:,} tokens",
    "partial-word": "a width that is not a multiple of 32",
    "stray-bits": "mask bits that are set past the shared width",
    "non-finite": "a logit that is NaN or infinite",
    "negative-zero": "a logit that is -0.0",
}

_OF_INDEX_FORM = {
    "list": [],
    "tuple": ["index-tuple"],
    "int32": ["index-array"],
    "int64": ["index-array", "index-int64"],
    "strided": ["index-array", "index-stride"],
}


def traits_of(case: KernelCase) -> frozenset[str]:
    logits, bitmask, indices, width = case.logits, case.bitmask, case.indices, case.shared_width
    has = {
        "16-bit": case.dtype != "float32",
        "bfloat16": case.dtype == "bfloat16",
        "wide-logits": logits.width > 32 * bitmask.width,
        "wide-mask": logits.width <= 32 * (bitmask.width - 1),
        "vocab-size": case.vocab_size is not None,
        "indices": indices is not None,
        "no-rows": indices == (),
        "repeated-index": len(set(indices or ())) < len(indices or ()),
        "uneven-rows": logits.rows != bitmask.rows,
        "several-rows": max(logits.rows, bitmask.rows) > 1,
        "long-rows": width > LONG_ROW,
        "partial-word": width % 32 > 0,
        "stray-bits": _has_stray_bits(case),
        "non-finite": not {"nan", "inf", "-inf"}.isdisjoint(case.values),
        "negative-zero": "-0" in case.values,
    }
    return frozenset(
        [
            *(name for name, present in has.items() if present),
            *(f"logits-{name}" for name in _of_layout(logits)),
            *(f"mask-{name}" for name in _of_layout(bitmask)),
            *(_OF_INDEX_FORM[case.indices_as] if indices is not None else []),
        ]
    )


def _has_stray_bits(case: KernelCase) -> bool:
    first, used = divmod(case.shared_width, 32)
    rows = {"clear": (), "set": [(-1,)], "given": case.words[: case.bitmask.rows]}[case.tail]
    return any(
        row[index % len(row)] >> (used if index == first else 0)
        for row in rows
        for index in range(first, case.bitmask.width)
    )


def _of_layout(layout: Layout) -> Iterator[str]:
    between_rows = list(layout.strides[:-1])
    between_columns = layout.strides[-1] if layout.width > 1 else 1
    has = {
        "1d": not between_rows,
        "row-stride": between_rows not in ([], [layout.width * between_columns]),
        "column-stride": between_columns != 1,
        "offset": layout.offset > 0,
        "broadcast": between_rows == [0],
    }
    return (name for name, present in has.items() if present)
