"""A script that calls a shipped library's kernel directly, as a maintainer would write it."""

import re

import numpy as np

from ...campaign.script import short_script
from ...core.violation import Violation
from ...targets.kernel import Kernel
from ...worker.kernels import ON_GPU
from .case import GUARD, KernelCase, Layout
from .judge import CallChecker, has_places, places_of
from .reference import rows_of, unpacked
from .traits import FORMS

MOST_WORDS = 64  # of a mask that a script spells out
SECONDS = 120  # for one that may have to compile its kernel

_APPLY = "import apply_token_bitmask_inplace"
# Each is in a module of its own name.
_XGRAMMAR = {
    "torch": "apply_token_bitmask_inplace_torch",
    "torch-compile": "apply_token_bitmask_inplace_torch_compile",
    "triton": "apply_token_bitmask_inplace_triton",
    "cuda": "apply_token_bitmask_inplace_cuda",
    "mlx": "apply_token_bitmask_mlx",
}
_IMPORTS = {
    ("xgrammar", "cpp"): f"from xgrammar {_APPLY}",
    **{("xgrammar", k): f"from xgrammar.kernels.{f} import {f}" for k, f in _XGRAMMAR.items()},
    ("llguidance", "numpy"): f"from llguidance.numpy {_APPLY}",
    ("llguidance", "torch"): f"from llguidance.torch {_APPLY}",
    ("outlines-core", "numba"): f"from outlines_core.kernels.numpy {_APPLY}",
    ("outlines-core", "torch"): f"from outlines_core.kernels.torch {_APPLY}",
}
_INTERPRETER = [
    'if device == "cpu":  # Triton\'s interpreter stands in for a GPU',
    '    os.environ["TRITON_INTERPRET"] = "1"',
    "    gpu = types.SimpleNamespace(multi_processor_count=3, gcnArchName='')",
    "    torch.cuda.get_device_properties = lambda *_: gpu",
]


def direct_script(kernel: Kernel, case: KernelCase, violation: Violation, title: str) -> str:
    """It is "" unless it shows the fault when it is run."""
    if not (script := draft(kernel, case, violation, title)):
        return ""
    kernel.worker.renew()  # since neither CUDA nor a kernel's threads survive a fork
    arguments = ["--gpu"] if kernel.gpu else []
    return script if kernel.worker.status_of(script, SECONDS, *arguments) == 1 else ""


def draft(kernel: Kernel, case: KernelCase, violation: Violation, title: str) -> str:
    imported = _IMPORTS.get((kernel.worker.shipped_adapter or "", kernel.name))
    is_short = case.bitmask.span <= MOST_WORDS and violation.symptom != "writes-mask"
    needs_emulator = kernel.profile.style == "cuda" and not kernel.gpu  # a hundred lines of C++
    can_assert = has_places(violation) or (violation.symptom == "crash" and kernel.gpu)
    if not (imported and is_short and can_assert) or needs_emulator:
        return ""
    lines = _Writer(kernel, CallChecker(case, kernel.profile), violation).lines(imported)
    return short_script(f"{kernel.worker.release}: {title}", *lines)


