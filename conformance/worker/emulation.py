"""Loads a library's own GPU kernels, and emulates them where there is no GPU.

This is also copied into a finding's script, so it imports nothing of ours.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

HOST_CUDA = r"""
// Just enough of CUDA to run each thread to its end before the next one starts. ATen is real.
#include <ATen/core/Tensor.h>
#include <torch/library.h>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace torch {
using namespace at;
constexpr auto kInt32 = kInt, kInt64 = kLong, kFloat16 = kHalf, kFloat32 = kFloat;
}
#define CUDA CPU  // the dispatch key
#define is_cuda is_cpu
#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)

using __half = at::Half;
using __nv_bfloat16 = at::BFloat16;
#define __ushort_as_half(bits) __half(bits, __half::from_bits())
#define __ushort_as_bfloat16(bits) __nv_bfloat16(bits, __nv_bfloat16::from_bits())

using cudaStream_t = void*;
namespace at::cuda {
struct getCurrentCUDAStream {
  cudaStream_t stream() const { return nullptr; }
  operator cudaStream_t() const { return nullptr; }
};
}

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
static dim3 gridDim, blockDim, blockIdx, threadIdx;
static const void* launch_frame;  // the stack below it stands for a thread's registers

// A GPU faults on a vector access that is not aligned to its size, where a CPU would forgive it.
struct float4 {
  float x, y, z, w;
  float4() = default;
  float4(const float4& other) { *this = other; }
  float4& operator=(const float4& other) {
    for (const void* address : {(const void*)this, (const void*)&other}) {
      bool local = __builtin_frame_address(0) <= address && address < launch_frame;
      if (!local && reinterpret_cast<uintptr_t>(address) % sizeof(float4)) {
        std::fputs("misaligned address: a GPU faults on this 16-byte access\n", stderr);
        std::abort();
      }
    }
    std::memcpy((void*)this, &other, sizeof(float4));
    return *this;
  }
};

struct Launch {
  Launch(dim3 grid, dim3 block, size_t = 0, cudaStream_t = nullptr) {
    gridDim = grid, blockDim = block;
  }
};
#define EACH(index, extent)                            \
  for (index.z = 0; index.z < extent.z; index.z++)     \
    for (index.y = 0; index.y < extent.y; index.y++)   \
      for (index.x = 0; index.x < extent.x; index.x++)
template <class Kernel, class... Arguments>
void each_thread(Launch, Kernel kernel, Arguments... arguments) {
  launch_frame = __builtin_frame_address(0);
  EACH(blockIdx, gridDim) EACH(threadIdx, blockDim) kernel(arguments...);
}
"""

COOPERATION = re.compile(
    r"\b(__shared__|__syncthreads\w*|__syncwarp|__shfl\w*|__ballot\w*|__\w+_sync|__activemask"
    r"|__threadfence\w*|atomic[A-Z]\w*|cooperative_groups|cub(?=::))\b"
)


def interpreted(load: Callable[[], Any]) -> Any:
    """A Triton kernel in Triton's own interpreter. Triton must not have been imported yet."""
    os.environ["TRITON_INTERPRET"] = "1"
    properties = SimpleNamespace(multi_processor_count=3, gcnArchName="")
    return mock.patch("torch.cuda.get_device_properties", lambda *_: properties)(load())


def built_for_host(load: Callable[[], Any]) -> Any:
    """Load a CUDA extension on the CPU, by building its source with the C++ compiler."""
    compiler = shutil.which(os.environ.get("CXX", "c++"))
    if not compiler:
        raise RuntimeError("emulating it needs a C++ compiler: install g++, or set CXX")

    def load_inline(name: str, cuda_sources: list[str], **_: Any) -> None:
        load_on_host(compiler, name, "\n".join(cuda_sources))

    with mock.patch("torch.utils.cpp_extension.load_inline", load_inline):  # noqa: SIM117
        with mock.patch("torch.cuda.is_available", lambda: True):
            with mock.patch("shutil.which", lambda _: sys.executable):  # it looks for nvcc
                return load()


def built_apart(load: Callable[[], Any]) -> Any:
    """Build a CUDA extension in its own folder: torch caches by name, which mixes up releases."""
    from torch.utils import cpp_extension

    real = cpp_extension.load_inline

    def load_inline(name: str, **options: Any) -> Any:
        folder = build_folder("on_gpu", f"{name} {sorted(options.items())}")
        folder.mkdir(parents=True, exist_ok=True)
        # torch's own lock file outlives a killed build, and later builds would wait on it for ever.
        with (folder / "flock").open("w") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            (folder / "lock").unlink(missing_ok=True)
            return real(name, **{**options, "build_directory": str(folder)})

    with mock.patch.object(cpp_extension, "load_inline", load_inline):
        return load()


def build_folder(kind: str, source: str) -> Path:
    import torch
    from torch.utils import cpp_extension

    digest = hashlib.sha256(f"{torch.__version__} {source}".encode()).hexdigest()[:16]
    root = os.environ.get("TORCH_EXTENSIONS_DIR") or cpp_extension.get_default_build_root()
    return Path(root, kind, digest)


def for_host(source: str) -> str:
    """The source without CUDA's and torch's headers, and with each launch made a plain call."""
    shared = COOPERATION.search(re.sub(r"(?s)//[^\n]*|/\*.*?\*/", "", source))
    if shared:
        raise NotImplementedError(
            f"its threads cooperate ({shared[0]}), so they cannot run in turn: use a CUDA GPU"
        )
    source = re.sub(r"(?m)^#include <(cuda|torch/|ATen/|c10/).*", "", source)
    return HOST_CUDA + re.sub(
        r"(?s)([\w:]+(?:<[^<;{}]*>)?)\s*<<<(.*?)>>>\s*\(",
        r"each_thread(Launch(\2), [](auto... passed) { \1(passed...); }, ",
        source,
    )


def load_on_host(compiler: str, name: str, source: str) -> None:
    import torch
    from torch.utils import cpp_extension

    source = for_host(source)
    library = build_folder("on_host", f"{name} {source}").with_suffix(".so")
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        draft = library.with_suffix(f".{os.getpid()}")
        command = [compiler, "-xc++", "-", "-std=c++20", "-shared", "-fPIC", "-w", "-o", str(draft)]
        command += [f"-I{path}" for path in cpp_extension.include_paths()]
        command += [f"-L{path}" for path in cpp_extension.library_paths()]
        command += [f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"]
        command += [f"-DTORCH_EXTENSION_NAME={name}", "-lc10", "-ltorch_cpu"]
        done = subprocess.run(command, input=source, capture_output=True, text=True)
        if done.returncode:
            error = re.search(r"error: .*", done.stderr)
            reason = error[0] if error else f"status {done.returncode}"
            raise RuntimeError(f"it does not build for the host: {reason}")
        draft.replace(library)
    torch.ops.load_library(str(library))
