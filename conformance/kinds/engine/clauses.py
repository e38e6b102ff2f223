"""Picks the clause of a violation: the most specific one that fits its symptom and traits."""

from collections.abc import Iterator

from ...core.contract import KEEPS_WORKING

EMPTY_REPLY = "empty-reply"  # how some engines answer a constraint that they cannot compile

BY_SYMPTOM = {
    "length-misreported": "finish.length-is-reported",
    "stop-string-hidden": "finish.stop-string-is-reported",
    "cancelled-but-finished": "finish.cancel-is-clean",
    "text-invalid": "finish.stop-means-valid",
    "stop-misreported": "finish.stop-means-valid",
    "depends-on-route": "reasoning.hint-survives",
    "depends-on-order": "admit.order-independent",
    "depends-on-streaming": "finish.stream-agrees",
    "control-as-text": "special.never-text",
}
FAILURES = ("error", "internal-error", "crash", "hang", "memory", "unfinished")
OPTIONS = frozenset({"min-tokens", "ignore-eos", "beams", "bias", "penalties"})


def may_refuse(clause: str) -> bool:
    """Whether refusing a case that violated this clause is a way to fix it."""
    is_admission = clause.startswith("admit.") and clause != KEEPS_WORKING
    return is_admission or clause == "trigger.shapes-agree"


def remedy_of(symptom: str, default: str) -> str:
    if symptom != EMPTY_REPLY:
        return default
    return (
        "Compile the constraint before generating, and return the compiler's error. Where a "
        "matcher has failed, end the request with an error, and not with a stop id."
    )


def clause_of(symptom: str, traits: frozenset[str]) -> str:
    return BY_SYMPTOM.get(symptom) or next(_candidates(symptom, traits))


def _candidates(symptom: str, traits: frozenset[str]) -> Iterator[str]:
    if "cancel" in traits:
        yield "finish.cancel-is-clean"
    if traits & {"batch", "tight", "unconstrained"}:
        yield "finish.requests-isolated"
    if traits & {"hint", "closed-prompt"}:
        yield "reasoning.hint-honoured"
    if "reasoning" in traits:
        early = symptom == "reasoning-blocked"
        yield "reasoning.free-until-end" if early else "reasoning.enforced-after-end"
    if traits & OPTIONS:
        yield "finish.options-survive"
    if "drafts" in traits:
        yield {
            "error-at-stop": "draft.ends-at-stop",
            "runs-past-stop": "draft.ends-at-stop",
            "escapes": "draft.rows-match-positions",
            "stop-leaks": "draft.rows-match-positions",
        }.get(symptom, "draft.batch-equals-steps")
    if symptom == "stop-leaks":
        yield "stop.default-loading" if "untold" in traits else "stop.masked-until-complete"
    if symptom == "dead-end":
        yield "mask.no-dead-end"
    if symptom in (*FAILURES, "unenforced") and any(trait.startswith("raw-") for trait in traits):
        yield "admit.bad-input-refused"
    if "format-shape" in traits and symptom in FAILURES:
        yield "trigger.shapes-agree"
    if "choice" in traits:
        yield "admit.choice-is-literal"
    if symptom in ("cannot-stop", "error-at-stop", "runs-past-stop"):
        yield "stop.every-id-ends" if "other-stop-id" in traits else "stop.allowed-when-complete"
    if "tags" in traits:
        yield "trigger.free-before" if symptom == "prose-blocked" else "trigger.enforced-after"
    yield {
        "invalid": "admit.enforced-or-refused",
        "internal-error": "admit.enforced-or-refused",
        "unenforced": "admit.enforced-or-refused",
        EMPTY_REPLY: "admit.enforced-or-refused",
        "escapes": "mask.sound",
        "blocked": "mask.complete",
        "error": "mask.matches-accept",
    }.get(symptom, "state.answers-in-time")
