"""The kernels' reference, against floats and a loop that reads like the contract."""

from random import Random

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.campaign.draw import draw
from conformance.kinds.kernel import generate
from conformance.kinds.kernel.case import KernelCase, Layout
from conformance.kinds.kernel.reference import (
    bit_patterns,
    bitmask_memory,
    departures,
    logits_memory,
)
from conformance.kinds.kernel.traits import MEANINGS, traits_of

narrow = generate.mixed_calls().filter(lambda case: case.logits.width < 300)


def as_floats(memory, dtype):
    return torch.from_numpy(memory.view(f"int{8 * memory.itemsize}")).view(getattr(torch, dtype))


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_bit_patterns_are_the_floats_that_they_are_named_for(dtype):
    named = bit_patterns(dtype)
    floats = as_floats(np.array(list(named.values()), "uint" + dtype[-2:]), dtype).tolist()
    assert list(map(str, floats)) == [str(float(name)) for name in named]


@settings(max_examples=60)
@given(narrow, st.integers())
def test_a_plain_loop_departs_nowhere_and_any_other_change_shows(case, seed):
    case = generate.filled(case, rng := Random(seed))
    call = case.as_call()
    before = logits_memory(call, case.values), bitmask_memory(call, case.words, case.tail)

    def place(view, row, column):
        return view["offset"] + int(np.dot([row, column][-len(view["shape"]) :], view["strides"]))

    after, unspecified = before[0].copy(), set()
    for row in case.selected:
        for column in range(case.logits.width):
            if column >= case.shared_width:
                unspecified.add(place(call["logits"], row, column))
            elif int(before[1][place(call["bitmask"], row, column // 32)]) >> column % 32 & 1:
                continue
            after[place(call["logits"], row, column)] = bit_patterns(case.dtype)["-inf"]

    def symptoms():
        found = departures(call, before, (after.tobytes(), before[1].tobytes()))
        return [name for name, places in found.items() if len(places)]

    assert symptoms() == []
    spoilt = call["logits"]["offset"] + rng.randrange(-3, case.logits.span + 3)
    after[spoilt] = 0
    assert len(symptoms()) == 1 or spoilt in unspecified


def test_the_search_reaches_every_trait_and_the_widest_vocabulary():
    calls = draw(generate.mixed_calls(), 96, "0") + draw(generate.serving_calls(), 6, "0")
    cases = [generate.filled(case, Random(number)) for number, case in enumerate(calls)]
    assert set().union(*map(traits_of, cases)) == set(MEANINGS)
    assert max(case.logits.width for case in cases) == 262_144


def test_a_stride_along_one_element_is_no_trait():
    case = KernelCase("", "float32", Layout(1, 32), Layout(1, 1, step=2, order="flat"), ((0,),))
    assert traits_of(case) == {"mask-1d"}
