"""Traits: the short labels from which a violation's cause is made.

A trait is a way in which a situation differs from the plainest one: special tokens, stop ids given
with the tokenizer, and a fresh matcher. The reducer may only lose traits, so those that remain are
what the fault needs. A finding explains every violation of its check that has all of its traits.
The reducer must be able to remove each trait, or else one fault gets several causes. That is why
the kind of constraint is not a trait.
"""

from ....core.constraint import Tags
from ....core.constraint.features import Traits
from ....core.operations import Op
from ....core.vocabulary.tokens import Tokens
from .context import CaseContext

_OP_TRAITS = {
    "new_reloaded": ["reloaded"],
    "reload": ["reloaded"],
    "new_reshaped": ["other-shape"],
    "new_reprinted": ["reprinted"],
    "new_embedded": ["embedded"],
    "new_cached": ["kept-compiler"],
    "fork": ["fork"],
    "accept_batch": ["batch"],
    "accept_all": ["batch", "fatal-path"],
    "accept_text": ["text"],
    "accept_together": ["shared-call"],
    "accept_text_together": ["shared-call", "text"],
    "rollback_together": ["shared-call"],
    "mask": ["mask"],
    "mask_otherwise": ["mask"],
    "sample": ["mask"],
    "mask_together": ["mask", "shared-call"],
    "draft_masks": ["mask", "draft"],
    "validate": ["validate"],
    "forced_text": ["jump-forward"],
    "forced_tokens": ["jump-forward", "as-tokens"],
    "flags": ["flags"],
    "report": ["flags"],
}

# A matcher that differs from a fresh one violates the first of these clauses that shares a trait.
# If it agrees with a fresh one, every clause that shares a trait has held.
_CLAUSES = {
    "state.masks-agree": ["other-call"],
    "trigger.shapes-agree": ["other-shape"],
    "state.round-trips": ["reloaded", "reprinted", "embedded"],
    "state.compiles-alike": ["kept-compiler"],
    "state.copies-independent": ["fork", "sibling", "shared-call"],
    "trigger.rearms": ["over-trigger"],
    "state.reset-is-fresh": ["reset"],
    "state.rollback-restores": ["rollback"],
    "state.forced-text-is-forced": ["jump-forward"],
    "trigger.awaiting-is-not-terminated": ["from-awaiting"],
    "draft.ends-at-stop": ["past-stop", "reaches-stop"],
    "stop.answers-agree": ["draft-refuses-stop", "draft-takes-stop"],
    "draft.rejection-keeps-state": ["refusal"],
    "draft.rows-match-positions": ["draft"],
    "draft.validate-is-pure": ["validate"],
    "draft.batch-equals-steps": ["batch", "text"],
    "state.mask-is-pure": ["mask", "flags"],
}


def clauses_of(traits: Traits) -> list[str]:
    return [clause for clause, listed in _CLAUSES.items() if not traits.isdisjoint(listed)]


def _present(**traits: object) -> Traits:
    return frozenset(name.replace("_", "-") for name, present in traits.items() if present)


def of_op(op: Op) -> Traits:
    own = frozenset(_OP_TRAITS.get(op.op, ()))
    if not op.compiler:
        return own
    return own | _present(
        earlier_grammar=op.compiler.earlier,
        threads=op.compiler.threads > 1,
        cache_limit=op.compiler.cache_bytes is not None,
        on_demand=op.compiler.on_demand,
    )


def of_going_back(context: CaseContext, op: Op, before: Tokens, after: Tokens) -> Traits:
    return frozenset([op.op]) | _present(
        over_stop=context.terminated(before) and not context.terminated(after),
        over_trigger=context.at(before).triggers != context.at(after).triggers,
    )


def of_draft(context: CaseContext, history: Tokens, op: Op) -> Traits:
    stops = (p for p in op.paths() if context.terminated(p)) if op.parents else ()
    return _present(reaches_stop=any(context.all_legal(history, path) for path in stops))


def of_row(context: CaseContext, op: Op, history: Tokens, path: Tokens) -> Traits:
    if op.op == "mask_otherwise":
        return _present(other_call=True)
    crosses = context.at(history).awaiting and not context.at(history + path).awaiting
    return of_op(op) | _present(from_awaiting=crosses)


