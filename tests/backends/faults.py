"""Backends with one fault each. `SEEDED` says which clause has to catch which."""

import copy
import ctypes
import sys
import time

import numpy as np
from correct import Matcher, State
from msgspec.structs import replace
from parsing import parse

from conformance.core.constraint import Choice, Json
from conformance.core.constraint.pattern import Either, Repeat, Sequence
from conformance.core.constraint.schema import without
from conformance.core.constraint.tree import nodes, rewrite

SEEDED = {}


def breaks(*clauses):
    def register(fault):
        SEEDED[fault.__name__] = list(clauses)
        return fault

    return register


class WrongMask(Matcher):
    """Sets the bits of `tokens()` to `value()`, for mask and accept alike."""

    def allowed(self):
        allowed = super().allowed()
        allowed[self.tokens()] = self.value()
        return allowed

    def value(self):
        return False


class AsText(WrongMask):
    def value(self):
        return (
            self.position.must_mask[self.tokens()] | super(WrongMask, self).allowed()[self.tokens()]
        )

    def of_kind(self, kind):
        return [token for token in self.stop_ids if self.vocabulary.kind(token) == kind]


@breaks("stop.masked-until-complete")
class OrdinaryStopIsText(AsText):
    def tokens(self):
        return self.of_kind("ordinary")


@breaks("stop.masked-until-complete", "stop.default-loading")
class KernelSkipsHighIds(Matcher):
    """Its masks are right, so only sampling can show this."""

    @staticmethod
    def apply_mask(logits, bitmask):
        Matcher.apply_mask(logits[:, :256], bitmask)


@breaks("stop.allowed-when-complete")
class CannotStopWhileItCouldGoOn(WrongMask):
    def tokens(self):
        return self.stop_ids[:1] if self.position.must.moves and not self.position.awaiting else []


@breaks("stop.every-id-ends")
class OnlyFirstStopEnds(WrongMask):
    def tokens(self):
        return self.stop_ids[1:]


@breaks("stop.default-loading")
class UntoldSpecialsAreText(AsText):
    def tokens(self):
        return [token for token in self.vocabulary.ids("special") if token not in self.stop_ids]


@breaks("stop.answers-agree")
class StopCannotBeAccepted(Matcher):
    def accept(self, token):
        return token not in self.stop_ids and super().accept(token)


@breaks("special.never-text")
class SpecialsAreText(UntoldSpecialsAreText):
    pass


@breaks("special.padding-masked")
class PaddingAllowed(WrongMask):
    def tokens(self):
        return self.vocabulary.ids("padding")[-1:]

    def value(self):
        return True


@breaks("special.tail-bits-clear")
class TailBitsSet(Matcher):
    def mask(self):
        tail = np.ones(-self.vocabulary.size % 32, bool)
        return np.packbits(np.append(self.allowed(), tail), bitorder="little").tobytes()


@breaks("special.added-is-text")
class AddedIsSpecial(WrongMask):
    def tokens(self):
        return [token for token in self.vocabulary.ids("added") if token not in self.stop_ids]


@breaks("special.bad-id-refused")
class IdsWrapAround(Matcher):
    def accept(self, token):
        return super().accept(token % 2**32 % self.vocabulary.size) or (
            token < 0 and super().accept(token + self.vocabulary.size)
        )


@breaks("draft.batch-equals-steps")
class BatchStopsAtThree(Matcher):
    def accept_batch(self, tokens):
        return self.take(tokens if set(tokens) & set(self.stop_ids) else tokens[:3])


@breaks("draft.ends-at-stop")
class BatchPastStopFails(Matcher):
    def accept_batch(self, tokens):
        count = self.take(tokens)
        if self.terminated and count < len(tokens):
            raise RuntimeError("already terminated")
        return count


@breaks("draft.ends-at-stop")
class BatchPastStopIsRefused(Matcher):
    def accept_batch(self, tokens):
        return self.validate(tokens) == len(tokens) and self.take(tokens) == len(tokens)


@breaks("draft.ends-at-stop")
class AcceptAllPastStopFails(Matcher):
    def accept_all(self, tokens):
        return self.take(tokens) == len(tokens)


@breaks("trigger.awaiting-is-not-terminated")
class AcceptAllTakesAnythingWhileAwaiting(Matcher):
    def accept_all(self, tokens):
        awaiting = self.position.awaiting
        return super().accept_all(tokens) or awaiting


@breaks("draft.validate-is-pure")
class ValidateCommits(Matcher):
    def validate(self, tokens):
        return self.take(tokens)


@breaks("draft.rejection-keeps-state")
class RefusalStepsBack(Matcher):
    def accept(self, token):
        accepted = super().accept(token)
        if not accepted and not self.terminated and len(self.states) > 1:
            self.states[-1] = self.states[-2]
        return accepted


