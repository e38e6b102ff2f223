"""What every finding says of its fault: an id, a title, and what a user suffers.

These are worked out from a finding's labels, which is all that stored results may have. A kind of
case replaces the id and the title once an experiment has shown the root cause.
"""

import re
from collections.abc import Collection, Sequence
from hashlib import sha256
from typing import Literal, get_args

from .contract import CLAUSES, KEEPS_WORKING
from .text import listed

Impact = Literal["crash", "invalid-output", "lost-output", "failed-request", "none"]
IMPACTS: dict[Impact, str] = dict(
    zip(
        get_args(Impact),
        (
            "Memory is corrupted or the process dies",
            "Invalid output ends normally",
            "Valid output cannot be produced",
            "A request fails",
            "None seen",
        ),
        strict=True,
    )
)

# The impact and the headline of a symptom. One that is named after a clause is of that clause only.
_SYMPTOMS: dict[Impact, dict[str, str]] = {
    "crash": {
        "crash": "The process crashes",
        "hang": "The process hangs",
        "memory": "The process runs out of memory",
        "writes-outside": "The kernel writes outside the logits that it was given",
        "writes-mask": "The kernel writes to the mask",
    },
    "invalid-output": {
        "invalid-output": "Invalid output is allowed",
        "invalid": "A reply that breaks its constraint ends normally",
        "unenforced": "A constraint is accepted and not enforced",
        "allowed": "A stop id is allowed while the output is incomplete",
        "stop.default-loading allowed": "A stop id that was not passed is allowed in mid-output",
        "special.never-text allowed": "A special token is allowed as text",
        "special.padding-masked allowed": "An id that has no token is allowed",
        "special.added-is-text allowed": "An added token is allowed where its text is not",
        "control-as-text": "A special token is allowed as text",
        "stop-leaks": "A stop id ends a reply that is incomplete",
        "unconstrained": "Text that breaks a tag is allowed after its trigger",
        "escapes": "A token that breaks the constraint is sampled",
        "empty-reply": "A constraint that does not compile gives an empty reply and no error",
        "text-invalid": "The reply's text is not what the grammar checked",
        "length-misreported": "A cut at the token limit is not reported as such",
        "stop-misreported": "The finish reason is wrong",
        "stop-string-hidden": "A cut by a stop string looks like a finished reply",
        "cancelled-but-finished": "A cancelled request is reported as finished",
        "runs-past-stop": "The reply goes on after its stop id",
        "depends-on-route": "A request is constrained differently once rendered and serialised",
        "depends-on-order": "A request's fate depends on an earlier request",
        "depends-on-streaming": "A streamed reply differs from the same reply sent whole",
        "forced-outside-mask": "Token forcing allows a token that the grammar does not",
        "out-of-format": "A value that is not in its `format` is allowed",
        "misreported": "A matcher says something untrue of its output",
        "no-call": "Prose ends normally where a call was forced",
        "unwanted-call": "A call is made although none was allowed",
        "wrong-tool": "A call names a tool that the request does not allow",
        "too-many-calls": "Several calls are made where one was allowed",
        "schema-unenforced": "A strict tool's schema is not enforced",
        "not-json": "A call's arguments are not JSON",
        "bad-arguments": "Valid arguments are parsed into ones that break the schema",
        "value-changed": "An argument's value is changed",
        "call-added": "The reply has a call that the model did not make",
        "marker-leaks": "Markup leaks into the content",
        "answer-changed": "The content is not the JSON that the grammar checked",
        "not-distinct": "Calls share an id or an index",
        "choices-mix": "The choices of one request affect each other",
        "streams-other-calls": "A stream has other calls than the whole reply",
        "streams-other-finish": "A stream has another finish reason than the whole reply",
        "wrong-logit": "The kernel masks the wrong logits",
        "tail-unmasked": "The kernel leaves the logits past the mask's width unmasked",
    },
    "lost-output": {
        "valid-masked": "Valid output is masked",
        "undocumented": "Valid output is ruled out, and the docs do not say so",
        "blocked": "A valid reply cannot be produced",
        "prose-blocked": "Free text outside a tag is masked",
        "text-masked": "Free text outside a tag is masked",
        "reasoning-blocked": "The constraint is applied to the reasoning",
        "stop-masked": "A stop id is masked although the output is complete",
        "cannot-stop": "A stop id is masked although the output is complete",
        "masked-but-accepted": "The mask lacks a token that accept takes",
        "stop.answers-agree masked-but-accepted": "The mask lacks a stop id that accept takes",
        "special.added-is-text refused": "An added token is masked where its text is allowed",
        "call-lost": "A call is lost",
        "whole-call-lost": "A whole call is lost with a later one that is cut",
        "text-lost": "Text is lost from the content",
        "reasoning-changed": "The reasoning is not what the model said",
        "streams-other-content": "A stream has other content than the whole reply",
        "streams-other-reasoning": "A stream has other reasoning than the whole reply",
        "not-forced": "Jump-forward text passes over a choice",
    },
    "failed-request": {
        "allowed-but-refused": "The mask allows a token that accept refuses",
        "stop.answers-agree allowed-but-refused": "The mask allows a stop id that accept refuses",
        "stuck": "The masks lead to a state that allows no token",
        "dead-end": "The masks lead to a state that allows no token",
        "error": "A request ends in an error",
        "error-at-stop": "A request ends in an error at its stop id",
        "internal-error": "A constraint gets an internal error",
        "stream-fails": "A stream ends in an error, and the whole reply does not",
        "unfinished": "A request never finishes",
        "refused": "Accept refuses the tokens that jump-forward gives",
        f"{KEEPS_WORKING} refused": "What the earlier build took is now refused",
        "parts-refused": "A valid constraint is refused, though each of its parts is taken",
        "not-loaded": "A tokenizer cannot be loaded",
        "call-gone": "A call that the earlier build had is gone",
    },
    "none": {
        "compile-grows": "Compile time grows faster than the constraint",
        "step-grows": "Some tokens cost far more time than others",
        "memory-grows": "Memory grows faster than its input",
        **{
            f"{each}-slower": "It costs several times as much"
            for each in ("compile", "step", "memory")
        },
        "set": "Mask bits past the vocabulary are set",
        "malformed-accepted": "A malformed constraint is accepted",
        "accepted": "An id outside the vocabulary is accepted",
        "past-vocab-size": "The kernel masks some of the logits past `vocab_size`",
    },
}
# The headline of a matcher that `differs` from a fresh one.
_DIFFERS = {
    "stop.answers-agree": "Validate or a batch disagrees with accept about a stop id",
    "draft.batch-equals-steps": "A batch of tokens is treated unlike the same tokens one by one",
    "draft.ends-at-stop": "A batch that reaches a stop id is not accepted through that stop",
    "draft.validate-is-pure": "Validating disagrees with accepting, or changes the matcher",
    "draft.rejection-keeps-state": "A refused token changes the matcher",
    "draft.rows-match-positions": "A draft's masks are not those of its positions",
    "state.rollback-restores": "Rollback does not restore the matcher",
    "state.reset-is-fresh": "A matcher that was reset differs from a new one",
    "state.mask-is-pure": "Asking for a mask or a flag changes a later answer",
    "state.masks-agree": "The calls that give a mask disagree",
    "state.copies-independent": "Matchers affect each other",
    "state.round-trips": "What was serialised and loaded behaves differently",
    "state.compiles-alike": "A compiler's cache or settings change what a grammar allows",
    "state.reports-are-true": "What a matcher reports depends on more than its output",
    "state.forced-text-is-forced": "Asking for jump-forward text changes a later answer",
    "trigger.awaiting-is-not-terminated": "A batch that begins in free text is not checked",
    "trigger.rearms": "Going back over a trigger does not restore the search for it",
    "trigger.shapes-agree": "The two shapes of a structural tag allow different outputs",
}