class _Writer:
    def __init__(self, kernel: Kernel, checker: CallChecker, violation: Violation) -> None:
        self._kernel, self._checker, self._violation = kernel, checker, violation
        self._case, self._style = checker.case, kernel.profile.style
        self._is_torch = self._style not in ("numpy", "mlx")
        self._device = ", device=device" if self._style in ON_GPU else ""

    def lines(self, imported: str) -> tuple[list[str], list[str]]:
        imports = ["import torch" if self._is_torch else "import numpy as np"]
        imports += ["import mlx.core as mx"] if self._style == "mlx" else []
        body = ['device = "cuda" if "--gpu" in sys.argv else "cpu"'] if self._device else []
        if self._kernel.gpu:
            body.append('if device == "cpu":')
            body.append('    raise RuntimeError("this may fault a GPU, and needs one: pass --gpu")')
        elif self._style == "triton":
            body += _INTERPRETER
        if body:  # the device has to be chosen before the kernel is imported
            body += [imported, ""]
        else:
            imports.append(imported)
        return imports, [*body, *self._arrays(), *self._call(imported.split()[-1])]

    def _arrays(self) -> list[str]:
        """Both lie in larger memory, where a stray write shows and a stray read finds a pattern."""
        case, call = self._case, self._checker.call
        size = call["logits"]["size"] - GUARD
        words = self._checker.bitmask[GUARD : GUARD + case.bitmask.span].tolist()
        if self._is_torch:
            memory = f"torch.linspace(1, 2, {size}, dtype=torch.{case.dtype}{self._device})"
            mask = f"torch.tensor({words} + [0x2AAAAAAA] * 64, dtype=torch.int32{self._device})"
        else:
            memory = f"np.linspace(1, 2, {size}, dtype=np.{case.dtype})"
            mask = f"np.array({words} + [0x2AAAAAAA] * 64, np.int32)"
        lines = [f"memory = {memory}", f"logits = {self._view('memory', case.logits)}"]
        if special := self._special_value():
            lines.append(f"{self._logit} = float({special!r})")
        return [*lines, f"bitmask = {self._view(mask, case.bitmask)}"]

    def _view(self, memory: str, layout: Layout) -> str:
        if self._is_torch:
            offset = f", {layout.offset}" if layout.offset else ""
            return f"{memory}.as_strided({layout.shape}, {layout.strides}{offset})"
        size = 2 if memory == "memory" and self._case.dtype != "float32" else 4
        strides = tuple(size * each for each in layout.strides)
        start = f"{memory}[{layout.offset}:]" if layout.offset else memory
        return f"np.lib.stride_tricks.as_strided({start}, {layout.shape}, {strides})"

    def _call(self, name: str) -> list[str]:
        case, violation = self._case, self._violation
        call = f"{name}(logits, bitmask{self._options()})"
        if self._style == "mlx":
            width = case.vocab_size or case.logits.width
            call = f"logits = np.array({name}(mx.array(bitmask), mx.array(logits), {width}))"
        ones, zeros = "np.ones((1, 32), np.float32)", "np.zeros((1, 1), np.int32)"
        if self._is_torch:
            ones = f"torch.ones(1, 32{self._device})"
            zeros = f"torch.zeros(1, 1, dtype=torch.int32{self._device})"
        plain = f"{name}({ones}, {zeros})"
        if not has_places(violation):  # a fault on a GPU shows as an error, once it is waited for
            return [
                f"{plain}  # a plain call has to work",
                "with contextlib.suppress(Exception):  # refusing is right too",
                f"    {call}",
                *("fault = None", "try:", "    torch.cuda.synchronize()"),
                *("except RuntimeError as error:", "    fault = error"),
                'assert not fault, "the call should not fault the GPU"',
            ]
        before, holds = self._assertion()
        expected = re.sub(r"should stay [^,]+", "should stay as it is", violation.expected)
        assertion = f"assert {holds}, {expected!r}"
        if violation.traits.isdisjoint(FORMS) or self._style == "mlx":
            return [*before, call, assertion]
        refusal = "except Exception:  # refusing is right too, if a plain call works"
        return [
            *before,
            "try:",
            f"    {call}",
            refusal,
            f"    {plain}",
            "else:",
            f"    {assertion}",
        ]

    def _options(self) -> str:
        case = self._case
        options = f", vocab_size={case.vocab_size}" if case.vocab_size else ""
        if case.indices is None:
            return options
        rows, form = list(case.indices), case.indices_as
        indices = {"list": str(rows), "tuple": str(case.indices)}.get(form)
        if not indices:
            spread = [row for row in rows for _ in range(2)] if form == "strided" else rows
            dtype = "int64" if form == "int64" else "int32"
            indices = f"torch.tensor({spread}, dtype=torch.{dtype}{self._device})"
            indices += "[::2]" if form == "strided" else ""
        return f"{options}, indices={indices}"

    @property
    def _place(self) -> list[int]:
        return [int(each) for each in np.atleast_1d(places_of(self._violation, self._case)[0])]

    @property
    def _logit(self) -> str:
        if self._violation.symptom == "writes-outside":
            return f"memory[{self._place[0] - GUARD}]"
        return self._checker.name(*self._place)

    def _special_value(self) -> str | None:
        """The one in the place that goes wrong, unless that is finite."""
        if not has_places(self._violation) or self._violation.symptom == "writes-outside":
            return None
        (row, column), values = self._place, self._case.values
        value = values[(row * self._case.logits.width + column) % len(values)]
        return None if value == "finite" else value

    def _assertion(self) -> tuple[list[str], str]:
        """Values are compared as text, which tells -0.0 from 0.0, and finds NaN equal to itself."""
        symptom, checker, value = self._violation.symptom, self._checker, f"{self._logit}.item()"
        is_masked = symptom == "tail-unmasked"
        if symptom == "wrong-logit":
            row, column = self._place
            is_masked = not unpacked(rows_of(checker.bitmask, checker.call["bitmask"])[row])[column]
        if is_masked:
            return [], f'{value} == -float("inf")'
        if symptom == "past-vocab-size":  # which may be all masked, or all left alone
            past = f"logits[{self._place[0]}, " if self._case.logits.order != "flat" else "logits["
            past += f'{self._case.vocab_size}:] == -float("inf")'
            return [], f"({past}).all() or not ({past}).any()"
        if self._special_value():
            return [f"before = {value}"], f"repr({value}) == repr(before)"
        return [f"before = {value}"], f"{value} == before"
