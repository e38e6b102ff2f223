"""A kernel's root cause: the smallest change to its reduced call that cures it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from ...campaign.findings import RootCause
from ...campaign.interfaces import Executor
from ...core.faults import fault_id
from ...core.text import listed
from ...core.violation import Violation
from ...targets.kernel import Kernel
from .case import KernelCase, words_for
from .traits import MEANINGS, traits_of

_EFFECTS = {
    "writes-outside": "writes outside the logits",
    "writes-mask": "writes to the mask",
    "wrong-logit": "gives wrong logits",
    "past-vocab-size": "masks some of the logits past `vocab_size`",
    "tail-unmasked": "leaves the logits past the mask's width unmasked",
    "crash": "crashes the process",
    "hang": "hangs",
    "memory": "exhausts the memory",
    "refused": "now refuses a call",
}
# A trait that another says already.
_IMPLIED = {
    "indices": ("no-rows", "repeated-index", "index-tuple", "index-array"),
    "index-array": ("index-int64", "index-stride"),
    "16-bit": ("bfloat16",),
    "several-rows": ("logits-row-stride", "mask-row-stride", "index-tuple", "index-array"),
}


def root_cause(
    executor: Executor[KernelCase], kernel: Kernel, case: KernelCase, violation: Violation
) -> RootCause:
    changes = () if violation.is_slow else _changes(case)
    cures = ((name, each) for name, each in changes if _is_cured(executor, each, violation))
    name, cured = next(cures, ("", None))
    key: tuple[str, ...]
    key = (kernel.name, name) if cured else (kernel.name, violation.clause, violation.cause)
    if cured and violation.symptom == "tail-unmasked":  # which the API decides, for every kernel
        key = (name,)
    warning = (
        _warning(executor, kernel, case, cured) if cured and violation.check != "alive" else ""
    )
    evidence = f"{name} cures it." if cured else ""
    return RootCause(
        fault_id(kernel.worker.owner, *key), _title(kernel, violation), evidence, warning
    )


def _changes(case: KernelCase) -> Iterator[tuple[str, KernelCase]]:
    """The smallest first. Each is tried only if it takes away a trait that it names."""
    logits, bitmask, width = case.logits, case.bitmask, 32 * words_for(case.shared_width)

    def both(**fields: Any) -> dict[str, Any]:
        layouts = {"logits": logits, "bitmask": bitmask}
        orders = {name: "flat" if e.order == "flat" else "rows" for name, e in layouts.items()}
        return {
            name: replace(e, **{"order": orders[name], **fields}) for name, e in layouts.items()
        }

    wider = {"bitmask": replace(bitmask, width=words_for(logits.width))}
    rounded = {"logits": replace(logits, width=max(logits.width, width))}
    rounded_up = {**rounded, "vocab_size": case.vocab_size and width}
    rows = min(logits.rows, bitmask.rows)
    changes: list[tuple[str, str, dict[str, Any]]] = [
        ("non-finite|negative-zero", "Using ordinary logits", {"values": ("finite",)}),
        ("wide-logits", "Widening the mask to the logits", wider),
        ("index-", "Giving the indices as a list", {"indices_as": "list"}),
        ("partial-word", "Rounding the width up to a multiple of 32", rounded_up),
        ("column-stride", "Making the last stride 1", both(step=1)),
        ("offset", "Starting at the start of the storage", both(offset=0)),
        ("row-stride", "Putting each row straight after the last", both(gap=0)),
        ("1d", "Using two dimensions", both(order="rows")),
        ("16-bit", "Using float32", {"dtype": "float32"}),
        ("vocab-size", "Leaving out `vocab_size`", {"vocab_size": None}),
        ("indices", "Leaving out `indices`", {"indices": None, **both(rows=rows)}),
    ]
    for traits, name, fields in changes:
        with suppress(ValueError):
            (changed := replace(case, **fields)).__post_init__()
            if re.search(traits, " ".join(traits_of(case) - traits_of(changed))):
                yield name, changed


def _is_cured(executor: Executor[KernelCase], case: KernelCase, violation: Violation) -> bool:
    result = executor.check(case)
    return result.is_answered and not any(map(violation.is_like, result.violations))


def _warning(
    executor: Executor[KernelCase], kernel: Kernel, case: KernelCase, cured: KernelCase
) -> str:
    """Python prints a warning once, so this takes a new process, and the cured call goes first."""
    if not kernel.worker.has_warned:
        return ""
    kernel.worker.renew()
    executor.check(cured)
    usual = kernel.worker.warnings
    executor.check(case)
    return next((each for each in kernel.worker.warnings if each not in usual), "")


def _title(kernel: Kernel, violation: Violation) -> str:
    traits = violation.traits - ({"wide-logits"} if violation.symptom == "tail-unmasked" else set())
    needs = (MEANINGS[each] for each in sorted(traits) if traits.isdisjoint(_IMPLIED.get(each, ())))
    given = listed(needs)
    given = given and f", given {given}"
    how = ", when emulated," if kernel.device == "emulated" and violation.check == "alive" else ""
    effect = _EFFECTS[violation.symptom]
    if "indices" in traits:
        effect = effect.replace("outside the logits", "outside the selected rows")
    return f"The `{kernel.name}` kernel{how} {effect}{given}"
