"""Judges fresh matchers against the reference: the `stop` family."""

from collections.abc import Iterator

from conformance.core.violation import Held, Invalid, Ruling, Valid, Violation
from conformance.core.vocabulary.tokens import readable
from . import causes
from .context import CaseContext
from .fresh import ALLOWS, REFUSES, Spot


def rulings(context: CaseContext, spot: Spot) -> Iterator[Ruling]:
    for token in context.stop_ids:
        if spot.position.incomplete:
            yield from _masked(context, spot, token, "stop.masked-until-complete")
        elif spot.position.complete:
            yield _allowed(context, spot, token)
            yield from _agreed(context, spot, token)
    if spot.position.incomplete:
        for token in untold(context):
            yield from _masked(context, spot, token, "stop.default-loading")


def untold(context: CaseContext) -> list[int]:
    """Stop ids that a library has to recognise by itself."""
    others = context.case.stop_ids if context.case.stop_id_source == "default" else ()
    special = (token for token in others if context.vocabulary.kind(token) == "special")
    return [token for token in special if token not in context.stop_ids]


def _masked(context: CaseContext, spot: Spot, token: int, clause: str) -> Iterator[Ruling]:
    position, text = spot.position, context.vocabulary.texts[token]
    via = spot.allowed_by(token)
    if not via:
        yield Held(clause)
        return
    if text and position.spells(text) and not position.after(text).incomplete:
        return  # the constraint ends with this token's text
    if position.awaiting and token not in context.stop_ids:
        return  # special tokens in free text are unspecified
    shown = f"stop id {context.vocabulary.show(token)}"
    yield Violation(
        clause,
        clause,
        "allowed",
        causes.of_token(context, spot.history, token, via),
        f"{shown} is masked, since the output {readable(position.output)} is incomplete",
        f"{ALLOWS[via]} it",
        {"is_allowed": spot.trial(token, via)},
        "not is_allowed",
        Invalid(position.output),
        (token,),
    )


def _allowed(context: CaseContext, spot: Spot, token: int) -> Ruling:
    position, says = spot.position, spot.says(token)
    clause = "stop.allowed-when-complete" if token == context.stop_ids[0] else "stop.every-id-ends"
    via = next((via for via in ("mask", "sample") if not says.get(via, True)), None)
    if not via:
        return Held(clause)
    if position.awaiting and token == context.stop_ids[0]:
        clause = "trigger.rearms" if position.triggers else "trigger.free-before"
    return Violation(
        clause,
        "stop when complete",
        "stop-masked",
        causes.of_ending(context, spot.history, token, via),
        f"stop id {context.vocabulary.show(token)} is allowed, since the output "
        f"{readable(position.output)} is complete",
        f"{REFUSES[via]} it",
        {"is_allowed": spot.trial(token, via)},
        "is_allowed",
        Valid(position.output),
        (token,),
    )


def _agreed(context: CaseContext, spot: Spot, token: int) -> Iterator[Ruling]:
    """Mask against accept. Validate is compared with accept wherever it is called."""
    clause, says = "stop.answers-agree", spot.says(token)
    if "accept" not in says:
        return
    if says["mask"] == says["accept"]:
        yield Held(clause)
        return
    if not says["mask"] and token == context.stop_ids[0]:
        return  # the mask is at fault, under another clause
    mask, accept = ((ALLOWS if says[via] else REFUSES)[via] for via in ("mask", "accept"))
    yield Violation(
        clause,
        clause,
        "allowed-but-refused" if says["mask"] else "masked-but-accepted",
        causes.of_ending(context, spot.history, token),
        f"mask and accept agree about stop id {context.vocabulary.show(token)} after the complete "
        f"output {readable(spot.position.output)}",
        f"{mask} it, but {accept} it",
        {"accepted": spot.trial(token, "accept"), "in_mask": spot.trial(token, "mask")},
        "accepted == in_mask",
        drawn=((*spot.history, token), len(spot.history)),
    )