@breaks("draft.rows-match-positions")
class BonusRowRepeats(Matcher):
    def draft_masks(self, tokens, parents):
        rows = super().draft_masks(tokens, parents)
        return [*rows[:-1], rows[parents[-1] + 1]]


@breaks("state.rollback-restores")
class RollbackIgnoresStop(Matcher):
    def rollback(self, count):
        super().rollback(count + (self.terminated and count + 1 < len(self.states)))


@breaks("state.reset-is-fresh")
class ResetKeepsHistory(Matcher):
    def reset(self):
        self.states.append(State(self.grammar.start))


@breaks("state.mask-is-pure")
class MaskIsCached(Matcher):
    cached = None

    def mask(self):
        self.cached = self.cached or super().mask()
        return self.cached


@breaks("state.copies-independent")
class ForkSharesState(Matcher):
    def fork(self):
        return copy.copy(self)


@breaks("state.copies-independent")
class SharedCallUsesFirstMask(Matcher):
    @staticmethod
    def mask_together(matchers):
        return [matchers[0].mask()] * len(matchers)


@breaks("state.copies-independent")
class SharedCallMixesUpTokens(Matcher):
    @staticmethod
    def accept_together(matchers, tokens):
        return Matcher.accept_together(matchers, tokens[::-1])


@breaks("state.masks-agree")
class OtherCallLagsBehind(Matcher):
    def mask_otherwise(self):
        earlier = self.copy()
        earlier.states = self.states[:-1] or self.states
        return [earlier.mask()]


@breaks("state.forced-text-is-forced")
class JumpsByAControlToken(Matcher):
    def forced_tokens(self):
        return [token for token in self.vocabulary.ids("special") if token not in self.stop_ids][:1]


@breaks("state.round-trips")
class ReloadLosesHistory(Matcher):
    def reload(self):
        other = self.copy()
        del other.states[:-1]
        return other


@breaks("state.forced-text-is-forced")
class ForcesAnExample(Matcher):
    def forced_text(self):
        return self.position.must.example


@breaks("state.answers-in-time")
class Segfaults(Matcher):
    def reset(self):
        print(time.strftime("[%X]"), "last words", file=sys.stderr, flush=True)
        ctypes.string_at(0)


@breaks("trigger.free-before")
class PartialTriggerCommits(WrongMask):
    def tokens(self):
        committed = self.position.awaiting and self.position.output.endswith(b"<")
        return self.vocabulary.spellings[b"z"] if committed else []


@breaks("trigger.enforced-after")
class MissesSplitTrigger(Matcher):
    def accept(self, token):
        before = self.position
        accepted = super().accept(token)
        if accepted and before.awaiting and not self.position.awaiting:
            text = self.vocabulary.texts[token].decode(errors="replace")
            if not any(trigger in text for trigger in before.reference.constraint.triggers):
                self.states[-1] = State(self.grammar.start)
        return accepted


@breaks("trigger.awaiting-is-not-terminated")
class AwaitingCountsAsTerminated(Matcher):
    """The tempting fix for batches that terminate: "if terminated, accept everything"."""

    def accept_batch(self, tokens):
        if self.position.awaiting:
            count = self.take(tokens)
            return count if self.terminated else len(tokens)
        return self.take(tokens)


@breaks("trigger.enforced-after", "trigger.free-before")
class AwaitingAcceptsEverything(Matcher):
    """The same fix, in an engine that sends single tokens down that path too."""

    def accept(self, token):
        text = self.vocabulary.is_text(token) and token not in self.stop_ids
        if self.position.awaiting and text:
            self.states.append(self.states[-1])
            return True
        return super().accept(token)


@breaks("trigger.enforced-after")
class AcceptNeverRefusesInTags(Matcher):
    """Its masks are right."""

    def accept(self, token):
        inside = self.position.triggers and not self.position.awaiting and not self.terminated
        text = self.vocabulary.kind(token) == "ordinary" and token not in self.stop_ids
        return super().accept(token) or bool(inside and text)

    def accept_text(self, text):
        raise NotImplementedError


@breaks("trigger.rearms")
class StaysTriggeredAfterRollback(Matcher):
    def rollback(self, count):
        before = self.position
        super().rollback(count)
        if len(self.position.triggers) < len(before.triggers):
            self.states[-1] = State(before)


@breaks("trigger.rearms")
class OnlyOneTag(Matcher):
    def allowed(self):
        if self.position.awaiting and self.position.triggers:
            return np.isin(np.arange(self.vocabulary.size), self.stop_ids)
        return super().allowed()

    def accept_text(self, text):
        raise NotImplementedError


@breaks("trigger.shapes-agree")
class ShapesDifferOnStrayBytes(Matcher):
    """Either reading of a token that *may* has and *must* lacks is fine, but not one of each."""

    def allowed(self):
        allowed = super().allowed()
        if self.grammar.kind == "format_tags" and self.position.awaiting:
            allowed[self.vocabulary.spellings[b"\xff"]] = True
        return allowed


