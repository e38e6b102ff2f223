"""Judges a matcher against a fresh one: the `draft` and `state` families, and parts of others."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ....core.faults import Impact
from ....core.operations import AT_ONCE, Op
from ....core.violation import Held, Observed, Ruling, Trial, Violation, WeaklyHeld, bits_at
from ....core.vocabulary.tokens import readable
from ....oracle.reference.masks import unpack
from ....targets.transcript import Answer, Raised, wordless
from . import causes
from .context import CaseContext
from .follow import Observation
from .fresh import JUMPS, MASK, Fresh, control, fresh_ops


def against_fresh(context: CaseContext, seen: Observation, fresh: Fresh) -> Iterator[Ruling]:
    query, asked = seen.query, control(context, seen)
    if "invalid" in map(context.vocabulary.kind, query.tokens):
        return
    must_succeed = asked is None or query.op in JUMPS
    if query.op == "rollback" and query.count <= len(seen.history):
        must_succeed = True
    if must_succeed and isinstance(seen.answer, Raised):
        traits = causes.of_op(query) | causes.of_draft(context, seen.history, query) | {"error"}
        trials = {"used": Trial(seen.ops, on_error="error")}
        wanted, got = f"{query.op} should succeed", _describe(context, seen, seen.answer)
        yield _differs(seen, traits, wanted, got, trials, 'used != "error"')
    elif asked and (seen.history, asked) in fresh:
        expected = fresh[seen.history, asked]
        if query.op in AT_ONCE:
            yield from _against_steps(context, seen, fresh_ops(seen.history, asked), expected)
        else:
            yield from _against_same(context, seen, expected)


def _against_same(context: CaseContext, seen: Observation, expected: Answer) -> Iterator[Ruling]:
    raised = [isinstance(answer, Raised) for answer in (seen.answer, expected)]
    if all(raised) and seen.query.op != "rollback":
        return  # no answer, so nothing to compare
    masks, differing = seen.query == MASK and not any(raised), []
    if masks:  # bits past the vocabulary have a clause of their own
        size = context.vocabulary.size
        differing = np.flatnonzero((unpack(seen.answer) != unpack(expected))[:size]).tolist()
    if seen.answer == expected or all(raised) or (masks and not differing):
        yield from map(Held, causes.clauses_of(seen.traits))
        return
    token, drawn = None, None
    impact: Impact | None = "failed-request" if raised[0] else None
    wanted, got = (_describe(context, seen, answer) for answer in (expected, seen.answer))
    if masks:
        token = min(
            context.in_focus(differing), key=lambda t: not context.vocabulary.text([t]).isalnum()
        )
        shown = context.vocabulary.show(token)
        wanted, got = (f"the mask {verb} {shown}" for verb in ("allows", "lacks"))
        if unpack(seen.answer)[token]:
            wanted, got = got, wanted
        impact = "invalid-output" if unpack(seen.answer)[differing].any() else "lost-output"
        if differing[1:]:
            got += f", and differs in {len(differing) - 1} more of its bits"
        drawn = (*seen.history, token), len(seen.history)
    on_error = "error" if any(raised) else None
    row = "" if seen.row is None else f"[{seen.row}]"
    trials = {
        "used": Trial(seen.ops, "{}" + row, on_error, token),
        "fresh": Trial(fresh_ops(seen.history, seen.query), "{}", on_error, token),
    }
    output = readable(context.at(seen.history).output)
    ended = " and a stop id" if context.terminated(seen.history) else ""
    wanted = f"after {output}{ended}, it should answer like a fresh matcher, where {wanted}"
    got = got if seen.row is None else f"in row {seen.row}, {got}"
    violation = replace(
        _differs(seen, frozenset(), wanted, got, trials, "used == fresh"),
        drawn=drawn,
        impact=impact,
    )
    yield (
        replace(violation, evidence=(Observed(seen.step, bits_at(differing)),))
        if masks
        else violation
    )


def _against_steps(
    context: CaseContext, seen: Observation, control_ops: tuple[Op, ...], steps: Answer
) -> Iterator[Ruling]:
    """Tokens given in one call, against the same tokens accepted one at a time."""
    query, answer = seen.query, seen.answer
    if isinstance(steps, Raised) or not context.all_legal(seen.history, query.tokens[:steps]):
        return  # the single accepts are wrong, which other checks report
    count, holds = answer, "used == fresh"
    if isinstance(answer, Raised):
        count, holds = None, 'used != "error"'
    elif isinstance(answer, bool):  # all or nothing
        whole = len(context.through_stop(query.tokens))
        count = whole if answer else min(steps, whole - 1)
        holds = f"used == (fresh == {whole})"
    traits = causes.of_batch(context, seen.history, query, steps, count, answer is False)
    if count == steps:
        yield from map(Held, causes.clauses_of(seen.traits | traits))
        # Also reached: the clauses that an error, or a disagreement on a stop id, would violate.
        failing = causes.of_batch(context, seen.history, query, steps, None, False)
        yield from map(WeaklyHeld, causes.clauses_of(failing))
        if not set(context.stop_ids).isdisjoint(query.tokens[: steps + 1]):
            yield WeaklyHeld("stop.answers-agree")
        return
    trials = {
        "used": Trial(seen.ops, on_error="error" if count is None else None),
        "fresh": Trial(control_ops),
    }
    shown = context.vocabulary.show(*query.tokens)
    wanted = f"of the tokens {shown}, {query.op} should accept {steps}, as single accepts do"
    got = _describe(context, seen, answer) if count is None else f"it accepts {count}"
    if isinstance(answer, bool):
        got = f"it {'accepts' if answer else 'refuses'} the whole batch"
    agreed = steps if count is None else min(steps, count)
    drawn = seen.history + query.tokens, len(seen.history) + agreed
    yield replace(_differs(seen, traits, wanted, got, trials, holds), drawn=drawn)


def _differs(
    seen: Observation,
    traits: frozenset[str],
    expected: str,
    observed: str,
    trials: dict[str, Trial],
    holds: str,
) -> Violation:
    traits |= seen.traits
    clause = [*causes.clauses_of(traits), "state.mask-is-pure"][0]
    evidence = (Observed(seen.step, answer=repr(wordless(seen.answer))),)
    about = clause, "fresh", "differs", traits
    return Violation(*about, expected, observed, trials, holds, evidence=evidence)


def _describe(context: CaseContext, seen: Observation, answer: Answer) -> str:
    query = seen.query
    if isinstance(answer, Raised):
        return f"{query.op} fails with {answer.message}"
    if query.op == "accept":
        return f"accept {'takes' if answer else 'refuses'} {context.vocabulary.show(*query.tokens)}"
    if query.op in ("rollback", "mask"):
        return f"{query.op} succeeds"
    return f"{query.op} gives {answer!r}"
