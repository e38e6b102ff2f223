# xgrammar 0.2.8, kernel torch (cpu) violates kernel.tail-masked (SHOULD).
#
# Argument:   logits: float32, shape (1, 33), strides (33, 1)
# Argument:   bitmask: int32, shape (1, 1), strides (1, 1), holding [[-1]]
# Expected:   logits[0, 32] becomes -inf, since the mask has no bit for it
# Observed:   it is still -1.4334012
# It needs:   logits wider than the mask
# Witness:    The arguments and the memory afterwards show it, and did so again in a new process.
# Remedy:     Set the logits past the mask's last word to -inf, or refuse the call.
#
# This script exits 1 while the fault is there, 0 once it is fixed, and 2 if it cannot run.

from __future__ import annotations

import array
import sys
from collections.abc import Callable, Sequence
from typing import Any

sys.excepthook = lambda *error: (sys.__excepthook__(*error), sys.exit(2))

import numpy as np

# ---- The case ----

# Each view lies inside `size` elements of memory, so that a stray write can be seen.
CALL = {
    'dtype': 'float32',
    'logits': {'shape': (1, 33), 'strides': (33, 1), 'offset': 4096, 'size': 8225},
    'bitmask': {'shape': (1, 1), 'strides': (1, 1), 'offset': 4096, 'size': 8225},
}
VALUES = ('finite',)  # of the logits, repeated to fill them
WORDS = [  # of the mask's rows, repeated likewise
    [-1],
]
TAIL = 'clear'  # its bits past the width that it shares with the logits
PLAIN_CALL = {
    'dtype': 'float32',
    'logits': {'shape': (1, 32), 'strides': (32, 1), 'offset': 4096, 'size': 8224},
    'bitmask': {'shape': (1, 1), 'strides': (1, 1), 'offset': 4096, 'size': 8224},
}
ON_GPU = "--gpu" in sys.argv


def main():
    kernel = kernel_torch()
    arrays = TorchArrays("cuda" if ON_GPU else "cpu")
    before = logits_memory(CALL, VALUES), bitmask_memory(CALL, WORDS, TAIL)
    arguments = kernel, arrays, CALL, before[0].tobytes(), before[1].tobytes()
    *after, error = call_kernel(*arguments)
    places = departures(CALL, before, after)['tail-unmasked']
    if error:
        plain = logits_memory(PLAIN_CALL, VALUES), bitmask_memory(PLAIN_CALL, WORDS, TAIL)
        if call_kernel(kernel, arrays, PLAIN_CALL, *(each.tobytes() for each in plain))[-1]:
            raise RuntimeError("it refuses a plain call too, so this shows nothing") from error
        print(f"The kernel refused the call: {error!r:.300}\nThe fault is gone.")
        return 0
    print(f"{len(places)} wrong, at {places[:8].tolist()}")
    print("The fault is present." if len(places) else "The fault is gone.")
    return 1 if len(places) else 0


# ---- The calls into the backend ----


def kernel_torch() -> Any:
    from xgrammar.kernels import apply_token_bitmask_inplace_torch as module

    return module.apply_token_bitmask_inplace_torch


# ---- Helpers ----


class TorchArrays:
    def __init__(self, device: str) -> None:
        import torch

        self.torch, self.device = torch, device

    def load(self, memory: bytes, dtype: str) -> Any:
        dtype = getattr(self.torch, dtype)
        if not memory:
            return self.torch.empty(0, dtype=dtype, device=self.device)
        return self.torch.frombuffer(bytearray(memory), dtype=dtype).to(self.device, copy=True)

    def view(self, flat: Any, shape: list[int], strides: list[int], offset: int) -> Any:
        return flat.as_strided(shape, strides, offset)

    def dump(self, flat: Any, view: Any = None, returned: Any = None) -> bytes:
        """On a GPU, this raises if the kernel has faulted."""
        memory = bytearray(flat.numel() * flat.element_size())
        self.torch.frombuffer(memory, dtype=flat.dtype).copy_(flat)
        return bytes(memory)


def as_form(arrays: Any, indices: list[int], form: str) -> Any:
    if form in ("list", "tuple"):
        return tuple(indices) if form == "tuple" else list(indices)
    step, wide = 2 if form == "strided" else 1, form == "int64"
    memory = array.array("q" if wide else "i", [row for row in indices for _ in range(step)])
    flat = arrays.load(bytes(memory), "int64" if wide else "int32")
    return arrays.view(flat, [len(indices)], [step], 0)


def call_kernel(
    kernel: Callable[..., Any], arrays: Any, call: dict[str, Any], logits: bytes, bitmask: bytes
) -> tuple[bytes, bytes, BaseException | None]:
    """The memory of the logits and of the mask afterwards, and any error that the kernel raised."""
    flats = arrays.load(logits, call["dtype"]), arrays.load(bitmask, "int32")
    views = [
        arrays.view(flat, view["shape"], view["strides"], view["offset"])
        for flat, view in zip(flats, (call["logits"], call["bitmask"]))
    ]
    options = {name: call[name] for name in ("vocab_size", "indices") if name in call}
    if "indices" in options:
        options["indices"] = as_form(arrays, call["indices"], call["indices_as"])
    returned = error = None
    try:
        returned = kernel(*views, **options)
    except (MemoryError, SystemExit):
        raise
    except BaseException as raised:  # bindings refuse with any type of error
        error = raised
    return arrays.dump(flats[0], call["logits"], returned), arrays.dump(flats[1]), error


Call = dict[str, Any]


Array = np.ndarray[Any, Any]


FLOATS = {"float32": (32, 23), "float16": (16, 10), "bfloat16": (16, 7)}  # bits, and the fraction's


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
    """Around the view every other bit is set, so that reading there shows."""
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
    meddled = ~kept[:, padding] & ~masked[:, padding].all(axis=1, keepdims=True)

    def pairs(found: Array, first_column: int) -> Array:
        row, column = np.nonzero(found)
        return np.column_stack([rows[row], column + first_column])

    return {
        "writes-outside": np.flatnonzero(stray),
        "writes-mask": np.flatnonzero(bitmask != before[1]),
        "wrong-logit": pairs(wrong, 0),
        "past-vocab-size": pairs(meddled, width),
        "tail-unmasked": pairs(~masked[:, covered:], covered),
    }


sys.exit(main())
