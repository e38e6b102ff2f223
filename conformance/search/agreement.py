"""Accounts for every bit in which two targets' masks differ, along the same outputs.

A bit is a violation only once a witness has confirmed it. It is put down to a dialect only if giving
up a named narrowing of the target that masks it makes the token due.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from random import Random

import numpy as np
from msgspec.structs import replace

from ..case import Case, Op
from ..constraint import as_request
from ..judge.setting import Tokens
from ..reference.terms import Term
from ..results import Agreement
from ..vocabulary.tokens import Mask, readable
from .steer import steer
from .survey import Survey

ATTEMPTS = 4  # to find a witness for one group of bits
Shows = Callable[[Case], bool]  # whether a case shows a violation, which then is a finding


@dataclass
class Side:
    survey: Survey
    shows: Shows
    confirmed: dict[Hashable, bool] = field(default_factory=dict)


@dataclass
class Comparison:
    states: int = 0
    equal_states: int = 0
    violations: int = 0
    dialect: Counter[str] = field(default_factory=Counter)
    unexplained: int = 0
    example: str | None = None

    def add(self, one: Side, other: Side) -> None:
        for history, mask in one.survey.masks.items():
            second = other.survey.masks.get(history)
            # Past a point that either need not reach, no dialect says what is due.
            if second is None or not all(
                s.survey.setting.at(history).promised for s in (one, other)
            ):
                continue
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
        setting = masks.survey.setting
        words, position, stop = setting.vocabulary, setting.at(history), setting.stop_ids[0]
        if not bits.any():
            return
        judged = words.ordinary.copy()
        judged[[stop, *setting.reference.terms.symbols]] = True
        for token in words.ids(
            "added"
        ):  # unless it is surely text or surely not, a dialect decides
            judged[token] = position.may_mask[token] and not position.must_mask[token]
        for token in np.flatnonzero(bits & ~judged).tolist():
            self._not_ordinary(history, token, allows, masks)
        bits = bits & judged

        def within(term: Term) -> Mask:
            inside = setting.reference.masks.of(term).copy()
            inside[stop] = term.accepts
            return inside

        for token in np.flatnonzero(bits & ~within(position.may)).tolist():
            key = None if token == stop else allows.survey.fault_point(position, token)
            self._count(history, token, allows, ("stray", key or position.may), self._stray)
        bits &= within(position.may)
        for token in np.flatnonzero(bits & within(position.must)).tolist():
            key = "missing", position.must, words.texts[token][:1]
            self._count(history, token, masks, key, self._missing)
        bits &= ~within(position.must)
        for name, dialect in setting.profile.dialect.widenings():
            if not bits.any():
                return
            due = bits & within(setting.spelled_in(dialect, history, wide=False))
            self.dialect += Counter({name: int(due.sum())})
            bits &= ~due
        for token in np.flatnonzero(bits).tolist():
            self._not_modelled(history, token, allows, masks)

    def _count(
        self,
        history: Tokens,
        token: int,
        side: Side,
        key: Hashable,
        witness: Callable[[Side, Tokens], bool],
    ) -> None:
        if not side.confirmed.get(key):
            side.confirmed[key] = witness(side, (*history, token))
        if side.confirmed[key]:
            self.violations += 1
        else:
            self._give_up(history, token, side)

    def _give_up(self, history: Tokens, token: int, side: Side) -> None:
        setting = side.survey.setting
        self.unexplained += 1
        self.example = self.example or (
            f"{setting.vocabulary.show(token)} after {readable(setting.at(history).output)}, "
            f"under {as_request(setting.case.constraint)[1]}"
        )

    @staticmethod
    def _stray(side: Side, tokens: Tokens) -> bool:
        survey = side.survey
        if survey.setting.terminated(tokens):
            return side.shows(survey.with_outputs([tokens]))
        outputs = steer(
            survey.target, survey.setting, [tokens] * ATTEMPTS, ATTEMPTS // 2, Random(0)
        )
        return side.shows(survey.with_outputs(outputs))

    @staticmethod
    def _missing(side: Side, tokens: Tokens) -> bool:
        return side.shows(side.survey.with_outputs([side.survey.completed(tokens)]))

    def _not_ordinary(self, history: Tokens, token: int, allows: Side, masks: Side) -> None:
        """Special, added and padding tokens have clauses of their own, on either side."""
        setting = allows.survey.setting
        position, kind = setting.at(history), setting.vocabulary.kind(token)
        if kind == "special" and (
            position.awaiting
            or not position.incomplete
            or position.spells(setting.vocabulary.texts[token])
        ):
            self.dialect["free_text"] += 1
            return

        def witness(side: Side, tokens: Tokens) -> bool:
            ops = (
                Op("new"),
                *[Op("accept", tokens=history)] * bool(history),
                Op("mask"),
                Op("accept", tokens=(token,)),
            )
            return side.shows(replace(side.survey.case, ops=ops))

        due = kind == "added" and not position.after_token(token).illegal
        self._count(history, token, masks if due else allows, (kind, token), witness)

    def _not_modelled(self, history: Tokens, token: int, allows: Side, masks: Side) -> None:
        """Where the reference errs, the token is due if the judge finds a valid way on from it."""
        setting, tokens = masks.survey.setting, (*history, token)
        for name, dialect in [("", setting.profile.dialect), *setting.profile.dialect.widenings()]:
            term = setting.spelled_in(dialect, tokens)
            ending = () if setting.terminated(tokens) else setting.spell(term.example)
            alive = (
                term.accepts
                if setting.terminated(tokens)
                else term is not setting.reference.terms.dead
            )
            output = tuple(t for t in (*tokens, *(ending or ())) if t not in setting.stop_ids)
            if alive and ending is not None and setting.is_valid(output) is not False:
                if name:
                    self.dialect[name] += 1
                    return
                if masks.shows(masks.survey.with_outputs([(*output, *setting.stop_ids)])):
                    self.violations += 1
                    return
        self._count(history, token, allows, ("stray", tokens), self._stray)
