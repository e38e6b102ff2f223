"""Bugs in bitmask kernels."""

from collections.abc import Callable

from conformance.campaign.findings import Counterexample
from conformance.core.contract import KERNEL_CLAUSES
from conformance.kinds.kernel.case import KernelCase
from conformance.kinds.kernel.traits import traits_of

from .bug import Bug

NEW, OLD = ("xgrammar==0.2.9", None), ("xgrammar==0.1.22", "0.1.23")


def _calls(*traits: str, symptom: str = "") -> Callable[[Counterexample[KernelCase]], bool]:
    """With the first of `traits`, and perhaps the others, but nothing else."""

    def is_it(found: Counterexample[KernelCase]) -> bool:
        has = traits_of(found.case)
        return traits[0] in has and has <= {*traits} and symptom in ("", found.violation.symptom)

    return is_it


def _in(
    kernel: str,
    release: tuple[str, str | None],
    what: str,
    is_it: Callable[[Counterexample[KernelCase]], bool],
) -> Bug:
    return Bug(*release, what, "kernel", " ".join(KERNEL_CLAUSES), is_it, kernel)


_ROW_STRIDE = _calls("logits-row-stride", "several-rows")

BUGS = [
    _in("cpp", NEW, "It writes past a row", _calls("partial-word", "several-rows")),
    _in("cpp", NEW, "Logits past the mask stay allowed", _calls("wide-logits")),
    _in("triton", NEW, "One dimension is read wrongly", _calls("mask-1d", "logits-1d")),
    _in(
        "cuda",
        NEW,
        "`vocab_size` is ignored",
        _calls("vocab-size", "stray-bits", "partial-word", "wide-mask"),
    ),
    _in("cuda", NEW, "No indices crash it", _calls("no-rows", "indices", symptom="crash")),
    _in("cpp", OLD, "The row stride is ignored", _ROW_STRIDE),
    _in("triton", OLD, "The row stride is ignored", _ROW_STRIDE),
    _in("cuda", OLD, "Two strides are swapped", _calls("several-rows")),
    _in("triton", ("sglang:xgrammar==1.0.1", None), "The row stride is ignored", _ROW_STRIDE),
]
