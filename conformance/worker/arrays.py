"""Hands a kernel its arguments as views of raw memory, and reads that memory back.

This is also copied into a finding's script, so it imports nothing of ours.
"""

from __future__ import annotations

import array
from collections.abc import Callable
from typing import Any


class NumpyArrays:
    def __init__(self) -> None:
        import numpy

        self.np = numpy

    def load(self, memory: bytes, dtype: str) -> Any:
        return self.np.frombuffer(memory, dtype).copy()

    def view(self, flat: Any, shape: list[int], strides: list[int], offset: int) -> Any:
        in_bytes = [stride * flat.itemsize for stride in strides]
        return self.np.lib.stride_tricks.as_strided(flat[offset:], shape, in_bytes)

    def dump(self, flat: Any, view: Any = None, returned: Any = None) -> bytes:
        return bytes(flat.data)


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


class MlxArrays:
    """MLX kernels return new logits. Columns that a kernel drops count as masked."""

    def __init__(self) -> None:
        import mlx.core

        self.mx, self.host = mlx.core, NumpyArrays()
        self.mx.set_default_device(self.mx.cpu)

    def load(self, memory: bytes, dtype: str) -> Any:
        bits = self.host.load(memory, "int" + dtype[-2:])
        return self.mx.array(bits).view(getattr(self.mx, dtype))

    def view(self, flat: Any, shape: list[int], strides: list[int], offset: int) -> Any:
        return self.mx.as_strided(flat, shape, strides, offset)

    def dump(self, flat: Any, view: Any = None, returned: Any = None) -> bytes:
        def bits(values: Any) -> Any:
            as_int = getattr(self.mx, f"int{8 * flat.itemsize}")
            return self.host.np.array(values.astype(flat.dtype).view(as_int))

        memory = bits(flat)
        if returned is not None:
            logits = self.host.view(memory, view["shape"], view["strides"], view["offset"])
            logits[...] = bits(self.mx.array([float("-inf")]))
            # Broadcasting can widen a single column. The logits have no place for the others.
            width = min(returned.shape[-1], logits.shape[-1])
            logits[..., :width] = bits(returned[..., :width])
        return bytes(memory.data)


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
