"""The memory before a call, and where it may differ afterwards. Logits are kept as their bits.

This is also copied into a finding's script, so it imports nothing of ours.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

Call = dict[str, Any]
Array = np.ndarray[Any, Any]

FLOATS = {"float32": (32, 23), "float16": (16, 10), "bfloat16": (16, 7)}  # total, fraction bits


def bit_patterns(dtype: str) -> dict[str, int]:
    bits, fraction = FLOATS[dtype]
    sign = 1 << (bits - 1)
    inf = sign - (1 << fraction)
    one = (inf >> 1) & inf
    return {"1": one, "-0": sign, "inf": inf, "-inf": sign | inf, "nan": inf | 1 << (fraction - 1)}


def rows_of(memory: Array, view: dict[str, Any]) -> Array:
    """The view, with two dimensions even if it has one."""
    strides = [stride * memory.itemsize for stride in view["strides"]]
    return np.atleast_2d(
        np.lib.stride_tricks.as_strided(memory[view["offset"] :], view["shape"], strides)
    )


def shared_width(call: Call) -> int:
    widths = call["logits"]["shape"][-1], 32 * call["bitmask"]["shape"][-1]
    return int(min(*widths, call.get("vocab_size", widths[0])))


def logits_memory(call: Call, values: Sequence[str]) -> Array:
    """Finite values lie between 1 and 2 or their negatives, and use every bit of the fraction."""
    (bits, fraction), named = FLOATS[call["dtype"]], bit_patterns(call["dtype"])
    noise = np.arange(1021, dtype=np.int64) * 2654435761 >> 5
    finite = (named["1"] | noise & (named["-0"] | (1 << fraction) - 1)).astype(f"uint{bits}")
    memory = np.resize(finite, call["logits"]["size"])
    logits = rows_of(memory, call["logits"])
    filled = np.resize(finite, logits.size)
    for start, value in enumerate(values):
        if value != "finite":
            filled[start :: len(values)] = named[value]
    logits[...] = filled.reshape(logits.shape)
    return memory


def bitmask_memory(call: Call, words: Sequence[Sequence[int]], tail: str) -> Array:
    """Outside the view alternate bits are set, so that a stray read changes the result."""
    memory = np.full(call["bitmask"]["size"], 0x2AAAAAAA, np.int32)
    for index, row in enumerate(rows_of(memory, call["bitmask"])):
        bits = unpacked(np.resize(np.array(words[index % len(words)], np.int32), len(row)))
        if tail != "given":
            bits[shared_width(call) :] = tail == "set"
        row[...] = np.packbits(bits, bitorder="little").view(np.int32)
    return memory


def unpacked(words: Array) -> Array:
    as_bytes = np.ascontiguousarray(words).view(np.uint8)
    return np.unpackbits(as_bytes, axis=-1, bitorder="little").view(bool)


def departures(call: Call, before: Sequence[Array], after: Sequence[bytes]) -> dict[str, Array]:
    """Where the memory of logits and mask is not as it should be, by symptom.

    The first two symptoms give places in memory, and the others pairs of a row and a column.
    """
    named, width = bit_patterns(call["dtype"]), shared_width(call)
    logits, bitmask = (np.frombuffer(new, old.dtype) for old, new in zip(before, after))  # noqa: B905
    old, new = rows_of(before[0], call["logits"]), rows_of(logits, call["logits"])
    rows = np.unique(np.array(call.get("indices", range(len(old))), int))
    allowed = unpacked(rows_of(before[1], call["bitmask"])[rows])
    covered = allowed.shape[1]

    stray = logits != before[0]
    rows_of(stray, call["logits"])[rows] = False

    old, new = old[rows], new[rows]
    masked = new == named["-inf"]
    both_nan = (old == named["nan"]) & (new & (named["-0"] - 1) > named["inf"])
    kept = (new == old) | both_nan
    wrong = ~np.where(allowed[:, :width], kept[:, :width], masked[:, :width])
    # Past `vocab_size`, a kernel may leave everything alone or mask everything.
    padding = slice(width, covered)
    partly_changed = ~kept[:, padding] & ~masked[:, padding].all(axis=1, keepdims=True)

    def pairs(found: Array, first_column: int) -> Array:
        row, column = np.nonzero(found)
        return np.column_stack([rows[row], column + first_column])

    return {
        "writes-outside": np.flatnonzero(stray),
        "writes-mask": np.flatnonzero(bitmask != before[1]),
        "wrong-logit": pairs(wrong, 0),
        "past-vocab-size": pairs(partly_changed, width),
        "tail-unmasked": pairs(~masked[:, covered:], covered),
    }
