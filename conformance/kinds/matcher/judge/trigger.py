"""Judges fresh matchers against the reference: free text before a trigger, and none after it."""

from collections.abc import Iterator

import numpy as np

from ....core.constraint import Tags
from ....core.violation import DeadPrefix, Held, Ruling, Valid, Violation
from ....core.vocabulary.tokens import Mask, readable
from ....oracle.reference import Position
from . import causes
from .context import CaseContext
from .fresh import ALLOWS, Point


def rulings(context: CaseContext, point: Point) -> Iterator[Ruling]:
    if isinstance(context.case.constraint, Tags):
        yield from _enforced(context, point)
        yield from _free(context, point)


def _enforced(context: CaseContext, point: Point) -> Iterator[Ruling]:
    """Only ASCII tokens count, so that a fault in UTF-8 handling is not blamed on triggers."""
    position = point.position
    if not position.between_characters:
        return
    illegal = context.vocabulary.ordinary_ascii & ~position.may_mask
    allowed = point.mask[: len(illegal)].copy()
    allowed[[token for token in point.verdicts if point.allowed_by(token)]] = True
    # A wrong token inside the JSON counts against the trigger only if a stop is allowed too.
    as_if_free = position.incomplete and point.mask[context.stop_ids[0]]
    wrongly_allowed = _plainest_first(context, illegal & allowed)
    token = next(
        (t for t in wrongly_allowed if as_if_free or _breaks_markup(context, position, t)), None
    )
    again = len(position.triggers) > (0 if position.awaiting else 1)
    clause = "trigger.rearms" if again else "trigger.enforced-after"
    if token is None:
        if illegal.any():
            yield Held(clause)
        return
    token = context.in_focus([token, *wrongly_allowed])[0]
    via = point.allowed_by(token)
    assert via
    yield Violation(
        clause,
        "enforced",
        "unconstrained",
        causes.of_tags(context, point.history, token) | causes.of_call(via),
        f"after {readable(position.output)}, {context.vocabulary.show(token)} should be refused, "
        "since the tag that the trigger opens cannot continue with it",
        f"{ALLOWS[via]} it",
        {"is_allowed": point.trial(token, via)},
        "not is_allowed",
        DeadPrefix((*point.history, token)),
        evidence=point.evidence(wrongly_allowed, True, via),
    )


def _breaks_markup(context: CaseContext, position: Position, token: int) -> bool:
    """Whether the token goes wrong by the body's first byte, or where only an end tag is left."""
    tags = context.case.constraint
    assert isinstance(tags, Tags)
    for byte in context.vocabulary.texts[token]:
        if (after := position.after(bytes([byte]))).illegal:
            break
        position = after
    opening = max(
        len(tag.begin[len(trigger) :].encode())
        for trigger in tags.triggers
        for tag in tags.opened_by(trigger)
    )
    if not position.triggers or len(position.output) - position.triggers[-1] <= opening:
        return True
    return any(tag.end.encode().endswith(position.may.example) for tag in tags.tags)


def _free(context: CaseContext, point: Point) -> Iterator[Ruling]:
    position = point.position
    if not (position.awaiting and position.complete):
        return
    due = context.vocabulary.ordinary & position.must_mask
    masked = _plainest_first(context, due & ~point.mask[: len(due)])
    token = next(iter(context.in_focus(masked)), None)
    clause = "trigger.rearms" if position.triggers else "trigger.free-before"
    if token is None:
        yield Held(clause)
        return
    after = context.at((*point.history, token))
    yield Violation(
        clause,
        "free",
        "text-masked",
        causes.of_tags(context, point.history, token),
        f"after {readable(position.output)}, {context.vocabulary.show(token)} should be allowed, "
        "since no tag is open",
        "the mask lacks it",
        {"is_allowed": point.trial(token, "mask")},
        "is_allowed",
        Valid(after.output + after.must.example),
        evidence=point.evidence(masked, False, "mask"),
    )


def _plainest_first(context: CaseContext, tokens: Mask) -> list[int]:
    texts = context.vocabulary.texts
    ids = (token for token in np.flatnonzero(tokens).tolist() if token not in context.stop_ids)
    return sorted(ids, key=lambda t: (len(texts[t]), not texts[t].isalpha()))
