"""Judges fresh matchers against the reference: the `special` family."""

from collections.abc import Iterator
from dataclasses import replace

from conformance.core.violation import Held, Met, Ruling, Trial, Valid, Violation
from conformance.core.vocabulary.tokens import readable
from conformance.targets.transcript import Answer
from . import causes
from .context import CaseContext
from .follow import Observation
from .fresh import ALLOWS, REFUSES, Question, Spot, as_bytes, fresh_ops
from .stop import untold


def rulings(context: CaseContext, spot: Spot, fresh: dict[Question, Answer]) -> Iterator[Ruling]:
    yield from _never_text(context, spot)
    yield from _padding(context, spot)
    yield from _tail_bits(context, spot)
    for token in spot.verdicts:
        yield from _added(context, spot, token, fresh)


def _never_text(context: CaseContext, spot: Spot) -> Iterator[Ruling]:
    clause, vocabulary, position = "special.never-text", context.vocabulary, spot.position
    # Free text is unspecified. After a complete output, a special token may be meant as a stop.
    if position.awaiting or not position.incomplete:
        return
    stop_ids = {*context.stop_ids, *untold(context)}
    for token in vocabulary.ids("special"):
        text = vocabulary.texts[token]
        if token in stop_ids or position.spells(text):
            continue
        if via := spot.allowed_by(token):
            shown = f"special token {vocabulary.show(token)}"
            yield _allowed(context, spot, clause, token, via, shown)
        else:
            yield Met(clause) if position.after(text).illegal else Held(clause)


def _padding(context: CaseContext, spot: Spot) -> Iterator[Ruling]:
    clause = "special.padding-masked"
    padding = [
        token for token in context.vocabulary.ids("padding") if token not in context.stop_ids
    ]
    if allowed := tuple(filter(spot.allowed_by, padding)):
        via, shown = spot.allowed_by(allowed[0]), f"padding id {allowed[0]}"
        assert via
        yield replace(_allowed(context, spot, clause, allowed[0], via, shown), tokens=allowed)
    elif padding:
        yield Held(clause)


def _allowed(
    context: CaseContext, spot: Spot, clause: str, token: int, via: str, shown: str
) -> Violation:
    return Violation(
        clause,
        clause,
        "allowed",
        causes.of_token(context, spot.history, token, via),
        f"{shown} is masked after {readable(spot.position.output)}",
        f"{ALLOWS[via]} it",
        {"is_allowed": spot.trial(token, via)},
        "not is_allowed",
        tokens=(token,),
    )


def _tail_bits(context: CaseContext, spot: Spot) -> Iterator[Ruling]:
    clause, size = "special.tail-bits-clear", context.vocabulary.size
    tail = spot.mask[size:]
    if tail.any():
        view = f"sorted(bit for bit in allowed({{}}) if bit >= {size})"
        yield Violation(
            clause,
            clause,
            "set",
            causes.of_set_up(context),
            f"after {readable(spot.position.output)}, bits from {size} on are 0, since the "
            f"vocabulary has {size} ids",
            f"{tail.sum()} of those {len(tail)} bits are set",
            {"stray_bits": Trial(spot.trial(size, "mask").ops, view)},
            "not stray_bits",
        )
    elif len(tail):
        yield Held(clause)


def _added(
    context: CaseContext, spot: Spot, token: int, fresh: dict[Question, Answer]
) -> Iterator[Ruling]:
    """The token against its own bytes, where the reference sides with the bytes."""
    clause, spelled = "special.added-is-text", as_bytes(context, token)
    if not spelled or (spot.history, spelled) not in fresh or "accept" not in spot.says(token):
        return
    text_taken = fresh[spot.history, spelled] == len(spelled.tokens)
    after = context.at((*spot.history, token))
    if not (after.promised if text_taken else after.illegal):
        return
    forced = context.profile.dialect.token_forcing and spot.mask.sum() == 1
    calls = ["accept"] if forced else ["mask", "accept"]
    via = next((via for via in calls if spot.says(token)[via] != text_taken), None)
    if not via:
        yield Held(clause) if text_taken else Met(clause)
        return
    yield Violation(
        clause,
        clause,
        "refused" if text_taken else "allowed",
        causes.of_added(context, token),
        f"after {readable(spot.position.output)}, added token {context.vocabulary.show(token)} is "
        f"{'allowed' if text_taken else 'masked'}, as its text is byte by byte",
        f"{(REFUSES if text_taken else ALLOWS)[via]} it",
        {
            "accepted": spot.trial(token, "accept"),
            **({} if forced else {"in_mask": spot.trial(token, "mask")}),
            "as_bytes": Trial(fresh_ops(spot.history, spelled), f"{{}} == {len(spelled.tokens)}"),
        },
        "accepted == as_bytes" if forced else "accepted == in_mask == as_bytes",
        Valid(after.output + after.must.example) if text_taken else None,
        (token,),
    )


def bad_id(context: CaseContext, seen: Observation) -> Iterator[Ruling]:
    """An error is a refusal too. A crash never gets this far."""
    clause, query, size = "special.bad-id-refused", seen.query, context.vocabulary.size
    index = next((i for i, token in enumerate(query.tokens) if not 0 <= token < size), None)
    if index is None or query.op not in ("accept", "accept_batch", "validate"):
        return
    index = 0 if isinstance(seen.answer, bool) else index  # for all or nothing
    if not isinstance(seen.answer, int) or seen.answer <= index:
        yield Held(clause)
        return
    yield Violation(
        clause,
        clause,
        "accepted",
        causes.of_bad_id(query, query.tokens[index]),
        f"id {query.tokens[index]} is refused, since the vocabulary has {size} ids",
        f"{query.op} takes it",
        {"accepted": Trial(seen.ops, f"{{}} > {index}", on_error=False)},
        "not accepted",
        drawn=(seen.history + query.tokens, len(seen.history) + index),
    )
