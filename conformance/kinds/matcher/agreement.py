"""Accounts for every bit in which two targets' masks differ, along the same outputs.

A bit counts as a violation only once a witness confirms it. It counts as a difference of dialect
only if the target that masks the token would have to allow it, but for a named narrowing.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from random import Random

import numpy as np
from msgspec.structs import replace

from ...core.check_result import CheckResult
from ...core.constraint import as_request
from ...core.operations import MatcherCase, Op
from ...core.results import Agreement
from ...core.vocabulary.tokens import Mask, Tokens, readable
from ...oracle.reference.terms import Term
from .judge.fresh import fresh_ops
from .steer import steer
from .sweep import MaskSweep

ATTEMPTS = 4  # to find a witness for one group of bits
MakeWitness = Callable[[MaskSweep, Tokens], MatcherCase]


@dataclass
class Side:
    sweep: MaskSweep
    # Checks a case, and records its violations about the given token as findings.
    judge: Callable[[MatcherCase, int], CheckResult]
    confirmed: dict[Hashable, bool] = field(default_factory=dict)

    def shows(self, case: MatcherCase, token: int) -> bool:
        return bool(self.judge(case, token).violations)


@dataclass
class Comparison:
    states: int = 0
    equal_states: int = 0
    violations: int = 0
    dialect: Counter[str] = field(default_factory=Counter)
    unexplained: int = 0
    example: str | None = None

    def add(self, one: Side, other: Side) -> None:
        for history in filter(other.sweep.points.__contains__, one.sweep.points):
            # Outside either target's dialect, nothing says which tokens must be allowed.
            if not all(side.sweep.context.at(history).promised for side in (one, other)):
                continue
            mask, second = one.sweep.mask(history), other.sweep.mask(history)
            self.states += 1
            self.equal_states += bool((mask == second).all())
            self._explain(history, mask & ~second, one, other)
            self._explain(history, second & ~mask, other, one)

    def as_result(self, targets: list[str], vocabulary: str) -> Agreement:
        by_field = dict(self.dialect.most_common())
        return Agreement(
            targets, vocabulary, self.states, self.equal_states, self.violations,
            self.dialect.total(), self.unexplained, by_field, self.example,
        )  # fmt: skip

    def _explain(self, history: Tokens, bits: Mask, allows: Side, masks: Side) -> None:
        context = masks.sweep.context
        vocab, position, stop = context.vocabulary, context.at(history), context.stop_ids[0]
        if not bits.any():
            return
        judged = vocab.ordinary.copy()
        judged[[stop, *context.reference.terms.symbols]] = True
        for token in vocab.ids("added"):  # judged here only where it depends on the dialect
            judged[token] = position.may_mask[token] and not position.must_mask[token]
        for token in np.flatnonzero(bits & ~judged).tolist():
            self._not_ordinary(history, token, allows, masks)
        bits = bits & judged

        def within(term: Term) -> Mask:
            inside = context.reference.masks.of(term).copy()
            inside[stop] = term.accepts
            return inside

        for token in np.flatnonzero(bits & ~within(position.may)).tolist():
            key = None if token == stop else allows.sweep.fault_point(position, token)
            as_text = token == stop and not position.after(vocab.texts[stop]).illegal
            witnesses = [_steered, _one_accept] if as_text else [_steered]
            self._count(allows, (*history, token), key or position.may, *witnesses)
        bits &= within(position.may)
        for token in np.flatnonzero(bits & within(position.must)).tolist():
            key = "missing", position.must, vocab.texts[token][:1]
            self._count(masks, (*history, token), key, _completed)
        bits &= ~within(position.must)
        for name, dialect in context.profile.dialect.widenings():
            if not bits.any():
                return
            due = bits & within(context.spelled_in(dialect, history, wide=False))
            self.dialect += Counter({name: int(due.sum())})
            bits &= ~due
        for token in np.flatnonzero(bits).tolist():
            self._not_modelled(history, token, allows, masks)

    def _count(self, side: Side, tokens: Tokens, key: Hashable, *witnesses: MakeWitness) -> None:
        """Bits with the same `key` go wrong at the same point, and share a witness."""
        sweep = side.sweep
        if not side.confirmed.get(key):
            side.confirmed[key] = any(
                side.shows(each(sweep, tokens), tokens[-1]) for each in witnesses
            )
        if side.confirmed[key]:
            self.violations += 1
            return
        vocab, constraint = sweep.context.vocabulary, as_request(sweep.case.constraint)[1]
        where = f"after {readable(vocab.text(tokens[:-1]))}, under {constraint}"
        self.unexplained += 1
        self.example = self.example or f"{vocab.show(tokens[-1])} {where}"

    def _not_ordinary(self, history: Tokens, token: int, allows: Side, masks: Side) -> None:
        """Special, added and padding tokens have clauses of their own."""
        context, tokens = masks.sweep.context, (*history, token)
        position, kind = context.at(history), context.vocabulary.kind(token)
        left_open = position.awaiting or not position.incomplete
        if kind == "special" and (left_open or position.spells(context.vocabulary.texts[token])):
            self.dialect["free_text"] += 1
        elif kind == "added" and position.must_mask[token]:
            self._count(masks, tokens, token, _one_accept, _completed)
        elif kind == "padding" or not position.after(context.vocabulary.texts[token]).illegal:
            self._count(allows, tokens, token, _one_accept)
        else:  # its text is illegal too: if those bytes are allowed, the grammar is at fault
            self._count(allows, tokens, (token, position.may), _steered_as_text, _one_accept)

    def _not_modelled(self, history: Tokens, token: int, allows: Side, masks: Side) -> None:
        """Where the reference is inexact, a valid output through the token shows it is legal."""
        context, tokens = masks.sweep.context, (*history, token)
        stopped = context.terminated(tokens)
        for name, dialect in [("", context.profile.dialect), *context.profile.dialect.widenings()]:
            term = context.spelled_in(dialect, tokens)
            ending = () if stopped else context.spell(term.example)
            alive = term.accepts if stopped else term is not context.reference.terms.dead
            output = tuple(t for t in (*tokens, *(ending or ())) if t not in context.stop_ids)
            if alive and ending is not None and context.is_valid(output) is not False:
                if name:
                    self.dialect[name] += 1
                    return
                if masks.shows(masks.sweep.with_outputs([(*output, *context.stop_ids)]), token):
                    self.violations += 1
                    return
        self._count(allows, tokens, tokens, _steered)


def _steered(sweep: MaskSweep, tokens: Tokens) -> MatcherCase:
    if sweep.context.terminated(tokens):
        return sweep.with_outputs([tokens])
    starts = [tokens] * ATTEMPTS
    return sweep.with_outputs(steer(sweep.target, sweep.context, starts, ATTEMPTS // 2, Random(0)))


def _steered_as_text(sweep: MaskSweep, tokens: Tokens) -> MatcherCase:
    spelled = sweep.context.spell(sweep.context.vocabulary.texts[tokens[-1]])
    return _steered(sweep, tokens[:-1] + (spelled or ()))


def _completed(sweep: MaskSweep, tokens: Tokens) -> MatcherCase:
    return sweep.with_outputs([sweep.completed(tokens)])


def _one_accept(sweep: MaskSweep, tokens: Tokens) -> MatcherCase:
    """A case that offers the last token to `accept`, for the `stop` and `special` clauses."""
    return replace(sweep.case, ops=fresh_ops(tokens[:-1], Op("accept", tokens=tokens[-1:])))
