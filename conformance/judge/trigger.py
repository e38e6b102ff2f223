"""Judges fresh matchers against the reference: free text before a trigger, and none after it."""

from collections.abc import Iterator

import numpy as np

from ..constraint import Tags
from ..vocabulary.tokens import Mask, readable
from . import causes
from .fresh import Spot
from .setting import Setting
from .violation import Doomed, Held, Ruling, Valid, Violation


def rulings(setting: Setting, spot: Spot) -> Iterator[Ruling]:
    if isinstance(setting.case.constraint, Tags):
        yield from _enforced(setting, spot)
        yield from _free(setting, spot)


def _enforced(setting: Setting, spot: Spot) -> Iterator[Ruling]:
    """Only plain ASCII is evidence, so that a fault in UTF-8 handling is not laid on triggers."""
    position = spot.position
    if not position.between_characters:
        return
    illegal = setting.vocabulary.ordinary_ascii & ~position.may_mask
    token = _plainest(setting, illegal & spot.mask[: len(illegal)])
    again = len(position.triggers) > (0 if position.awaiting else 1)
    clause = "trigger.rearms" if again else "trigger.enforced-after"
    if token is None:
        yield from [Held(clause)] if illegal.any() else []
        return
    yield Violation(
        clause,
        "enforced",
        "unconstrained",
        causes.of_tags(setting, spot.history, token),
        f"after {readable(position.output)}, {setting.vocabulary.show(token)} is masked, since "
        "the tag that the trigger opens cannot go on that way",
        "the mask allows it",
        {"is_allowed": spot.trial(token, "mask")},
        "not is_allowed",
        Doomed((*spot.history, token)),
    )


def _free(setting: Setting, spot: Spot) -> Iterator[Ruling]:
    position = spot.position
    if not (position.awaiting and position.complete):
        return
    due = setting.vocabulary.ordinary & position.must_mask
    token = _plainest(setting, due & ~spot.mask[: len(due)])
    clause = "trigger.rearms" if position.triggers else "trigger.free-before"
    if token is None:
        yield Held(clause)
        return
    after = setting.at((*spot.history, token))
    yield Violation(
        clause,
        "free",
        "text-masked",
        causes.of_tags(setting, spot.history, token),
        f"after {readable(position.output)}, {setting.vocabulary.show(token)} is allowed, since "
        "no tag is open",
        "the mask lacks it",
        {"is_allowed": spot.trial(token, "mask")},
        "is_allowed",
        Valid(after.output + after.must.example),
    )


def _plainest(setting: Setting, tokens: Mask) -> int | None:
    texts = setting.vocabulary.texts
    ids = (token for token in np.flatnonzero(tokens).tolist() if token not in setting.stop_ids)
    return min(ids, key=lambda t: (len(texts[t]), not texts[t].isalpha()), default=None)