# Narrowings that cost no value, only one way to write it.
_SPELLINGS = (
    *("whitespace", "outer_whitespace", "unicode_escapes", "escaped_slash", "raw_controls"),
    *("respelled_literals", "number_forms", "exponents", "any_key_order"),
)
# Traits that settle the impact, whatever the symptom. A refused draft costs only speed.
_BY_TRAIT: dict[str, Impact] = {
    **{f"dialect:{field}": "none" for field in _SPELLINGS},
    **dict.fromkeys(("draft-refuses-stop", "history-length", "negative-zero"), "none"),
    **dict.fromkeys(("non-finite", "takes-fewer", "nothing-invalid"), "none"),
    **dict.fromkeys(("error", "fatal-path", "clean-refusal"), "failed-request"),
}


def fault_id(owner: str, *root_cause: object) -> str:
    """`owner` is the backend whose code has to change."""
    digest = sha256(ascii([str(each or "") for each in root_cause]).encode()).hexdigest()
    return f"{_as_prefix(owner)}-{digest[:6]}"


def is_owned_by(fault: str, backend: str) -> bool:
    return fault.rpartition("-")[0] == _as_prefix(backend)


def _as_prefix(owner: str) -> str:
    return re.sub("[^a-z0-9]+", "-", owner.lower())[:40]


def _described(clause: str, symptom: str) -> tuple[Impact, str]:
    for key in (f"{clause} {symptom}", symptom):
        for impact, headlines in _SYMPTOMS.items():
            if key in headlines:
                return impact, headlines[key]
    return "invalid-output", _DIFFERS.get(clause, f"`{clause}` is violated")


def headline(clause: str, symptom: str) -> str:
    return _described(clause, symptom)[1]


def plain_title(clause: str, symptom: str, needs: Sequence[str]) -> str:
    return given(headline(clause, symptom), needs)


def given(what: str, needs: Sequence[str]) -> str:
    fullest = [each for each in needs if sum(each in other for other in needs) == 1]
    return f"{what}, given {listed(fullest)}" if fullest else what


def impact_of(clause: str, level: str, symptom: str, traits: Collection[str]) -> Impact:
    if clause.startswith("kernel.") and clause in CLAUSES and level != CLAUSES[clause].level:
        return "none"  # the docs rule the call out
    impact = _described(clause, symptom)[0]
    settled = (each for trait, each in _BY_TRAIT.items() if trait in traits and impact != "crash")
    return next(settled, impact)
