"""Engines with one fault each. `SEEDED` says which clause has to catch which."""

import ctypes

from correct import Matcher
from correct_engine import Engine

from conformance.kinds.engine.case import END_THINK, EOS

SEEDED = {}


def breaks(*clauses):
    def register(fault):
        SEEDED[fault.__name__] = clauses
        return fault

    return register


@breaks("stop.masked-until-complete", "stop.every-id-ends")
class TellsOnlyTheEos(Engine):
    def matcher(self, request):
        return Matcher(request.grammar, [self.scenario["eos"]])


@breaks("draft.rows-match-positions")
class BonusIsUnmasked(Engine):
    def masks(self, request, draft):
        masks = super().masks(request, draft)
        return [*masks[:-1], None] if draft else masks


@breaks("admit.order-independent")
class FirstKindWins(Engine):
    def admit(self, request):
        admitted, first = super().admit(request), self.requests[0].constraint
        if self.scenario["in_turn"] and request.constraint[0] != first[0]:
            request.grammar = None
        return admitted


@breaks("reasoning.free-until-end")
class NeverGates(Engine):
    def gate(self, request, tokens):
        return 0


@breaks("reasoning.enforced-after-end")
class DraftsCrossTheMarker(Engine):
    def gate(self, request, tokens):
        in_draft = END_THINK in tokens and END_THINK not in request.tokens
        return super().gate(request, request.tokens if in_draft else tokens)


@breaks("reasoning.hint-honoured")
class IgnoresThePrompt(Engine):
    def has_reasoned(self, request):
        return request.reasoning_ended


@breaks("reasoning.hint-survives")
class RenderDropsTheHint(Engine):
    def has_reasoned(self, request):
        return not (request.route and request.rendered) and super().has_reasoned(request)


@breaks("finish.stop-means-valid")
class LosesTheLastCharacter(Engine):
    def text(self, request):
        ended = request.constraint and request.reply["finish"] == "stop"
        return super().text(request)[: -1 if ended else None]


@breaks("finish.length-is-reported")
class CutLooksLikeAStop(Engine):
    def ending(self, request):
        ending = super().ending(request)
        return ending and {**ending, "finish": "stop"}


@breaks("finish.stop-string-is-reported")
class HidesTheStopString(Engine):
    def ending(self, request):
        return {**super().ending(request), "stop_reason": None}


@breaks("finish.cancel-is-clean")
class CancelledLooksFinished(Engine):
    def cancel(self, request):
        request.reply.update(finish="stop", cancelled=True)


@breaks("finish.requests-isolated")
class BorrowsItsNeighboursGrammar(Engine):
    def masks(self, request, draft):
        request.grammar = request.grammar or self.requests[request.number - 1].grammar
        return super().masks(request, draft)


@breaks("finish.options-survive")
class DiesPastTheStop(Engine):
    def step(self, request):
        if set(request.tokens).intersection(request.stops):
            ctypes.string_at(0)
        super().step(request)


@breaks("stop.allowed-when-complete")
class TellsOnlyTheListedStopIds(Engine):
    def matcher(self, request):
        return Matcher(request.grammar, request.stops[not self.scenario["lists_eos"] :])


@breaks("finish.options-survive")
class BiasOverwritesTheMask(Engine):
    def mask(self, request, tokens):
        mask, pushed = super().mask(request, tokens), (t for t, by in request.bias if by > 0)
        bits = mask and int.from_bytes(mask, "little") | sum(1 << t for t in pushed if t < EOS)
        return mask and bits.to_bytes(len(mask), "little")


@breaks("finish.options-survive")
class MinTokensLeavesNothing(Engine):
    def mask(self, request, tokens):
        mask = super().mask(request, tokens)
        if mask and len(tokens) < request.min_tokens:
            return (int.from_bytes(mask, "little") & ~(1 << EOS)).to_bytes(len(mask), "little")
        return mask


class StopsWhereItCannotCompile(Engine):
    """Its matcher for a string has failed, and allows only the eos."""

    def mask(self, request, tokens):
        failed = request.constraint and '"string"' in request.constraint[1]
        return (1 << EOS).to_bytes(40, "little") if failed else super().mask(request, tokens)


class AllowsTheEosAnywhere(Engine):
    def mask(self, request, tokens):
        mask = super().mask(request, tokens)
        return mask and (int.from_bytes(mask, "little") | 1 << EOS).to_bytes(len(mask), "little")


class RefusesASecondKind(Engine):
    def compile(self, request):
        if self.scenario["in_turn"] and request.constraint[0] != self.requests[0].constraint[0]:
            raise ValueError("one kind for each engine")
        return super().compile(request)


class RefusesEveryConstraint(Engine):
    def compile(self, request):
        raise ValueError("no")


class Moved(Engine):
    """A release that its adapter no longer fits."""

    def step(self, request):
        self.model.renamed()


class MovedWhereConstraintsGo(Engine):
    def compile(self, request):
        return self.vocabulary.renamed
