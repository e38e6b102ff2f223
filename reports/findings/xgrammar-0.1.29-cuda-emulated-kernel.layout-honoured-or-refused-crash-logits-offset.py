# xgrammar 0.1.29, kernel cuda (emulated) violates kernel.layout-honoured-or-refused (MUST).
#
# Argument:   logits: float32, shape (1, 32), strides (32, 1), storage offset 1
# Argument:   bitmask: int32, shape (1, 1), strides (1, 1), holding [[0]]
# Expected:   masked logits, or an ordinary error
# Observed:   the kernel was killed by signal 6 (Aborted)
# It needs:   logits that start part-way into their storage
# Witness:    The process did the same when the call was made again.
# Remedy:     Handle this form of argument, or check for it and raise an error.
#
# This script exits 1 while the fault is there, 0 once it is fixed, and 2 if it cannot run.

from __future__ import annotations

import array
import hashlib
import inspect
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

sys.excepthook = lambda *error: (sys.__excepthook__(*error), sys.exit(2))
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # or an import could start CUDA before the fork

import numpy as np
import xgrammar as xgr

# ---- The case ----

# Each view lies inside `size` elements of memory, so that a stray write can be seen.
CALL = {
    'dtype': 'float32',
    'logits': {'shape': (1, 32), 'strides': (32, 1), 'offset': 4097, 'size': 8225},
    'bitmask': {'shape': (1, 1), 'strides': (1, 1), 'offset': 4096, 'size': 8225},
}
VALUES = ('finite',)  # of the logits, repeated to fill them
WORDS = [  # of the mask's rows, repeated likewise
    [0],
]
TAIL = 'clear'  # its bits past the width that it shares with the logits
PLAIN_CALL = {
    'dtype': 'float32',
    'logits': {'shape': (1, 32), 'strides': (32, 1), 'offset': 4096, 'size': 8224},
    'bitmask': {'shape': (1, 1), 'strides': (1, 1), 'offset': 4096, 'size': 8224},
}
ON_GPU = "--gpu" in sys.argv


def prepare():
    kernel = built_apart(kernel_cuda) if ON_GPU else built_for_host(kernel_cuda)
    arrays = TorchArrays("cuda" if ON_GPU else "cpu")
    before = logits_memory(CALL, VALUES), bitmask_memory(CALL, WORDS, TAIL)
    arguments = kernel, arrays, CALL, before[0].tobytes(), before[1].tobytes()
    plain = logits_memory(PLAIN_CALL, VALUES), bitmask_memory(PLAIN_CALL, WORDS, TAIL)
    plain = kernel, arrays, PLAIN_CALL, plain[0].tobytes(), plain[1].tobytes()
    return lambda: call_kernel(*arguments)[-1] and call_kernel(*plain)[-1]


def main():
    conforms = outlives(prepare, seconds=30.0, memory=None if ON_GPU else 2147483648)
    print("The fault is gone." if conforms else "The fault is present.")
    return 0 if conforms else 1


# ---- The calls into the backend ----


def has_backend_option() -> bool:
    return "backend" in inspect.signature(xgr.apply_token_bitmask_inplace).parameters


def kernel_cuda() -> Any:
    from xgrammar.kernels import apply_token_bitmask_inplace_cuda as module  # which builds it

    if has_backend_option():
        return partial(xgr.apply_token_bitmask_inplace, backend="cuda")
    return module.apply_token_bitmask_inplace_cuda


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


def built_for_host(load: Callable[[], Any]) -> Any:
    """A CUDA extension, with the source that it hands to torch built by the C++ compiler."""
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
    """A CUDA extension for a GPU. torch builds by name, so releases would load each other's."""
    from torch.utils import cpp_extension

    real = cpp_extension.load_inline

    def load_inline(name: str, **options: Any) -> Any:
        folder = build_folder("on_gpu", f"{name} {sorted(options.items())}")
        folder.mkdir(parents=True, exist_ok=True)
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
    """Two things change: CUDA's and torch's headers go, and a launch becomes a call."""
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


def cap_memory(headroom: int) -> None:
    """RLIMIT_AS would count address space that torch only reserves, and make it hang."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    status = Path("/proc/self/status")
    used = re.search(r"VmData:\s*(\d+) kB", status.read_text()) if status.exists() else None
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if used and soft == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (int(used[1]) * 1024 + headroom, hard))


def outlives(prepare: Callable[[], Callable[[], Any]], seconds: float, memory: int | None) -> bool:
    """Prepare a call and make it in a child process, which alone touches a GPU.

    `call_kernel` returns a kernel's own error, so here an exception is a fault like any other.
    The call gives a true value if the kernel refuses everything, which shows nothing.
    """
    readable, writable = os.pipe()
    child = os.fork()
    if not child:
        call = prepare()
        os.write(writable, b"ready")
        if memory:
            cap_memory(memory)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        if call():
            os.write(writable, b", but refused")
        os._exit(0)
    os.close(writable)
    conforms = ended_well(child)
    if os.read(readable, 64) != b"ready":
        raise RuntimeError("the kernel could not be loaded, or refuses even a plain call")
    return conforms


def ended_well(child: int) -> bool:
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    print("the child ended with", signal.strsignal(-status) if status < 0 else f"status {status}")
    return status == 0


sys.exit(main())
