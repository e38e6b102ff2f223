"""Replaying a reply's tokens on each backend, and building a stored case from them."""

from collections.abc import Iterator
from itertools import takewhile

from msgspec.structs import replace

from ...campaign.stored import CaseFile
from ...core.constraint import Constraint, Json, Raw, Regex, as_request, ecma, features
from ...core.constraint.pattern import Either
from ...core.contract import CLAUSES
from ...core.errors import UnavailableError, UsageError
from ...core.operations import MatcherCase, Op, StopIdSource
from ...core.vocabulary import Model
from ...core.vocabulary.tokens import readable
from ...kinds.matcher.check import check_case
from ...kinds.matcher.judge.fresh import MASK, fresh_ops
from ...kinds.registry import validate
from ...oracle.reference.masks import unpack
from ...targets import Target
from ...targets.transcript import explain
from .reply import Reply
from .report import Cause, LastMask
from .rules import ANY_JSON

SAMPLE = 6


class Replay:
    def __init__(self, reply: Reply, model: Model) -> None:
        """Raises `UnavailableError` where there is nothing to replay."""
        assert reply.vocab
        self._reply, self._vocab = reply, reply.vocab
        stop_id, tokens = reply.stop_id, _of_document(reply)
        ended = [] if stop_id is None or stop_id >= self._vocab.size else [stop_id]
        if tokens[-1:] != ended:
            tokens += ended
        if not tokens:
            raise UnavailableError("its document has no tokens")
        *self._before, self.last = tokens
        requested = (t for t in reply.request.stop_ids if 0 <= t < self._vocab.size)
        stop_ids = tuple(dict.fromkeys([*self._vocab.stop_ids, *requested, *ended]))
        ops = fresh_ops(tuple(self._before), MASK)
        self._case = MatcherCase(model, stop_ids, "tokenizer", _constraint(reply), ops)

    def masks(self, target: Target) -> Iterator[LastMask]:
        routes: list[StopIdSource] = ["default", *list(target.profile.stop_routes)[:1]]
        return (self._mask(target, replace(self._case, stop_id_source=route)) for route in routes)

    def stored(
        self, cause: Cause, masks: list[LastMask], targets: list[Target]
    ) -> CaseFile[MatcherCase]:
        case, clause = self._case, "stop.masked-until-complete"
        leaky = {each.told for each in masks if each.allows_last}
        if cause == "not-enforced":
            case, clause = self._as_whole_output(targets)
        elif self._reply.document.state == "valid":
            clause = "stop.allowed-when-complete"
        elif cause == "stop-id" and leaky == {False} and self._vocab.kind(self.last) == "special":
            case, clause = replace(case, stop_id_source="default"), "stop.default-loading"
        try:
            validate(case, clause)
        except UsageError as error:
            opening = self._vocab.spell(b'"a', case.stop_ids)
            if not (opening and cause == "stop-id" and self._reply.document.in_string):
                raise UnavailableError(str(error)) from error
            # Any open string shows the same leak.
            case = replace(case, constraint=Json({"type": "string"}), ops=fresh_ops(opening, MASK))
        return CaseFile(1, clause, cause, case, CLAUSES[clause].level)

    def _as_whole_output(self, targets: list[Target]) -> tuple[MatcherCase, str]:
        case = self._case
        output = [t for t in (*self._before, self.last) if t not in case.stop_ids]
        if len(text := tuple(takewhile(self._vocab.is_text, output))) < len(output):
            return replace(case, ops=fresh_ops(text, MASK)), "special.never-text"
        case = replace(case, ops=(Op("decode", tokens=(*output, case.stop_ids[0])),))
        affordable = filter(self._can_compile, targets)
        results = (check_case(each, case, patient=True, minimal=True) for each in affordable)
        return case, next((v.clause for each in results for v in each.violations), "mask.sound")

    def _can_compile(self, target: Target) -> bool:
        costs = features.costs(self._case.constraint) - {"large"}
        return costs.isdisjoint(target.profile.costly)

    def _mask(self, target: Target, case: MatcherCase) -> LastMask:
        mask, vocab = LastMask(target.release, case.stop_id_source != "default"), self._vocab
        if not self._can_compile(target):
            return replace(mask, problem="it takes too long to compile such a constraint")
        match target.play(case, case.ops, patient=True):
            case [_, int(taken), *_] if self._before[taken:]:
                refused = vocab.show(self._before[taken])
                return replace(mask, problem=f"it refuses token {taken + 1}, {refused}")
            case [None, bytes(bits)] | [None, int(), bytes(bits)]:
                allowed = unpack(bits)[: vocab.size]
                ids = allowed.nonzero()[0].tolist()
                return replace(
                    mask,
                    allowed=len(ids),
                    sample=[readable(vocab.texts[token]) for token in ids[:SAMPLE]],
                    allows_last=bool(allowed[self.last]),
                    stop_ids_allowed=[token for token in case.stop_ids if allowed[token]],
                )
            case failed:
                return replace(mask, problem=explain(failed))


def _of_document(reply: Reply) -> list[int]:
    """The reply's tokens, without those of any reasoning or markup before its document."""
    vocab, start = reply.vocab, reply.document.text.rstrip("\ufffd").encode()
    assert vocab
    texts = [vocab.texts[token] if vocab.is_text(token) else b"" for token in reply.tokens]
    if (offset := b"".join(texts).rfind(start) if start else 0) < 0:
        raise UnavailableError("its tokens do not spell its document")
    skipped = 0
    while offset > 0 and (offset := offset - len(texts[skipped])) >= 0:
        skipped += 1
    return reply.tokens[skipped:]


def _constraint(reply: Reply) -> Constraint:
    document = reply.document
    if document.assumed:
        return ANY_JSON
    if document.rule and not isinstance(document.rule, Raw):
        return document.rule
    kind, text = as_request(document.rule or ANY_JSON)
    if kind == "regex" and (parts := tuple(each.pattern for each in ecma.read(text) or ())):
        return Regex(Either(parts) if parts[1:] else parts[0])
    raise UnavailableError("it has no JSON schema, choice or plain regex")
