"""Backends whose masks are right, and whose kernel has one fault."""

import ctypes
import time

import numpy as np
from correct import Matcher
from faults import breaks
from numpy.lib.stride_tricks import as_strided

right = Matcher.kernel


@breaks("kernel.exact")
class KernelClearsNans(Matcher):
    @staticmethod
    def kernel(logits, bitmask, indices=None, **options):
        right(logits, bitmask, indices=indices, **options)
        if indices is None and not options:
            logits[np.isnan(logits)] = 0


@breaks("kernel.in-bounds")
class KernelWritesOneTooMany(Matcher):
    @staticmethod
    def kernel(logits, bitmask, **options):
        right(logits, bitmask, **options)
        if logits.shape[-1] % 32 and logits.flags.c_contiguous:
            as_strided(logits, [logits.size + 1], [logits.itemsize])[-1] = -np.inf


@breaks("kernel.in-bounds")
class KernelIgnoresIndices(Matcher):
    @staticmethod
    def kernel(logits, bitmask, indices=None, **options):
        rows = min(len(np.atleast_2d(each)) for each in (logits, bitmask))
        right(logits, bitmask, indices=range(rows), **options)


@breaks("kernel.in-bounds")
class KernelConsumesItsMask(Matcher):
    @staticmethod
    def kernel(logits, bitmask, **options):
        right(logits, bitmask, **options)
        bitmask[...] = -1


@breaks("kernel.layout-honoured-or-refused")
class KernelIgnoresMaskStrides(Matcher):
    @staticmethod
    def kernel(logits, bitmask, **options):
        contiguous = np.empty(bitmask.shape, np.int32).strides
        right(logits, as_strided(bitmask, bitmask.shape, contiguous), **options)


@breaks("kernel.layout-honoured-or-refused")
class KernelSegfaultsOnNoRows(Matcher):
    @staticmethod
    def kernel(logits, bitmask, indices=None, **options):
        if indices is not None and not len(indices):
            ctypes.string_at(0)
        right(logits, bitmask, indices=indices, **options)


@breaks("kernel.tail-masked")
class KernelLeavesTheTail(Matcher):
    @staticmethod
    def kernel(logits, bitmask, **options):
        right(logits[..., : 32 * bitmask.shape[-1]], bitmask, **options)


@breaks("kernel.backends-agree", "kernel.exact")
class KernelSkipsForcedRows(Matcher):
    """It takes a row with one allowed token for one that the engine has already decided."""

    @staticmethod
    def kernel(logits, bitmask, indices=None, **options):
        masks = np.ascontiguousarray(np.atleast_2d(bitmask)).view(np.uint8)
        rows = range(len(masks)) if indices is None else indices
        plain = logits.shape[-1] <= 32 * bitmask.shape[-1] and not options
        rows = [row for row in rows if not plain or np.unpackbits(masks[row]).sum() != 1]
        right(logits, bitmask, indices=rows, **options)


class KernelDocsRuleOutGaps(KernelIgnoresMaskStrides):
    kernels = {  # noqa: RUF012
        "main": {
            "style": "numpy",
            "ruled_out": dict.fromkeys(["mask-row-stride", "mask-column-stride"], "its docstring"),
        }
    }


class KernelRefusesEveryForm(Matcher):
    @staticmethod
    def kernel(logits, bitmask, **options):
        contiguous = logits.flags.c_contiguous and bitmask.flags.c_contiguous
        if options or not contiguous or logits.shape[-1] > 32 * bitmask.shape[-1]:
            raise TypeError("[bold] only plain calls")
        right(logits, bitmask)


class KernelRefusesEverything(Matcher):
    @staticmethod
    def kernel(logits, bitmask, **options):
        raise RuntimeError("no")


class KernelHangs(Matcher):
    @staticmethod
    def kernel(logits, bitmask, **options):
        time.sleep(1000)


class KernelLacksAPackage(Matcher):
    @classmethod
    def load_kernel(cls):
        import no_such_package  # noqa: F401


class NoKernel(Matcher):
    kernels = {}  # noqa: RUF012
