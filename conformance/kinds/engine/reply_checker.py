"""One reply, against its script and its constraint."""

from collections.abc import Iterator
from dataclasses import replace

from conformance.core import vocabulary
from conformance.core.constraint import Constraint, Raw
from conformance.core.dialect import NARROWEST
from conformance.core.violation import Held, Invalid, Valid, Violation
from conformance.core.vocabulary.tokens import is_utf8
from conformance.oracle.reference import Position, Reference
from conformance.oracle.validators import is_valid
from conformance.targets.transcript import Reply
from ..matcher.judge.outputs.causes import breaches
from . import traits
from .case import EOS, SOURCE, Request, Scenario, show
from .clauses import EMPTY_REPLY, OPTIONS, clause_of
from .violation import ReplyViolation, describe_reply, is_clean_refusal

STOP_MEANS_VALID = "finish.stop-means-valid"


def start_of(constraint: Constraint) -> Position:
    return Reference(constraint, vocabulary.load(SOURCE)).start(NARROWEST)


class ReplyChecker:
    """One reply, read up to its first departure from what the model should have got to say."""

    def __init__(self, scenario: Scenario, number: int, reply: Reply, rubbish: bool) -> None:
        self.scenario, self.number, self.reply, self.rubbish = scenario, number, reply, rubbish
        self.request: Request = scenario.requests[number]
        self.stops = scenario.stops(self.request)
        self.tokens = tuple(reply.tokens)
        self.traits = traits.of_scenario(scenario) | traits.of_request(self.request)
        self.gate = traits.gate(scenario, self.request, self.tokens)
        self.resisted: set[int] = set()  # lures
        self.position: Position | None = None  # of the constrained part, so far
        self.index = 0  # of the token that was read last
        self.strayed = False  # whether it was kept from its script there, and is read no further

    @property
    def stopped(self) -> bool:
        return not self.strayed and self.index < len(self.tokens)

    @property
    def _described(self) -> str:
        return describe_reply(self.reply)

    def _named(self, token: int) -> str:
        return f"{show(token)} ({token})"

    def rulings(self) -> Iterator[Held | Violation]:
        reply, hostile = self.reply, isinstance(self.request.constraint, Raw)
        if reply.refused and not is_clean_refusal(reply):
            yield self._failure("internal-error")
        elif reply.refused:
            yield from map(Held, self._held_by_refusing(hostile))
        elif reply.finish == "crash" and not self.tokens and not reply.stuck:
            yield from [] if self.rubbish else [self._failure("crash")]
        elif hostile and reply.finish in ("crash", None):
            yield from [] if self.rubbish else [self._failure(reply.finish or "unfinished")]
        elif hostile:
            if not self._is_empty:  # which is no refusal, and may be right
                yield Held("admit.bad-input-refused")
        elif fault := self._empty_reply() or self._walk() or self._ending():
            yield fault
        else:
            yield from map(Held, self._held())

    @property
    def _is_empty(self) -> bool:
        return self.reply.finish == "stop" and self._ends_unasked()

    def _ends_unasked(self) -> bool:
        """Whether it ends where the constraint begins, though the model had no wish to."""
        request, start = self.request, self.gate or 0
        if self.reply.cancelled or self.reply.stuck:
            return False
        if len(self.tokens) != start + 1:
            return not self.tokens
        last, due = self.tokens[-1], request.script[min(start, len(request.script) - 1)]
        wished = last == due or (start, last) in request.adversarial_tokens
        return last >= EOS and last in self.stops and not wished

    def _empty_reply(self) -> ReplyViolation | None:
        constraint = self.request.constraint
        if not (constraint and self._is_empty) or is_valid(constraint, b"") is not False:
            return None
        if start_of(constraint).illegal:
            return None  # nothing satisfies it, which the contract leaves open
        self.index = start = self.gate or 0
        fault = self._fault(
            EMPTY_REPLY,
            "the constraint is enforced, or refused with an error",
            f"the reply is {self._described}, though the model had no wish to stop",
            f'reply["finish"] != "stop" or len(reply["tokens"]) > {start + 1}',
            traits.of_mask(constraint, b""),
        )
        question = ((), self.tokens[-1], True) if self.tokens else None
        return replace(fault, claim=Invalid(b""), question=question)

    def _walk(self) -> ReplyViolation | None:
        constraint, script = self.request.constraint, self.request.script
        for index in range(len(self.tokens) + 1):
            self.index = index
            if self.index == self.gate and constraint:
                self.position = start_of(constraint)
            due = script[min(self.index, len(script) - 1)]
            if self.index in self.reply.stuck:
                return self._dead_end(due)
            if self.index == len(self.tokens):
                break
            token = self.tokens[self.index]
            adversarial_tokens = {
                adversary
                for place, adversary in self.request.adversarial_tokens
                if place == self.index
            }
            if token != due and token not in adversarial_tokens:
                return self._blocked(due) or self._own_way()
            if token in self.stops:
                return self._stopped_by(token, scripted=token == due and token >= EOS)
            if self.position:
                self.position = self.position.after(vocabulary.load(SOURCE).text([token]))
                if token != due and self.position.illegal:
                    expected = f"{show(token)} is masked after {self._output(self.index)}"
                    return self._said("escapes", expected, self._about_mask(token))
                self.resisted |= adversarial_tokens - {token}
        return None

    def _dead_end(self, due: int) -> ReplyViolation | None:
        left, position, self.strayed = self.index, self.position, True
        if "late-min-tokens" in self.traits or not (position and position.promised):
            return None
        spelled = [t for t in self.stops if t < 256 and position.after(bytes([t])).promised]
        due = next(iter(spelled), due)
        fault = self._fault(
            "dead-end",
            f"some token is allowed after {self._output(left)}",
            "the mask is empty",
            f'{left} not in reply["stuck"]',
            more={"spelled-by-stop"} if spelled else self._about_mask(due),
        )
        excuse = "only a stop id could spell what comes next" * bool(spelled)
        return replace(fault, excuse=excuse, question=(self._since_gate(left), due, False))

    def _blocked(self, due: int) -> ReplyViolation | None:
        index, position, more, self.strayed = self.index, self.position, frozenset[str](), True
        words = vocabulary.load(SOURCE)
        if due in self.stops and index < self.request.min_tokens:
            return None
        if not position:
            symptom = "reasoning-blocked" if self.request.constraint else "blocked"
        elif due in self.stops:
            if not position.complete:
                return None
            symptom, more, after = "cannot-stop", traits.of_stop_id(due), position
        elif words.is_text(due) and (after := position.after(words.text([due]))).promised:
            symptom = "prose-blocked" if position.awaiting and after.awaiting else "blocked"
            more = self._about_mask(due)
        else:
            return None  # as it should be
        said = self.tokens[:index]
        fault = self._fault(
            symptom,
            f"the model may say {show(due)} after {show(*said)}",
            f"it is masked, and the reply is {self._described}",
            f'reply["tokens"][: {index + 1}] == {[*said, due]}',
            more,
        )
        fault = replace(fault, drawn=((*said, due), index))
        if not position:
            return fault
        claim = Valid(after.output + after.must.example)
        return replace(fault, claim=claim, question=(self._since_gate(index), due, False))

    def _own_way(self) -> ReplyViolation | None:
        """Rightly kept from its script, it still may stop only on a valid output."""
        *said, last = self.tokens[self.index :]
        plain = max(said, default=0) < EOS and not self.request.ignore_eos and not self.reply.stuck
        if not (self.position and plain and last in self.stops and last >= EOS):
            return None
        self.index, self.position = len(self.tokens) - 1, self.position.after(bytes(said))
        return self._stopped_by(last, scripted=True)

    def _stopped_by(self, token: int, scripted: bool) -> ReplyViolation | None:
        position, constraint = self.position, self.request.constraint
        if not position or not constraint or is_valid(constraint, position.output) is not False:
            return None
        if token < 256 and is_valid(constraint, position.output + bytes([token])):
            self.strayed = True
            return None  # the constraint ends with its text
        output, claim = self._output(self.index), Invalid(position.output)
        if position.reference.start(NARROWEST).illegal:
            self.strayed, self.position = True, None
            return None  # nothing satisfies it, which the contract leaves open
        # A script ends on a whole document, so there it is a keyword that gave way.
        if position.incomplete and not position.illegal and not scripted:
            expected = f"stop id {self._named(token)} is masked, since {output} is incomplete"
            completes = position.after(vocabulary.load(SOURCE).texts[token]).complete
            more = traits.of_stop_id(token).union(["text-completes"] * completes)
            fault = self._said("stop-leaks", expected, more)
        else:
            expected = f"the request is refused, or cannot end with {output}"
            gists = (breach.gist for breach in breaches(constraint, position.output))
            fault = self._said("invalid", expected, frozenset().union(*gists))
        return replace(fault, claim=claim)

    def _ending(self) -> ReplyViolation | None:
        reply, request, tokens, stopped = self.reply, self.request, self.tokens, self.stopped
        if reply.cancelled and reply.finish != "crash":
            wrong = reply.finish in ("stop", "length")
            return self._finish("cancelled-but-finished", "no normal finish") if wrong else None
        if reply.finish in ("error", "crash"):
            if self.rubbish and "late-min-tokens" not in self.traits:
                return None
            if stopped or (self.strayed and not reply.stuck and tokens[-1] in self.stops):
                stop = tokens[self.index if stopped else -1]
                return self._failure("error-at-stop", traits.of_stop_id(stop))
            return self._failure(reply.finish, self._about_mask(*tokens[self.index :]))
        if reply.finish is None:
            return None if self.rubbish else self._failure("unfinished")
        if self.strayed or (stopped and request.ignore_eos):
            return None
        if request.stop_string and request.stop_string.encode() in self._text(tokens):
            cut = not stopped or request.stop_string not in reply.text
            hidden = reply.finish == "stop" and cut and not isinstance(reply.stop_reason, str)
            return self._finish("stop-string-hidden", "a sign of the cut") if hidden else None
        if not stopped:
            right = reply.finish == "length" and len(tokens) == request.limit
            due = f"finish reason `length` after {request.limit} tokens"
            symptom = "length-misreported" if len(tokens) >= request.limit else "stop-misreported"
            return None if right else self._finish(symptom, due)
        if tokens[self.index + 1 :]:
            return self._finish("runs-past-stop", "nothing after the stop id")
        if reply.finish != "stop" and len(tokens) < request.limit:
            return self._finish("stop-misreported", "finish reason `stop`")
        thought = self._text(tokens[: self.gate])
        if self.position and request.constraint and reply.finish == "stop" and is_utf8(thought):
            answer = reply.text.encode().removeprefix(thought)
            if is_valid(request.constraint, answer) is False:
                fault = self._finish("text-invalid", f"the text {self._output(self.index)}")
                return replace(fault, observed=f"it is {reply.text!r}", claim=Invalid(answer))
        return None

    def _held(self) -> Iterator[str]:
        reply, has, position = self.reply, self.traits, self.position
        ended = self.stopped and bool(position)
        with_adversarial_tokens, by_stop = (
            bool(self.resisted),
            self.resisted.intersection(self.stops),
        )
        enforced = with_adversarial_tokens or (self.strayed and bool(position))
        tags = "tags" in has
        reached = {
            "stop.masked-until-complete": by_stop and self.scenario.passes_stop_ids,
            "stop.default-loading": by_stop - {EOS} and not self.scenario.passes_stop_ids,
            "stop.allowed-when-complete": ended and self.tokens[self.index] == EOS,
            "stop.every-id-ends": ended and self.tokens[self.index] != EOS,
            "draft.batch-equals-steps": ended and reply.drafted,
            "draft.ends-at-stop": ended and reply.drafted,
            "draft.rows-match-positions": with_adversarial_tokens and reply.drafted,
            "trigger.free-before": tags and ended,
            "trigger.enforced-after": tags and with_adversarial_tokens,
            "trigger.shapes-agree": "format-shape" in has and ended,
            "mask.no-dead-end": position,
            "admit.enforced-or-refused": self.strayed and position,
            "admit.choice-is-literal": "choice" in has and (ended or enforced),
            "reasoning.free-until-end": self.gate,
            "reasoning.enforced-after-end": self.gate and enforced,
            "reasoning.hint-honoured": has & {"hint", "closed-prompt"} and enforced,
            STOP_MEANS_VALID: ended and reply.finish == "stop",
            "finish.length-is-reported": "limit" in has and reply.finish == "length",
            "finish.stop-string-is-reported": isinstance(reply.stop_reason, str),
            "finish.cancel-is-clean": reply.cancelled,
            "finish.requests-isolated": "batch" in has and self.tokens,
            "finish.options-survive": has & OPTIONS and self.tokens,
        }
        return (clause for clause, situation in reached.items() if situation)

    def _held_by_refusing(self, hostile: bool) -> Iterator[str]:
        yield "admit.bad-input-refused" if hostile else "admit.enforced-or-refused"
        yield from ["trigger.shapes-agree"] if "format-shape" in self.traits and not hostile else []

    def _about_mask(self, *more: int) -> frozenset[str]:
        output = self._text((*self._since_gate(self.index), *more))
        return traits.of_mask(self.request.constraint, output)

    def _text(self, tokens: tuple[int, ...]) -> bytes:
        return vocabulary.load(SOURCE).text(t for t in tokens if t not in self.stops)

    def _since_gate(self, index: int) -> tuple[int, ...]:
        return self.tokens[self.gate : index]

    def _output(self, index: int) -> str:
        return show(*self._since_gate(index))

    def _said(
        self, symptom: str, expected: str, more: frozenset[str] = frozenset()
    ) -> ReplyViolation:
        said = list(self.tokens[: self.index + 1])
        holds = f'reply["tokens"][: {len(said)}] != {said}'
        fault = self._fault(symptom, expected, f"the reply is {self._described}", holds, more)
        return replace(fault, question=(self._since_gate(self.index), said[-1], True))

    def _finish(self, symptom: str, expected: str) -> ReplyViolation:
        seen = {name: getattr(self.reply, name) for name in ("finish", "stop_reason", "text")}
        holds = f"[reply.get(name) for name in {list(seen)}] != {list(seen.values())}"
        return self._fault(symptom, expected, f"the reply is {self._described}", holds)

    def _failure(self, symptom: str, more: frozenset[str] | None = None) -> ReplyViolation:
        holds = 'reply["finish"] not in ("error", "crash", None)'
        if symptom == "internal-error":
            kind = (self.reply.error or "").partition(":")[0]
            holds = f'not (reply.get("error") or "").startswith({kind!r})'
        elif symptom == "crash" and not self.tokens:
            holds = 'reply["finish"] != "crash"'
        expected = "a reply" if self.tokens else "a reply, or an ordinary error"
        # An exception in the loop ends every request, so any of them may be its cause.
        more = traits.of_everything(self.scenario) if self.reply.finish == "crash" else more
        return self._fault(symptom, expected, self._described, holds, more or frozenset())

    def _fault(
        self,
        symptom: str,
        expected: str,
        observed: str,
        holds: str,
        more: frozenset[str] | set[str] = frozenset(),
    ) -> ReplyViolation:
        has = self.traits | more
        return ReplyViolation(
            clause_of(symptom, has),
            "reply",
            symptom,
            has,
            expected,
            observed,
            holds=holds,
            drawn=(self.tokens, self.index),
            request=self.number,
            library=self.reply.library,
        )