class LeaksAfterAPassword(SpecialsAreText):
    """No search will find this."""

    def tokens(self):
        return super().tokens() if self.position.output.endswith(b"open sesame") else []


class StuckAfterAPassword(WrongMask):
    def tokens(self):
        return slice(None) if self.position.output.endswith(b"open sesame") else []


class LeaksInLargeVocabularies(SpecialsAreText):
    def tokens(self):
        return super().tokens() if self.vocabulary.size > 1000 else []


class MaskRaises(Matcher):
    apply_mask = staticmethod(Matcher.apply_mask)  # so that nothing else is lacking

    def mask(self):
        raise RuntimeError("internal error")


class NeverStops(WrongMask):
    def tokens(self):
        return self.stop_ids if self.position.must.moves else []


class SlipsInsideStrings(WrongMask):
    """A fault in its JSON, which has nothing to do with triggers."""

    def tokens(self):
        return self.vocabulary.spellings[b"x"] if self.position.output.endswith(b"\\") else []

    def value(self):
        return True


class Misreads(Matcher):
    """Compiles each node of a constraint as `instead(node)`."""

    @classmethod
    def read(cls, kind, text):
        return rewrite(parse(kind, text), cls.instead)


@breaks("mask.sound")
class RepeatsOnceMore(Misreads):
    @staticmethod
    def instead(node):
        return replace(node, most=node.most + 1) if isinstance(node, Repeat) and node.most else node


@breaks("mask.complete")
class DropsFourthAlternative(Misreads):
    @staticmethod
    def instead(node):
        return Either(node.parts[:3]) if isinstance(node, Either) else node


@breaks("mask.no-dead-end")
class StuckAfterB(WrongMask):
    def tokens(self):
        return slice(None) if self.position.output == b"b" else []


@breaks("mask.matches-accept")
class MaskLacksTokensAcrossAQuote(Matcher):
    def mask(self):
        across = [len(text) > 1 and b'"' in text for text in self.vocabulary.texts]
        bits = np.packbits(self.allowed() & ~np.array(across), bitorder="little").tobytes()
        return bits + bytes(-len(bits) % 4)


@breaks("mask.dialect-holds")
class KeyOrderIsUnwritten(Matcher):
    dialect = replace(Matcher.dialect, any_key_order=False)


@breaks("admit.enforced-or-refused")
class IgnoresMaxItems(Misreads):
    @staticmethod
    def instead(node):
        plain = isinstance(node, Json) and isinstance(node.schema, dict)
        return Json(without(node.schema, "maxItems")) if plain else node


@breaks("admit.bad-input-refused")
class NulEndsTheProcess(Matcher):
    @staticmethod
    def read(kind, text):
        return ctypes.string_at(0) if kind == "regex" and "\0" in text else parse(kind, text)


@breaks("admit.bad-input-refused")
class PanicsWhenEmpty(Matcher):
    @staticmethod
    def read(kind, text):
        if kind == "lark" and not text:
            raise RuntimeError("thread panicked at parser.rs")
        return parse(kind, text)


@breaks("admit.choice-is-literal")
class ChoicesLoseTheirMarks(Misreads):
    @staticmethod
    def instead(node):
        if not isinstance(node, Choice):
            return node
        return Choice(tuple("".join(filter(str.isalnum, option)) for option in node.options))


@breaks("admit.malformed-refused")
class ClosesAnOpenGroup(Matcher):
    @staticmethod
    def read(kind, text):
        return parse(
            kind, text + ")" if (kind, text[:1]) == ("regex", "(") and ")" not in text else text
        )


@breaks("admit.parts-compose")
class RefusesLargerPatterns(Misreads):
    @staticmethod
    def instead(node):
        if isinstance(node, Repeat | Either | Sequence) and len(list(nodes(node))) > 5:
            raise ValueError("too many parts")
        return node


@breaks("admit.format-is-exact")
class FormatsAreOnlyWithoutSpaces(Misreads):
    dialect, documented = replace(Matcher.dialect, any_format=False), ("any_format",)

    @staticmethod
    def instead(node):
        match node:
            case Json({"type": "string", "format": _, **rest}) if not rest:
                return Json({"type": "string", "pattern": "^[!-~]*$"})
        return node


@breaks("admit.tokenizer-loads")
class NeedsAPlainFile(Matcher):
    @staticmethod
    def load(tokenizer_json, *arguments):
        if any(step in tokenizer_json for step in ('"Sequence", "pretokenizers"', '"NF', '"Lower')):
            raise ValueError("unknown step")
        return Matcher.load(tokenizer_json, *arguments)


@breaks("state.compiles-alike")
class CacheKeyIsTheKind(Matcher):
    @staticmethod
    def cache_key(kind, text):
        return kind


@breaks("state.reports-are-true")
class CompleteOnlyOnceTerminated(Matcher):
    def report(self):
        return super().report() | {"complete": self.terminated}
