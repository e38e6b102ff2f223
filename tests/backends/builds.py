"""Pairs of builds for the gate: an old one with a fault, and a new one with one more."""

import random
import time

import numpy as np
from correct import Matcher
from faults import IgnoresMaxItems, PaddingAllowed, SpecialsAreText
from kernel_faults import KernelClearsNans
from msgspec.structs import replace

from conformance.core.dialect import STANDARD


class AllPaddingAllowed(PaddingAllowed):
    """The same label at the same step, with more bits."""

    def tokens(self):
        return self.vocabulary.ids("padding")


class ResetCrashes(Matcher):
    def reset(self):
        np.ctypeslib.ctypes.string_at(0)


class ResetCrashesAndRollbackSticks(ResetCrashes):
    def rollback(self, count):
        super().rollback(min(count, 1))


class PadsNowAndThen(Matcher):
    chance = random.Random(0)

    def mask(self):
        mask = bytearray(super().mask())
        for token in self.vocabulary.ids("padding")[-1:] if self.chance.random() < 0.4 else ():
            mask[token // 8] |= 1 << token % 8
        return bytes(mask)


class PadsAtOtherTimes(PadsNowAndThen):
    chance = random.Random(1)


class Compact(Matcher):
    dialect, documented = replace(STANDARD, whitespace=""), ("whitespace",)


class CompactAndIgnoresMaxItems(Compact, IgnoresMaxItems):
    pass


class OneStopId(Matcher):
    single_stop_id = True


class FurtherStopIdsAreRefused(Matcher):
    def accept(self, token):
        return token not in self.stop_ids[1:] and super().accept(token)


class CompilerLoops(Matcher):
    @staticmethod
    def reach(stage):
        time.sleep(3600 if stage == "compile" else 0)


class SpecialsAreTextAndStopsLoop(SpecialsAreText):
    def accept(self, token):
        time.sleep(3600 if token in self.stop_ids else 0)
        return super().accept(token)


class KernelAlsoSkipsAColumn(KernelClearsNans):
    @classmethod
    def load_kernel(cls):
        def kernel(logits, bitmask, **options):
            kept = logits[..., 5:6].copy()
            cls.kernel(logits, bitmask, **options)
            logits[..., 5:6] = kept

        return kernel


class KernelSpoilsAColumn(Matcher):
    spoilt = 1

    @classmethod
    def kernel(cls, logits, bitmask, **options):
        Matcher.kernel(logits, bitmask, **options)
        logits[..., : cls.spoilt] = 7


class KernelSpoilsTwoColumns(KernelSpoilsAColumn):
    """No call that shows the second is clean on the build with one."""

    spoilt = 2
