"""Judges jump-forward text and tokens, against the target's own masks along them."""

from collections.abc import Iterator

import numpy as np

from ....core.operations import Op
from ....core.violation import Held, Observed, Ruling, Trial, Violation, WeaklyHeld
from ....core.vocabulary.tokens import Tokens, readable
from ....oracle.reference.masks import unpack
from ....targets.transcript import Raised
from . import causes
from .context import CaseContext
from .follow import Observation
from .fresh import JUMPS, MASK, Fresh, along_forced_text, fresh_ops, jump_of

CLAUSE = "state.forced-text-is-forced"


def rulings(context: CaseContext, seen: Observation, fresh: Fresh) -> Iterator[Ruling]:
    text, accepting = jump_of(context, seen)
    answered = seen.query.op in JUMPS and not isinstance(seen.answer, Raised)
    if not answered or fresh.get((seen.history, seen.query)) != seen.answer:
        return  # a difference from a fresh matcher is for `state` to report
    yield WeaklyHeld(CLAUSE)  # even if it forces nothing
    count = len(accepting.tokens) if accepting else 0
    if accepting and fresh.get((seen.history, accepting), count) != count:
        yield _refused(context, seen, accepting)
        return
    for history, rest in along_forced_text(context, seen.history, text):
        if not isinstance(mask := fresh.get((history, MASK)), bytes):
            continue
        if (token := _alternative(context, history, mask, rest)) is None:
            yield Held(CLAUSE)
            continue
        shown = context.vocabulary.show(token)
        yield Violation(
            CLAUSE,
            "forced",
            "not-forced",
            _traits(context, seen),
            f"after {readable(context.at(seen.history).output)}, the jump-forward text should have "
            f"at most {len(text) - len(rest)} bytes, since the mask then also allows {shown}",
            f"the jump-forward text is {readable(text)}",
            {
                "jump": Trial(fresh_ops(seen.history, seen.query)),
                "choice": Trial(fresh_ops(history, MASK), bit=token),
            },
            f"not (choice and jump[:{len(seen.answer)}] == {seen.answer!r})",
            evidence=(Observed(seen.step, answer=(text, rest)),),
        )
        return


def _alternative(context: CaseContext, history: Tokens, mask: bytes, rest: bytes) -> int | None:
    """An allowed token that departs from the text. An illegal one is the mask's fault: skip it."""
    texts = context.vocabulary.texts
    departing = (
        token
        for token in np.flatnonzero(unpack(mask)).tolist()
        if context.legal(history, token)
        if token in context.stop_ids or not texts[token].startswith(rest[: len(texts[token])])
    )
    return next(departing, None)


def _refused(context: CaseContext, seen: Observation, accepting: Op) -> Violation:
    return Violation(
        CLAUSE,
        "forced",
        "refused",
        _traits(context, seen),
        f"after {readable(context.at(seen.history).output)}, accept should take the forced tokens",
        f"jump-forward gives {context.vocabulary.show(*accepting.tokens)}, and accept refuses one",
        {
            "jump": Trial(fresh_ops(seen.history, seen.query)),
            "taken": Trial(fresh_ops(seen.history, accepting), on_error=False),
        },
        f"jump != {seen.answer!r} or taken == {len(accepting.tokens)}",
        evidence=(Observed(seen.step, answer=accepting.tokens),),
    )


def _traits(context: CaseContext, seen: Observation) -> frozenset[str]:
    return causes.of_set_up(context) | (causes.of_op(seen.query) - {"jump-forward"})
