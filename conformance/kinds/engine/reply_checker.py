"""Checks one reply against its request's script and constraint."""

from collections.abc import Iterator
from dataclasses import replace

from ...core import vocabulary
from ...core.constraint import Constraint, Raw
from ...core.dialect import NARROWEST
from ...core.violation import Held, Invalid, Observed, Valid, Violation
from ...core.vocabulary.tokens import is_utf8
from ...oracle.reference import Position, Reference
from ...oracle.validators import is_valid
from ...targets.transcript import Reply
from ..matcher.judge.output_causes import breaches
from . import traits
from .case import EOS, SOURCE, Request, Scenario, show
from .clauses import EMPTY_REPLY, OPTIONS, clause_of
from .violation import REPLY_OR_ERROR, ReplyViolation, describe_reply, is_clean_refusal

STOP_MEANS_VALID = "finish.stop-means-valid"


def start_of(constraint: Constraint) -> Position:
    return Reference(constraint, vocabulary.load(SOURCE)).start(NARROWEST)


class ReplyChecker:
    """Reads a reply up to its first violation, or until a mask blocks the model's script."""

    def __init__(self, scenario: Scenario, number: int, reply: Reply, any_stuck: bool) -> None:
        self.scenario, self.number, self.reply, self.any_stuck = scenario, number, reply, any_stuck
        self.request: Request = scenario.requests[number]
        self.stops = scenario.stops(self.request)
        self.tokens = tuple(reply.tokens)
        self.traits = traits.of_scenario(scenario) | traits.of_request(self.request)
        self.constraint_start = traits.constraint_start(scenario, self.request, self.tokens)
        self.masked: set[int] = set()  # the adversarial tokens that were masked
        self.position: Position | None = None  # of the constrained part, so far
        self.index = 0  # of the token that was read last
        self.off_script = False  # whether a mask blocked the script at `index`

    @property
    def stopped(self) -> bool:
        return not self.off_script and self.index < len(self.tokens)

    @property
    def _described(self) -> str:
        return describe_reply(self.reply)

    def _named(self, token: int) -> str:
        return f"{show(token)} ({token})"

    def rulings(self) -> Iterator[Held | Violation]:
        reply, is_raw = self.reply, isinstance(self.request.constraint, Raw)
        if reply.refused and not is_clean_refusal(reply):
            yield replace(self._failure("internal-error"), check="admission")
        elif reply.refused:
            yield Held("admit.bad-input-refused" if is_raw else "admit.enforced-or-refused")
            if "format-shape" in self.traits and not is_raw:
                yield Held("trigger.shapes-agree")
        elif reply.finish == "crash" and not self.tokens and not reply.stuck:
            if not self.any_stuck:
                yield self._failure("crash")
        elif is_raw and reply.finish in ("crash", None):
            if not self.any_stuck:
                yield self._failure(reply.finish or "unfinished")
        elif is_raw:
            if not self._is_empty:  # an empty reply is not a refusal, but it may be valid
                yield Held("admit.bad-input-refused")
        elif violation := self._empty_reply() or self._walk() or self._ending():
            yield violation
        else:
            yield from map(Held, self._held())

    @property
    def _is_empty(self) -> bool:
        return self.reply.finish == "stop" and self._ends_at_once()

    def _ends_at_once(self) -> bool:
        """Whether the reply ends where the constraint begins, against the model's preference."""
        request, start = self.request, self.constraint_start or 0
        if self.reply.cancelled or self.reply.stuck:
            return False
        if len(self.tokens) != start + 1:
            return not self.tokens
        last, due = self.tokens[-1], request.script[min(start, len(request.script) - 1)]
        preferred = last == due or (start, last) in request.adversarial_tokens
        return last >= EOS and last in self.stops and not preferred

    def _empty_reply(self) -> ReplyViolation | None:
        constraint = self.request.constraint
        if not (constraint and self._is_empty) or is_valid(constraint, b"") is not False:
            return None
        if start_of(constraint).illegal:
            return None  # the contract says nothing of an unsatisfiable constraint
        self.index = start = self.constraint_start or 0
        violation = self._violation(
            EMPTY_REPLY,
            "the constraint should be enforced, or refused with an error",
            f"the reply is {self._described}, although the model did not try to stop",
            f'reply["finish"] != "stop" or len(reply["tokens"]) > {start + 1}',
            traits.of_mask(constraint, b""),
        )
        question = ((), self.tokens[-1], True) if self.tokens else None
        return replace(violation, claim=Invalid(b""), question=question)

    def _walk(self) -> ReplyViolation | None:
        constraint, script = self.request.constraint, self.request.script
        for index in range(len(self.tokens) + 1):
            self.index = index
            if self.index == self.constraint_start and constraint:
                self.position = start_of(constraint)
            due = script[min(self.index, len(script) - 1)]
            if self.index in self.reply.stuck:
                return self._dead_end(due)
            if self.index == len(self.tokens):
                break
            token = self.tokens[self.index]
            adversarial = {t for place, t in self.request.adversarial_tokens if place == index}
            if token != due and token not in adversarial:
                return self._blocked(due) or self._after_block()
            if token in self.stops:
                return self._stopped_by(token, scripted=token == due and token >= EOS)
            if self.position:
                self.position = self.position.after(vocabulary.load(SOURCE).text([token]))
                if token != due and self.position.illegal:
                    expected = f"{show(token)} should be masked after {self._output(self.index)}"
                    return self._wrongly_allowed("escapes", expected, self._mask_traits(token))
                self.masked |= adversarial - {token}
        return None

    def _dead_end(self, due: int) -> ReplyViolation | None:
        index, position, self.off_script = self.index, self.position, True
        if not (position and position.promised):
            return None
        is_early = index < self.request.min_tokens and position.complete
        spelled = [t for t in self.stops if t < 256 and position.after(bytes([t])).promised]
        due = next(iter(spelled), due)
        violation = self._violation(
            "dead-end",
            f"some token should be allowed after {self._output(index)}",
            "`min_tokens` rules out all that the mask allows" if is_early else "the mask is empty",
            f'{index} not in reply["stuck"]',
            more={"spelled-by-stop"} if spelled else set() if is_early else self._mask_traits(due),
        )
        if is_early:  # the library has no part in that
            return violation
        excuse = "only a stop id could spell what comes next" if spelled else ""
        return replace(violation, excuse=excuse, question=(self._constrained(index), due, False))

    def _blocked(self, due: int) -> ReplyViolation | None:
        index, position, more, self.off_script = self.index, self.position, frozenset[str](), True
        vocab = vocabulary.load(SOURCE)
        if due in self.stops and index < self.request.min_tokens:
            return None
        if not position:
            symptom = "reasoning-blocked" if self.request.constraint else "blocked"
        elif due in self.stops:
            if not position.complete:
                return None
            symptom, more, after = "cannot-stop", traits.of_stop_id(due), position
        elif vocab.is_text(due) and (after := position.after(vocab.text([due]))).promised:
            symptom = "prose-blocked" if position.awaiting and after.awaiting else "blocked"
            more = self._mask_traits(due)
        else:
            return None  # the mask was right to block it
        before = self.tokens[:index]
        violation = self._violation(
            symptom,
            f"{show(due)} should be allowed after {show(*before)}",
            f"it is masked, and the reply is {self._described}",
            f'reply["tokens"][: {index + 1}] == {[*before, due]}',
            more,
        )
        violation = replace(violation, drawn=((*before, due), index))
        if not position:
            return violation
        claim = Valid(after.output + after.must.example)
        return replace(violation, claim=claim, question=(self._constrained(index), due, False))

    def _after_block(self) -> ReplyViolation | None:
        """After the mask blocks the script, the output must still be valid when it stops."""
        *rest, last = self.tokens[self.index :]
        plain = max(rest, default=0) < EOS and not self.request.ignore_eos and not self.reply.stuck
        if not (self.position and plain and last in self.stops and last >= EOS):
            return None
        self.index, self.position = len(self.tokens) - 1, self.position.after(bytes(rest))
        return self._stopped_by(last, scripted=True)

    def _stopped_by(self, token: int, scripted: bool) -> ReplyViolation | None:
        position, constraint = self.position, self.request.constraint
        if not position or not constraint or is_valid(constraint, position.output) is not False:
            return None
        if token < 256 and is_valid(constraint, position.output + bytes([token])):
            self.off_script = True
            return None  # the stop id's own text completes the output
        output, claim = self._output(self.index), Invalid(position.output)
        if position.reference.start(NARROWEST).illegal:
            self.off_script, self.position = True, None
            return None  # the contract says nothing of an unsatisfiable constraint
        # A script ends on a whole document, so a scripted stop shows an unenforced keyword.
        if position.incomplete and not position.illegal and not scripted:
            expected = (
                f"stop id {self._named(token)} should be masked after the incomplete {output}"
            )
            more = traits.of_stop_id(token)
            if position.after(vocabulary.load(SOURCE).texts[token]).complete:
                more |= {"text-completes"}
            violation = self._wrongly_allowed("stop-leaks", expected, more)
        else:
            expected = f"the invalid output {output} should be prevented, or the request refused"
            gists = (breach.gist for breach in breaches(constraint, position.output))
            violation = self._wrongly_allowed("invalid", expected, frozenset().union(*gists))
        return replace(violation, claim=claim)

    def _ending(self) -> ReplyViolation | None:
        reply, request, tokens, stopped = self.reply, self.request, self.tokens, self.stopped
        if reply.cancelled and reply.finish != "crash":
            wrong = reply.finish in ("stop", "length")
            expected = "a cancelled request should not finish with `stop` or `length`"
            return self._wrong_finish("cancelled-but-finished", expected) if wrong else None
        if reply.finish in ("error", "crash"):
            if self.any_stuck:
                return None
            if stopped or (self.off_script and not reply.stuck and tokens[-1] in self.stops):
                stop = tokens[self.index if stopped else -1]
                return self._failure("error-at-stop", traits.of_stop_id(stop))
            return self._failure(reply.finish, self._mask_traits(*tokens[self.index :]))
        if reply.finish is None:
            return None if self.any_stuck else self._failure("unfinished")
        if self.off_script or (stopped and request.ignore_eos):
            return None
        if request.stop_string and request.stop_string.encode() in self._text(tokens):
            cut = not stopped or request.stop_string not in reply.text
            hidden = reply.finish == "stop" and cut and not isinstance(reply.stop_reason, str)
            expected = "the reply should report that a stop string cut it"
            return self._wrong_finish("stop-string-hidden", expected) if hidden else None
        if not stopped:
            right = reply.finish == "length" and len(tokens) == request.limit
            expected = f"the reply should finish with `length` after {request.limit} tokens"
            symptom = "length-misreported" if len(tokens) >= request.limit else "stop-misreported"
            return None if right else self._wrong_finish(symptom, expected)
        if tokens[self.index + 1 :]:
            return self._wrong_finish("runs-past-stop", "the reply should end at the stop id")
        if reply.finish != "stop" and len(tokens) < request.limit:
            return self._wrong_finish("stop-misreported", "the finish reason should be `stop`")
        thought = self._text(tokens[: self.constraint_start])
        if self.position and request.constraint and reply.finish == "stop" and is_utf8(thought):
            answer = reply.text.encode().removeprefix(thought)
            if is_valid(request.constraint, answer) is False:
                expected = f"the reply's text should be {self._output(self.index)}"
                violation = self._wrong_finish("text-invalid", expected)
                return replace(violation, observed=f"it is {reply.text!r}", claim=Invalid(answer))
        return None

    def _held(self) -> Iterator[str]:
        reply, has, position = self.reply, self.traits, self.position
        ended = self.stopped and bool(position)
        masked_stops = self.masked.intersection(self.stops)
        enforced = self.masked or (self.off_script and bool(position))
        reached = {
            "stop.masked-until-complete": masked_stops and self.scenario.passes_stop_ids,
            "stop.default-loading": masked_stops - {EOS} and not self.scenario.passes_stop_ids,
            "stop.allowed-when-complete": ended and self.tokens[self.index] == EOS,
            "stop.every-id-ends": ended and self.tokens[self.index] != EOS,
            "draft.batch-equals-steps": ended and reply.drafted,
            "draft.ends-at-stop": ended and reply.drafted,
            "draft.rows-match-positions": self.masked and reply.drafted,
            "trigger.free-before": "tags" in has and ended,
            "trigger.enforced-after": "tags" in has and self.masked,
            "trigger.shapes-agree": "format-shape" in has and ended,
            "mask.no-dead-end": position,
            "state.answers-in-time": self.tokens,
            "admit.enforced-or-refused": self.off_script and position,
            "admit.choice-is-literal": "choice" in has and (ended or enforced),
            "reasoning.free-until-end": self.constraint_start,
            "reasoning.enforced-after-end": self.constraint_start and enforced,
            "reasoning.hint-honoured": has & {"hint", "closed-prompt"} and enforced,
            STOP_MEANS_VALID: ended and reply.finish == "stop",
            "finish.length-is-reported": "limit" in has and reply.finish == "length",
            "finish.stop-string-is-reported": isinstance(reply.stop_reason, str),
            "finish.cancel-is-clean": reply.cancelled,
            "finish.requests-isolated": "batch" in has and self.tokens,
            "finish.options-survive": has & OPTIONS and self.tokens,
        }
        return (clause for clause, situation in reached.items() if situation)

    def _mask_traits(self, *more: int) -> frozenset[str]:
        output = self._text((*self._constrained(self.index), *more))
        return traits.of_mask(self.request.constraint, output)

    def _text(self, tokens: tuple[int, ...]) -> bytes:
        return vocabulary.load(SOURCE).text(t for t in tokens if t not in self.stops)

    def _constrained(self, index: int) -> tuple[int, ...]:
        return self.tokens[self.constraint_start : index]

    def _output(self, index: int) -> str:
        return show(*self._constrained(index))

    def _wrongly_allowed(
        self, symptom: str, expected: str, more: frozenset[str] = frozenset()
    ) -> ReplyViolation:
        prefix = list(self.tokens[: self.index + 1])
        holds = f'reply["tokens"][: {len(prefix)}] != {prefix}'
        violation = self._violation(
            symptom, expected, f"the reply is {self._described}", holds, more
        )
        return replace(violation, question=(self._constrained(self.index), prefix[-1], True))

    def _wrong_finish(self, symptom: str, expected: str) -> ReplyViolation:
        seen = {name: getattr(self.reply, name) for name in ("finish", "stop_reason", "text")}
        holds = f"[reply.get(name) for name in {list(seen)}] != {list(seen.values())}"
        return self._violation(symptom, expected, f"the reply is {self._described}", holds)

    def _failure(self, symptom: str, more: frozenset[str] | None = None) -> ReplyViolation:
        holds = 'reply["finish"] not in ("error", "crash", None)'
        if symptom == "internal-error":
            kind = (self.reply.error or "").partition(":")[0]
            holds = f'not (reply.get("error") or "").startswith({kind!r})'
        elif symptom == "crash" and not self.tokens:
            holds = 'reply["finish"] != "crash"'
        expected = "the request should finish normally" if self.tokens else REPLY_OR_ERROR
        # An exception in the loop ends every request, so any of them may be its cause.
        more = traits.of_everything(self.scenario) if self.reply.finish == "crash" else more
        return self._violation(symptom, expected, self._described, holds, more or frozenset())

    def _violation(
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
            evidence=(Observed(self.number, 1 << self.index, self.tokens[: self.index + 1]),),
        )
