"""A kernel turns the masked logits of the selected rows to -inf, and touches nothing else."""

import pytest

from conformance.kinds.kernel import generate
from conformance.kinds.kernel.search import KernelSearch
from conformance.strategies.constraints import documents

from .marks import clauses

any_layout = clauses("kernel.layout-honoured-or-refused", "kernel.in-bounds")


@clauses("kernel.exact", "kernel.in-bounds")
def test_plain_calls(kernel: KernelSearch) -> None:
    kernel(generate.calls(), share=0.6)


@pytest.mark.parametrize("form", generate.FORMS)
@any_layout
def test_each_form_alone(kernel: KernelSearch, form: str) -> None:
    kernel(generate.calls([form]), share=0.1)


@any_layout
def test_forms_together(kernel: KernelSearch) -> None:
    kernel(generate.mixed_calls(), share=1.5, fillings=1)


@clauses("kernel.exact", "kernel.in-bounds")
def test_the_sizes_that_models_have(kernel: KernelSearch) -> None:
    kernel(generate.serving_calls(), share=0.1, fillings=1)


@clauses("kernel.tail-masked")
def test_logits_wider_than_the_mask(kernel: KernelSearch) -> None:
    kernel(generate.calls(["wide-logits"]), share=0.3)


@clauses("kernel.backends-agree")
def test_every_backends_real_masks(kernel: KernelSearch) -> None:
    kernel.cross(documents(), share=0.5)
