"""Judges fresh matchers against the reference: the `stop` family."""

from collections.abc import Iterator

from conformance.core.violation import Held, Invalid, Ruling, Valid, Violation
from conformance.core.vocabulary.tokens import readable
from . import causes
from .fresh import ALLOWS, REFUSES, Spot
from .setting import Setting


def rulings(setting: Setting, spot: Spot) -> Iterator[Ruling]:
    for token in setting.stop_ids:
        if spot.position.incomplete:
            yield from _masked(setting, spot, token, "stop.masked-until-complete")
        elif spot.position.complete:
            yield _allowed(setting, spot, token)
            yield from _agreed(setting, spot, token)
    if spot.position.incomplete:
        for token in untold(setting):
            yield from _masked(setting, spot, token, "stop.default-loading")


def untold(setting: Setting) -> list[int]:
    """Stop ids that a library has to recognise by itself."""
    others = setting.case.stop_ids if setting.case.told == "default" else ()
    special = (token for token in others if setting.vocabulary.kind(token) == "special")
    return [token for token in special if token not in setting.stop_ids]


def _masked(setting: Setting, spot: Spot, token: int, clause: str) -> Iterator[Ruling]:
    position, text = spot.position, setting.vocabulary.texts[token]
    via = spot.allowed_by(token)
    if not via:
        yield Held(clause)
        return
    if text and position.spells(text) and not position.after(text).incomplete:
        return  # the constraint ends with this token's text
    if position.awaiting and token not in setting.stop_ids:
        return  # special tokens in free text are unspecified
    shown = f"stop id {setting.vocabulary.show(token)}"
    yield Violation(
        clause,
        clause,
        "allowed",
        causes.of_token(setting, spot.history, token, via),
        f"{shown} is masked, since the output {readable(position.output)} is incomplete",
        f"{ALLOWS[via]} it",
        {"is_allowed": spot.trial(token, via)},
        "not is_allowed",
        Invalid(position.output),
        (token,),
    )


def _allowed(setting: Setting, spot: Spot, token: int) -> Ruling:
    position, says = spot.position, spot.says(token)
    clause = "stop.allowed-when-complete" if token == setting.stop_ids[0] else "stop.every-id-ends"
    via = next((via for via in ("mask", "sample") if not says.get(via, True)), None)
    if not via:
        return Held(clause)
    if position.awaiting and token == setting.stop_ids[0]:
        clause = "trigger.rearms" if position.triggers else "trigger.free-before"
    return Violation(
        clause,
        "stop when complete",
        "stop-masked",
        causes.of_ending(setting, spot.history, token, via),
        f"stop id {setting.vocabulary.show(token)} is allowed, since the output "
        f"{readable(position.output)} is complete",
        f"{REFUSES[via]} it",
        {"is_allowed": spot.trial(token, via)},
        "is_allowed",
        Valid(position.output),
        (token,),
    )


def _agreed(setting: Setting, spot: Spot, token: int) -> Iterator[Ruling]:
    """Mask against accept. Validate is compared with accept wherever it is called."""
    clause, says = "stop.answers-agree", spot.says(token)
    if "accept" not in says:
        return
    if says["mask"] == says["accept"]:
        yield Held(clause)
        return
    if not says["mask"] and token == setting.stop_ids[0]:
        return  # the mask is at fault, under another clause
    mask, accept = ((ALLOWS if says[via] else REFUSES)[via] for via in ("mask", "accept"))
    yield Violation(
        clause,
        clause,
        "allowed-but-refused" if says["mask"] else "masked-but-accepted",
        causes.of_ending(setting, spot.history, token),
        f"mask and accept agree about stop id {setting.vocabulary.show(token)} after the complete "
        f"output {readable(spot.position.output)}",
        f"{mask} it, but {accept} it",
        {"accepted": spot.trial(token, "accept"), "in_mask": spot.trial(token, "mask")},
        "accepted == in_mask",
        drawn=((*spot.history, token), len(spot.history)),
    )
