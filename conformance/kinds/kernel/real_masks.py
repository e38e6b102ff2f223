"""Calls that hold a library's own masks, from real states of a grammar."""

from collections.abc import Iterator
from random import Random

import numpy as np

from conformance.core import vocabulary
from conformance.core.constraint import describe
from conformance.core.operations import MatcherCase
from conformance.targets.transcript import Decoded
from ..matcher.executor import MatcherExecutor
from .case import KernelCase, Layout, words_for

ROWS = 4  # always, so that a compiled kernel needs few graphs


def real_masks(case: MatcherCase, libraries: list[MatcherExecutor]) -> Iterator[KernelCase]:
    """One call for each library that can decode the case. Its other faults are judged elsewhere."""
    width, constraint = vocabulary.load(case.vocabulary).size, describe(case.constraint)
    for library in filter(lambda each: each.affords(case), libraries):
        answers = library.target.play(case, case.ops)
        decodings = answers if isinstance(answers, list) else []
        masks = [mask for each in decodings if isinstance(each, Decoded) for mask in each.masks]
        if masks:
            # Most states allow few tokens, so add the one with most to lose, and the last.
            fullest = max(masks, key=lambda mask: int.from_bytes(mask).bit_count())
            rows = [*Random(constraint).choices(masks, k=ROWS - 2), fullest, masks[-1]]
            yield KernelCase(
                kernel="",
                dtype="float32",
                logits=Layout(ROWS, width),
                bitmask=Layout(ROWS, words_for(width)),
                words=tuple(tuple(np.frombuffer(row, "<i4").tolist()) for row in rows),
                tail="given",
                origin=f"{library.spec.backend} {library.target.profile.version}, on {constraint}",
            )
