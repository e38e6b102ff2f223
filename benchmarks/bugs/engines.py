"""Bugs in engines, and in their wrappers of the libraries."""

from collections.abc import Callable
from typing import Any

from conformance.campaign.findings import Counterexample
from conformance.kinds.engine.case import Scenario

from .bug import Bug

EARLY_STOP = "stop.masked-until-complete"


def _shows(symptom: str, *needs: str, served: bool = True) -> Callable[[Counterexample[Any]], bool]:
    """`needs` are traits of the reduced case, which an engine has `served` or a wrapper played."""

    def is_it(found: Counterexample[Any]) -> bool:
        is_like = found.violation.symptom == symptom and found.violation.traits >= {*needs}
        return is_like and isinstance(found.case, Scenario) == served

    return is_it


_OTHER_STOP = _shows("stop-leaks", "other-stop-id")
_STAYS_TERMINATED = _shows("differs", "reset", "over-stop", served=False)
_AFTER_A_CALL = "admit.order-independent", "depends-on-order", "tool-call"
_OF_THE_RUST_FRONTEND = {
    "A `format` tag fails": ("trigger.shapes-agree", "internal-error", "format-shape"),
    "`uniqueItems` gives an empty reply": (
        "admit.enforced-or-refused",
        "empty-reply",
        "uniqueItems",
    ),
    "After a tool call, a choice fails": (*_AFTER_A_CALL, "choice"),
    "After a tool call, a NUL in a regex fails": (*_AFTER_A_CALL, "raw-regex"),
    "After a tool call, `multipleOf` is ignored": (*_AFTER_A_CALL, "multipleOf"),
}

BUGS = [
    Bug(
        "vllm:xgrammar==0.24.0",
        "0.27.1",
        "A draft across `</think>` escapes",
        "reasoning",
        "reasoning.enforced-after-end",
        _shows("escapes", "drafts"),
    ),
    Bug(
        "vllm:xgrammar==0.27.1",
        "0.28.0",
        "A further stop id ends a string",
        "stop",
        EARLY_STOP,
        _OTHER_STOP,
    ),
    Bug(
        "vllm:xgrammar==0.28.0",
        "0.29.0",
        "A batch past the stop is refused",
        "draft",
        "draft.ends-at-stop",
        _shows("differs", "batch", "past-stop", served=False),
    ),
    Bug(
        "vllm:xgrammar==0.28.0",
        "0.29.0",
        "A reset leaves it terminated",
        "state",
        "state.reset-is-fresh",
        _STAYS_TERMINATED,
    ),
    Bug(
        "vllm:xgrammar==0.35.0",
        None,
        "Responses render drops the hint",
        "reasoning",
        "reasoning.hint-survives",
        _shows("depends-on-route", "responses"),
    ),
    Bug(
        "vllm:xgrammar==0.35.0",
        None,
        "A stop id in the pattern empties the mask",
        "mask",
        "mask.no-dead-end",
        _shows("dead-end", "spelled-by-stop"),
    ),
    Bug(
        "vllm:outlines==0.27.1",
        "0.35.0",
        "The stop id fails the request",
        "stop",
        "stop.allowed-when-complete",
        _shows("error-at-stop"),
    ),
    Bug(
        "vllm:outlines==0.35.0",
        None,
        "A further stop id ends a string",
        "stop",
        EARLY_STOP,
        _OTHER_STOP,
    ),
    Bug(
        "vllm:auto==0.27.1",
        "0.34.0",
        "The first request picks the backend",
        "admit",
        "admit.order-independent",
        _shows("depends-on-order", "in-turn"),
    ),
    Bug(
        "vllm:guidance==0.35.0",
        None,
        "An ordinary stop id ends a string",
        "stop",
        EARLY_STOP,
        _shows("stop-leaks", "not-special"),
    ),
    Bug(
        "vllm:guidance==0.35.0",
        None,
        "A reset leaves it terminated",
        "state",
        "state.reset-is-fresh",
        _STAYS_TERMINATED,
    ),
    Bug(
        "vllm:xgrammar==0.28.0",
        "0.29.0",
        "`min_tokens` leaves nothing to sample",
        "finish",
        "finish.options-survive",
        _shows("dead-end", "late-min-tokens"),
    ),
    Bug(
        "vllm-serve==0.36.0",
        None,
        "A circular `$ref` gets HTTP 500",
        "admit",
        "admit.bad-input-refused",
        _shows("internal-error", "raw-json-schema"),
    ),
    Bug(
        "sglang:xgrammar==1.0.1",
        None,
        "An eos that only the tokenizer names is masked",
        "stop",
        "stop.allowed-when-complete",
        _shows("cannot-stop", "unlisted-eos"),
    ),
    *(
        Bug("vllm-rs==0.32.0", "0.33.0", what, "admit", clause, _shows(*shown))
        for what, (clause, *shown) in _OF_THE_RUST_FRONTEND.items()
    ),
    Bug(
        "transformers:xgrammar==5.27.1",
        None,
        "A further stop id ends a string",
        "stop",
        "stop.default-loading",
        _OTHER_STOP,
    ),
    Bug(
        "transformers:xgrammar==5.27.1",
        None,
        "Drafts crash it",
        "draft",
        "draft.batch-equals-steps",
        _shows("crash", "drafts"),
    ),
    Bug(
        "transformers:xgrammar==5.27.1",
        None,
        "Beams crash it",
        "finish",
        "finish.options-survive",
        _shows("crash", "beams"),
    ),
    Bug(
        "llamacpp",
        None,
        "A control token fills `minLength`",
        "special",
        "special.never-text",
        _shows("control-as-text"),
    ),
    Bug(
        "llamacpp",
        None,
        "`ignore_eos` aborts the server",
        "finish",
        "finish.options-survive",
        _shows("crash", "ignore-eos"),
    ),
]