def of_batch(
    context: CaseContext, history: Tokens, op: Op, steps: int, count: int | None, refused_all: bool
) -> Traits:
    """Single accepts took `steps` of the tokens. The batch call took `count`, or raised if None."""
    stopped = context.terminated(op.tokens[:steps])
    refusable = steps < len(op.tokens) and not stopped
    if refused_all and stopped and op.tokens[steps:]:
        return of_op(op) | {"past-stop"}  # the tokens after the stop may be what it refused
    if count is None:
        call = of_op(op) - {"batch"} if stopped else of_op(op)
        return call | _present(error=True, reaches_stop=stopped, refusal=refusable)
    unchecked = refusable and count >= steps and context.at(history).awaiting
    disputed = op.tokens[min(count, steps)] if count != steps and count <= len(op.tokens) else None
    if disputed in context.stop_ids and not unchecked and not (stopped and count > steps):
        return _present(draft_refuses_stop=count < steps, draft_takes_stop=count > steps)
    return of_op(op) | _present(
        takes_more=count > steps,
        takes_fewer=count < steps,
        from_awaiting=unchecked,
        past_stop=stopped and steps < len(op.tokens) and count >= steps,
    )


def of_set_up(context: CaseContext) -> Traits:
    return _present(told_to_matcher=context.case.stop_id_source == "matcher")


def of_token(context: CaseContext, history: Tokens, token: int, via: str) -> Traits:
    """For a stop id, special or padding token that should not have been allowed."""
    vocabulary, text = context.vocabulary, context.vocabulary.text([token])
    kind, as_text = vocabulary.kind(token), context.at(history).after(text)
    return (
        of_set_up(context)
        | of_call(via)
        | _present(
            not_special=kind in ("ordinary", "added"),
            added_token=kind == "added",
            text_fits=text and not as_text.illegal,
            text_completes=text and token in context.stop_ids and not as_text.incomplete,
            in_base_vocabulary=kind == "special" and token in vocabulary.base_ids,
            untold_eos=token == vocabulary.eos and token not in context.stop_ids,
        )
    )


def of_ending(context: CaseContext, history: Tokens, token: int, via: str = "mask") -> Traits:
    """For a stop id after a complete output."""
    position = context.at(history)
    return (
        of_set_up(context)
        | of_call(via)
        | _present(
            not_special=context.vocabulary.kind(token) != "special",
            extra_id=token != context.stop_ids[0],
            awaiting=position.awaiting,
            after_tag=position.awaiting and position.triggers,
        )
    )


def of_call(via: str) -> Traits:
    return frozenset([] if via == "mask" else [f"only-in-{via}"])


def of_added(context: CaseContext, token: int) -> Traits:
    text = context.vocabulary.text([token])
    return _present(angle_brackets=text.startswith(b"<") and text.endswith(b">"))


def of_bad_id(op: Op, token: int) -> Traits:
    return of_op(op) | _present(negative=token < 0, over_32_bits=token >= 1 << 32)


def of_tags(context: CaseContext, history: Tokens, token: int) -> Traits:
    """For a token that was wrongly allowed or masked near a trigger."""
    tags = context.case.constraint
    assert isinstance(tags, Tags)
    here, after = context.at(history), context.at((*history, token))
    ends = here.triggers if not here.awaiting else after.triggers[len(here.triggers) :]
    triggers = [trigger.encode() for trigger in tags.triggers]
    lead_up = after.output[: ends[-1]] if ends else b""
    fired = next((trigger for trigger in triggers if lead_up.endswith(trigger)), b"")
    before = lead_up.removesuffix(fired)
    boundaries = {len(context.at(history[:n]).output) for n in range(len(history) + 1)}
    return _present(
        format_shape=tags.shape == "format",
        at_least_one=tags.at_least_one,
        stop_after_first=tags.stop_after_first,
        after_tag=len(here.triggers) > (0 if here.awaiting else 1),
        trigger_ends_inside_token=ends and ends[-1] not in boundaries,
        overlap=any(before.endswith(t[:n]) for t in triggers for n in range(1, len(t))),
    )


def of_death(ops: tuple[Op, ...]) -> Traits:
    return frozenset([f"in-{ops[-1].op.replace('_', '-') if ops else 'compile'}"])
