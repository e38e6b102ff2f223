"""Serves a library's kernels, on a GPU or without one."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from .arrays import MlxArrays, NumpyArrays, TorchArrays, call_kernel
from .emulation import built_for_host, interpreted
from .portable import describe_error
from .session import Message, attempt

ON_GPU = ("torch", "torch-compile", "triton", "cuda")  # the styles that use one if there is one
EMULATORS = {"triton": interpreted, "cuda": built_for_host}


def find_gpu() -> str | None:
    """Asked in another process, since one that has touched CUDA cannot fork a child to use it."""
    try:
        import torch
    except ImportError:
        return None
    if not torch.backends.cuda.is_built():
        return None
    code = "import torch; torch.ones(1).cuda().sum().item(); print(torch.cuda.get_device_name())"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    return None if done.returncode else done.stdout.splitlines()[-1]


class Kernels:
    """Made once in the warm parent. Each serving child loads the kernels that it is asked for."""

    def __init__(self, adapter: ModuleType, declared: dict[str, Any], device: str) -> None:
        self._adapter, self._declared = adapter, declared
        self._loaded: dict[str, tuple[Callable[..., Any], Any]] = {}
        styles = {kernel["style"] for kernel in declared.values()}
        wanted = device == "cuda" or (device == "auto" and not styles.isdisjoint(ON_GPU))
        self.gpu = find_gpu() if wanted else None
        self._no_compile = None
        if not self.gpu:
            os.environ.update(CUDA_VISIBLE_DEVICES="", TRITON_INTERPRET="1")
            self._no_compile = _warm_compiler() if "torch-compile" in styles else None

    def handle(self, request: Message) -> Message:
        if request["do"] == "leave":
            os._exit(0)
        action = self._prepare if request["do"] == "prepare" else self._call
        return {"answers": [attempt(action, request)]}

    def _prepare(self, request: Message) -> None:
        name = request["kernel"]
        style, needs = self._declared[name]["style"], self._declared[name].get("needs")
        load = getattr(self._adapter, "kernel_" + name.replace("-", "_"))
        try:
            if style == "torch-compile":
                _lift_recompile_limit()
                if self._no_compile:
                    raise NotImplementedError(self._no_compile)
            emulator = None if self.gpu else EMULATORS.get(style)
            self._loaded[name] = emulator(load) if emulator else load(), self._arrays(style)
        except NotImplementedError:
            raise
        except (ImportError, OSError, RuntimeError) as error:
            remedy = needs or getattr(error, "name", None) or "what it lacks"
            raise NotImplementedError(f"{describe_error(error)}; install {remedy}") from error

    def _arrays(self, style: str) -> Any:
        if style in ("numpy", "mlx"):
            return NumpyArrays() if style == "numpy" else MlxArrays()
        return TorchArrays("cuda" if self.gpu and style in ON_GPU else "cpu")

    def _call(self, request: Message) -> Message:
        kernel, arrays = self._loaded[request["kernel"]]
        eager: list[bool] = []
        if self._declared[request["kernel"]]["style"] == "torch-compile":
            kernel = _noting_eager(eager)(kernel)
        if getattr(arrays, "device", None) == "cuda":
            kernel = _dying_of_faults()(kernel)
        logits, bitmask, error = call_kernel(
            kernel, arrays, request["call"], request["logits"], request["bitmask"]
        )
        message = error and describe_error(error)
        return {"logits": logits, "bitmask": bitmask, "error": message, "eager": any(eager)}


def _warm_compiler() -> str | None:
    """Most of a first `torch.compile` is imports and probes. Returns why it cannot work here."""
    try:
        import torch

        torch.compile(lambda x: x.masked_fill_(x > 0, 0), dynamic=True)(torch.ones(64))
    except Exception as error:
        return f"torch.compile does not work here ({describe_error(error)}); install g++"
    return None


def _lift_recompile_limit() -> None:
    """After eight kinds of input, torch would run the rest without compiling them."""
    from torch._dynamo import config

    for name in ("cache_size_limit", "accumulated_cache_size_limit"):
        setattr(config, name, 1 << 20)


@contextlib.contextmanager
def _noting_eager(eager: list[bool]) -> Iterator[None]:
    """Whatever makes torch fall back, its profiler then sees no compiled region."""
    from torch.autograd.profiler import profile

    with profile() as seen:
        yield
    eager.append(not any(e.name.startswith("Torch-Compiled Region") for e in seen.function_events))


@contextlib.contextmanager
def _dying_of_faults() -> Iterator[None]:
    """A fault on the GPU shows late, and leaves the process unable to use it again."""
    import torch

    try:
        yield
    finally:
        try:
            torch.cuda.synchronize()
        except RuntimeError as error:
            print(describe_error(error), flush=True)
            os.abort()
