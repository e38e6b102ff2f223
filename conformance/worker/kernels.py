"""Serves a library's kernels, on a GPU or without one."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, Literal

from .arrays import MlxArrays, NumpyArrays, TorchArrays, call_kernel
from .emulation import built_apart, built_for_host, interpreted
from .portable import describe_error
from .session import Message, attempt

ON_GPU = ("torch", "torch-compile", "triton", "cuda")  # the styles that use one if there is one
DeviceChoice = Literal["auto", "cpu", "cuda"]
EMULATORS = {"triton": interpreted, "cuda": built_for_host}
ON_DEVICE = {"cuda": built_apart}


def find_gpu() -> str:
    """The GPU's name, from a subprocess: once a process touches CUDA, its forks cannot use it."""
    code = "import torch; torch.ones(1).cuda().sum().item(); print(torch.cuda.get_device_name())"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    if done.returncode:
        reason = re.search(r"(?m)^[\w.]*(Error|Exception): .*", done.stderr)
        raise RuntimeError(reason[0] if reason else f"status {done.returncode}")
    return done.stdout.splitlines()[-1]


class Kernels:
    """Made once in the warm parent. Each serving child loads the kernels that it is asked for."""

    def __init__(self, adapter: ModuleType, declared: dict[str, Any], device: str) -> None:
        self._adapter, self._declared = adapter, declared
        self._loaded: dict[str, tuple[Callable[..., Any], Any]] = {}
        styles = {kernel["style"] for kernel in declared.values()}
        self.gpu = self.no_gpu = self._no_compile = None
        if device == "cuda":  # only on request: some calls fault a GPU, which can reach other users
            try:
                self.gpu = find_gpu()
            except RuntimeError as error:
                self.no_gpu = str(error)
        else:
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
                    raise RuntimeError(self._no_compile)
            loader = (ON_DEVICE if self.gpu else EMULATORS).get(style)
            self._loaded[name] = loader(load) if loader else load(), self._arrays(style)
        except NotImplementedError:
            raise
        except (ImportError, OSError, RuntimeError) as error:
            if package := _absent_package(error):
                why = f"{describe_error(error)}; install {needs or package}"
                raise NotImplementedError(why) from error
            hint = f"; it needs {needs}" if needs else ""
            raise RuntimeError(f"it could not be loaded: {build_error(error)}{hint}") from error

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
            kernel = _aborting_on_gpu_fault()(kernel)
        logits, bitmask, error = call_kernel(
            kernel, arrays, request["call"], request["logits"], request["bitmask"]
        )
        message = error and build_error(error)
        return {"logits": logits, "bitmask": bitmask, "error": message, "eager": any(eager)}


def _absent_package(error: BaseException) -> str | None:
    """The uninstalled package behind the error, if any. Its kernel counts as unsupported."""
    error = error.__cause__ or error  # a library may word it anew
    package = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else ""
    return package if package and not importlib.util.find_spec(package) else None


def build_error(error: BaseException) -> str:
    """The compiler's own error line, which comes far below the exception's first line."""
    found = re.search(r"(?m)\b(fatal error|error|nvcc fatal) *: .+", str(error))
    return found[0][:300] if found else describe_error(error)


def _warm_compiler() -> str | None:
    """Most of a first `torch.compile` is imports and probes. Returns why it cannot work here."""
    try:
        import torch

        torch.compile(lambda x: x.masked_fill_(x > 0, 0), dynamic=True)(torch.ones(64))
    except Exception as error:
        if _absent_package(error):
            return None  # loading the kernel reports the missing package
        return f"torch.compile does not work here ({build_error(error)}); it needs g++"
    return None


def _lift_recompile_limit() -> None:
    """After eight kinds of input, torch would run the rest without compiling them."""
    from torch._dynamo import config

    for name in ("cache_size_limit", "accumulated_cache_size_limit"):
        setattr(config, name, 1 << 20)


@contextlib.contextmanager
def _noting_eager(eager: list[bool]) -> Iterator[None]:
    """Note whether torch fell back to eager mode: its profiler then sees no compiled region."""
    from torch.autograd.profiler import profile

    with profile() as seen:
        yield
    eager.append(not any(e.name.startswith("Torch-Compiled Region") for e in seen.function_events))


@contextlib.contextmanager
def _aborting_on_gpu_fault() -> Iterator[None]:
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
