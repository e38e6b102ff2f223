"""Judges fresh matchers against the reference: the `special` family."""

from collections.abc import Iterator
from dataclasses import replace

from ....core.violation import Held, Observed, Ruling, Trial, Valid, Violation, WeaklyHeld
from ....core.vocabulary.tokens import readable
from . import causes
from .context import CaseContext
from .follow import Observation
from .fresh import ALLOWS, REFUSES, Fresh, Point, as_bytes, fresh_ops
from .stop import unpassed_stop_ids


def rulings(context: CaseContext, point: Point, fresh: Fresh) -> Iterator[Ruling]:
    yield from _never_text(context, point)
    yield from _padding(context, point)
    yield from _tail_bits(context, point)
    for token in point.verdicts:
        yield from _added(context, point, token, fresh)


def _never_text(context: CaseContext, point: Point) -> Iterator[Ruling]:
    clause, vocabulary, position = "special.never-text", context.vocabulary, point.position
    # Free text is unspecified. After a complete output, a special token may be meant as a stop.
    if position.awaiting or not position.incomplete:
        return
    stop_ids = {*context.stop_ids, *unpassed_stop_ids(context)}
    for token in vocabulary.ids("special"):
        text = vocabulary.texts[token]
        if token in stop_ids or position.spells(text):
            continue
        if via := point.allowed_by(token):
            shown = f"special token {vocabulary.show(token)}"
            yield _allowed(context, point, clause, token, via, shown)
        else:
            yield WeaklyHeld(clause) if position.after(text).illegal else Held(clause)


def _padding(context: CaseContext, point: Point) -> Iterator[Ruling]:
    clause = "special.padding-masked"
    padding = [t for t in context.vocabulary.ids("padding") if t not in context.stop_ids]
    if allowed := tuple(filter(point.allowed_by, padding)):
        token = context.in_focus(allowed)[0]
        via = point.allowed_by(token)
        assert via
        yield replace(
            _allowed(context, point, clause, token, via, f"padding id {token}"),
            tokens=tuple(dict.fromkeys((token, *allowed))),
            evidence=point.evidence(allowed, True, via),
        )
    elif padding:
        yield Held(clause)


def _allowed(
    context: CaseContext, point: Point, clause: str, token: int, via: str, shown: str
) -> Violation:
    return Violation(
        clause,
        clause,
        "allowed",
        causes.of_token(context, point.history, token, via),
        f"{shown} should be masked after {readable(point.position.output)}",
        f"{ALLOWS[via]} it",
        {"is_allowed": point.trial(token, via)},
        "not is_allowed",
        tokens=(token,),
        evidence=point.evidence([token], True, via),
    )


def _tail_bits(context: CaseContext, point: Point) -> Iterator[Ruling]:
    clause, size = "special.tail-bits-clear", context.vocabulary.size
    tail = point.mask[size:]
    if tail.any():
        view = "sorted(bit for bit in allowed({}) if bit >= SIZE)"
        yield Violation(
            clause,
            clause,
            "set",
            causes.of_set_up(context),
            f"after {readable(point.position.output)}, mask bits from {size} on should be 0, since "
            f"the vocabulary has {size} ids",
            f"{tail.sum()} of those {len(tail)} bits are set",
            {"stray_bits": Trial(point.trial(size, "mask").ops, view)},
            "not stray_bits",
            evidence=(Observed(point.step("mask")),),
        )
    elif len(tail):
        yield Held(clause)


def _added(context: CaseContext, point: Point, token: int, fresh: Fresh) -> Iterator[Ruling]:
    """Compares an added token with its bytes, where the reference agrees about the bytes."""
    clause, spelled = "special.added-is-text", as_bytes(context, token)
    if not spelled or (point.history, spelled) not in fresh or "accept" not in point.by_call(token):
        return
    text_taken = fresh[point.history, spelled] == len(spelled.tokens)
    after = context.at((*point.history, token))
    if not (after.promised if text_taken else after.illegal):
        return
    forced = context.profile.dialect.token_forcing and point.mask.sum() == 1
    calls = ["accept"] if forced else ["mask", "accept"]
    via = next((via for via in calls if point.by_call(token)[via] != text_taken), None)
    if not via:
        yield Held(clause) if text_taken else WeaklyHeld(clause)
        return
    yield Violation(
        clause,
        clause,
        "refused" if text_taken else "allowed",
        causes.of_added(context, token),
        f"after {readable(point.position.output)}, added token {context.vocabulary.show(token)} "
        f"should be {'allowed' if text_taken else 'masked'}, like the same text in single bytes",
        f"{(REFUSES if text_taken else ALLOWS)[via]} it",
        {
            "accepted": point.trial(token, "accept"),
            **({} if forced else {"in_mask": point.trial(token, "mask")}),
            "as_bytes": Trial(fresh_ops(point.history, spelled), f"{{}} == {len(spelled.tokens)}"),
        },
        "accepted == as_bytes" if forced else "accepted == in_mask == as_bytes",
        Valid(after.output + after.must.example) if text_taken else None,
        (token,),
        evidence=point.evidence([token], not text_taken, via),
    )


def bad_id(context: CaseContext, seen: Observation) -> Iterator[Ruling]:
    """An error counts as refusing the id. A crash is judged before this is called."""
    clause, query, size = "special.bad-id-refused", seen.query, context.vocabulary.size
    index = next((i for i, token in enumerate(query.tokens) if not 0 <= token < size), None)
    if index is None or query.op not in ("accept", "accept_batch", "validate"):
        return
    index = 0 if isinstance(seen.answer, bool) else index  # an all-or-nothing call
    if not isinstance(seen.answer, int) or seen.answer <= index:
        yield Held(clause)
        return
    yield Violation(
        clause,
        clause,
        "accepted",
        causes.of_bad_id(query, query.tokens[index]),
        f"id {query.tokens[index]} should be refused, since the vocabulary has {size} ids",
        f"{query.op} takes it",
        {"accepted": Trial(seen.ops, f"{{}} > {index}", on_error=False)},
        "not accepted",
        drawn=(seen.history + query.tokens, len(seen.history) + index),
        evidence=(Observed(seen.step),),
    )
