"""Judges fresh matchers against the reference: the `stop` family."""

from collections.abc import Iterator

from ....core.violation import Held, Invalid, Observed, Ruling, Valid, Violation
from ....core.vocabulary.tokens import readable
from . import causes
from .context import CaseContext
from .fresh import ALLOWS, REFUSES, Point


def rulings(context: CaseContext, point: Point) -> Iterator[Ruling]:
    for token in context.stop_ids:
        if point.position.incomplete:
            yield from _masked(context, point, token, "stop.masked-until-complete")
        elif point.position.complete:
            yield _allowed(context, point, token)
            yield from _agreed(context, point, token)
    if point.position.incomplete:
        for token in unpassed_stop_ids(context):
            yield from _masked(context, point, token, "stop.default-loading")


def unpassed_stop_ids(context: CaseContext) -> list[int]:
    """Stop ids that a library has to recognise by itself."""
    others = context.case.stop_ids if context.case.stop_id_source == "default" else ()
    special = (token for token in others if context.vocabulary.kind(token) == "special")
    return [token for token in special if token not in context.stop_ids]


def _masked(context: CaseContext, point: Point, token: int, clause: str) -> Iterator[Ruling]:
    position, text = point.position, context.vocabulary.texts[token]
    via = point.allowed_by(token)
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
        causes.of_token(context, point.history, token, via),
        f"{shown} should be masked, since the output {readable(position.output)} is incomplete",
        f"{ALLOWS[via]} it",
        {"is_allowed": point.trial(token, via)},
        "not is_allowed",
        Invalid(position.output),
        (token,),
        evidence=point.evidence([token], True, via),
    )


def _allowed(context: CaseContext, point: Point, token: int) -> Ruling:
    position, by_call = point.position, point.by_call(token)
    clause = "stop.allowed-when-complete" if token == context.stop_ids[0] else "stop.every-id-ends"
    via = next((via for via in ("mask", "sample") if not by_call.get(via, True)), None)
    if not via:
        return Held(clause)
    if position.awaiting and token == context.stop_ids[0]:
        clause = "trigger.rearms" if position.triggers else "trigger.free-before"
    return Violation(
        clause,
        "stop when complete",
        "stop-masked",
        causes.of_ending(context, point.history, token, via),
        f"stop id {context.vocabulary.show(token)} should be allowed, since the output "
        f"{readable(position.output)} is complete",
        f"{REFUSES[via]} it",
        {"is_allowed": point.trial(token, via)},
        "is_allowed",
        Valid(position.output),
        (token,),
        evidence=point.evidence([token], False, via),
    )


def _agreed(context: CaseContext, point: Point, token: int) -> Iterator[Ruling]:
    """Compares the mask with accept. The `state` module compares validate with accept."""
    clause, by_call = "stop.answers-agree", point.by_call(token)
    if "accept" not in by_call:
        return
    if by_call["mask"] == by_call["accept"]:
        yield Held(clause)
        return
    if not by_call["mask"] and token == context.stop_ids[0]:
        return  # the mask is at fault, under another clause
    mask, accept = ((ALLOWS if by_call[via] else REFUSES)[via] for via in ("mask", "accept"))
    yield Violation(
        clause,
        clause,
        "allowed-but-refused" if by_call["mask"] else "masked-but-accepted",
        causes.of_ending(context, point.history, token),
        f"the mask and accept should agree about stop id {context.vocabulary.show(token)} after "
        f"the complete output {readable(point.position.output)}",
        f"{mask} it, but {accept} it",
        {"accepted": point.trial(token, "accept"), "in_mask": point.trial(token, "mask")},
        "accepted == in_mask",
        drawn=((*point.history, token), len(point.history)),
        evidence=(Observed(point.step("accept"), 1 << token),),
    )
