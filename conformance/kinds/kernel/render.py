"""A kernel's finding in words, and as a script that needs only its library and NumPy."""

from pathlib import Path

from msgspec import to_builtins

from ...campaign.findings import Counterexample
from ...campaign.interfaces import Part
from ...campaign.render import new_finding
from ...campaign.script import assemble
from ...core.results import Finding
from ...core.templates import render
from ...core.text import shortened
from ...targets.kernel import Kernel
from ...targets.worker import MEMORY_BYTES
from ...worker import arrays, emulation, portable
from ...worker.kernels import EMULATORS, ON_GPU
from . import reference
from .case import KernelCase, Layout, plain_call
from .judge import has_places, places_of
from .traits import FORMS, MEANINGS

SHOWN = 24  # the most words of a mask, or wrong places, that a finding prints
_INDEX_FORMS = {
    "list": "a list",
    "tuple": "a tuple",
    "int32": "an int32 array",
    "int64": "an int64 array",
    "strided": "an int32 array of stride 2",
}


def render_finding(
    kernel: Kernel, part: Part, found: Counterexample[KernelCase]
) -> tuple[Finding, str]:
    finding = new_finding(kernel.worker.spec.id, part, found, MEANINGS.__getitem__)
    finding.steps = _arguments(found.case)
    return finding, _script(kernel, found, finding)


def _arguments(case: KernelCase) -> list[str]:
    call = case.as_call()
    memory = reference.bitmask_memory(call, case.words, case.tail)
    words = reference.rows_of(memory, call["bitmask"])
    shown = words[0] if case.bitmask.order == "flat" else words
    content = f", holding {shown.tolist()}" if words.size <= SHOWN else ""
    special = ", ".join(value for value in dict.fromkeys(case.values) if value != "finite")
    lines = [
        f"logits: {case.dtype}, {_layout(case.logits)}{f', with {special}' if special else ''}",
        f"bitmask: int32, {_layout(case.bitmask)}{content}",
        f"masks from {shortened(case.origin)}" if case.origin else "",
        f"vocab_size: {case.vocab_size}" if case.vocab_size else "",
    ]
    if case.indices is not None:
        lines.append(f"indices: {list(case.indices)}, in {_INDEX_FORMS[case.indices_as]}")
    return list(filter(None, lines))


def _layout(layout: Layout) -> str:
    offset = f", storage offset {layout.offset}" if layout.offset else ""
    return f"shape {layout.shape}, strides {layout.strides}{offset}"


def _script(kernel: Kernel, found: Counterexample[KernelCase], finding: Finding) -> str:
    case, violation, style = found.case, found.violation, kernel.profile.style
    beside_an_old_fault = violation.rank and not violation.is_alone and has_places(violation)
    body = render(
        "kinds/kernel/script.py.jinja",
        variant=kernel.worker.spec.variant,
        case=to_builtins(case) | {"values": case.values, "tail": case.tail},
        call=case.as_call(),
        plain_call=plain_call(kernel.name).as_call(),
        loader="kernel_" + kernel.name.replace("-", "_"),
        style=style,
        device=kernel.device if style in ON_GPU else None,
        emulator=EMULATORS[style].__name__ if style in EMULATORS else None,
        symptom=None if violation.check == "alive" else violation.symptom,
        worse=places_of(violation, case)[:SHOWN].tolist() if beside_an_old_fault else None,
        may_refuse=not violation.traits.isdisjoint(FORMS),
        seconds=kernel.seconds,
        memory=MEMORY_BYTES,
    )
    helpers = [Path(str(module.__file__)) for module in (arrays, reference, emulation, portable)]
    return assemble(kernel.worker.release, finding, body, [kernel.worker.adapter, *helpers])
