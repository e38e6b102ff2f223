"""One reply from a server, whose model was steered and not scripted."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from conformance.core.constraint import AnyJson, Constraint, Json, as_request
from conformance.core.text import shortened
from conformance.core.violation import Held, Invalid, Violation
from conformance.oracle.validators import is_valid
from .. import traits
from ..case import EOS, SPECIAL, Scenario, show
from ..reply_checker import ReplyChecker, start_of
from ..violation import ReplyViolation
from .normalise import NormalisedResponse

# A reply from outside shows nothing about these, whatever else it shows.
UNSEEN = ("mask.no-dead-end", "trigger.shapes-agree")


def describe_reply(reply: NormalisedResponse) -> str:
    how = f"finish reason `{reply.finish}`" if reply.finish else "no end"
    return shortened(reply.error or f"{reply.text!r}, with {how}", 300)


def first_characters(constraint: Constraint | None) -> str | None:
    """All that a reply can begin with by any reading of the constraint, even a malformed one."""
    kind, written = as_request(constraint) if constraint else ("", "")
    if kind == "json_schema":
        return '{["-0123456789tfn`'  # a server may allow a fence, and strip it
    literals_only = kind == "ebnf" and written.strip() and not re.search(r"[.\[\\<!]", written)
    return "".join(sorted(set(written))) if literals_only else None


def is_unconstrained(constraint: Constraint | None, text: str) -> bool:
    allowed = first_characters(constraint)
    return allowed is not None and text.lstrip()[:1] not in allowed


class ServerReplyChecker(ReplyChecker):
    reply: NormalisedResponse

    def __init__(
        self, scenario: Scenario, number: int, reply: NormalisedResponse, name: Callable[[int], str]
    ) -> None:
        super().__init__(scenario, number, reply, rubbish=False)
        self._name = name
        self.traits -= {"format-shape"}  # which is only how a lazy grammar is stored
        constraint, output = self.request.constraint, bytes(self.tokens)
        self._invalid = bool(constraint) and is_valid(constraint or AnyJson(), output) is False
        if (stop := self._stop_id()) is not None:
            self.tokens += (stop,)

    @property
    def _described(self) -> str:
        return describe_reply(self.reply)

    def _named(self, token: int) -> str:
        return self._name(token) if token >= EOS else show(token)

    def rulings(self) -> Iterator[Held | Violation]:
        constraint = self.request.constraint
        if is_unconstrained(constraint, self.reply.text):
            kinds = frozenset(each for each in self.traits if each.startswith("raw-"))
            self.traits = kinds or traits.of_mask(
                None if isinstance(constraint, Json) else constraint, b""
            )
            yield self._finish("unenforced", "the constraint is enforced, or refused")
        elif not self.reply.refused or (self.reply.error or "").startswith("HTTP 4"):
            yield from super().rulings()

    def _stop_id(self) -> int | None:
        """The one that ended the reply, unless something else may have."""
        reply, request = self.reply, self.request
        if reply.finish != "stop" or isinstance(reply.stop_reason, str):
            return None
        if reply.stop_reason is not None:
            return reply.stop_reason
        at_limit = (request.max_tokens or reply.hides_limit) and (
            reply.spent or reply.limit
        ) >= reply.limit
        if self._invalid and not reply.by_stop_id and (request.stop_string or at_limit):
            return None
        return reply.pushed if self._invalid and reply.pushed else EOS

    def _ends_unasked(self) -> bool:
        reply, request = self.reply, self.request
        wanted = reply.pushed or request.stop_ids or request.stop_string
        # Tokens that were spent were said, although the reply does not show them.
        return not (reply.tokens or wanted) and (reply.spent or 0) < min(2, reply.limit)

    def _walk(self) -> ReplyViolation | None:
        constraint = self.request.constraint
        self.position = start_of(constraint) if constraint else None
        for self.index in range(len(self.tokens) + 1):  # noqa: B020
            wishes = (token for place, token in self.reply.denied if place == self.index)
            if fault := next(filter(None, map(self._denied, wishes)), None):
                return fault
            for token in self.tokens[self.index : self.index + 1]:
                if token >= EOS:
                    return self._stopped_by(token, scripted=not self._cut_short(token))
                self.position = self.position and self.position.after(bytes([token]))
        return None

    def _cut_short(self, stop: int) -> bool:
        """Or else the document is whole, and it is a keyword or a rule that gave way."""
        if isinstance(self.request.constraint, Json):
            return is_valid(AnyJson(), bytes(self.tokens[:-1])) is False
        return stop in dict(self.request.adversarial_tokens).values()

    def _denied(self, token: int) -> ReplyViolation | None:
        """Only free text and a stop are owed: a server's dialect is not known."""
        position = self.position
        if not position:
            owed = True
        elif token in self.stops:
            owed = position.complete
            self.resisted |= {token} if position.incomplete else set()
        else:
            after = position.after(bytes([token])) if token < EOS else position
            owed = token < EOS and position.awaiting and after.awaiting and after.promised
            self.resisted |= {token} if token == SPECIAL or after.illegal else set()
        if not owed or not (fault := self._blocked(token)):
            self.strayed = False
            return None
        expected = f"the model may say {self._named(token)} after {self._output(self.index)}"
        return replace(fault, expected=expected)

    def _ending(self) -> ReplyViolation | None:
        reply = self.reply
        by_id = self._stop_id() is not None
        if reply.finish != "stop" or by_id or isinstance(reply.stop_reason, str):
            return None
        if cut := self.request.stop_string:
            fault = self._finish("stop-string-hidden", f"a sign of the cut at {cut!r}")
            return replace(fault, observed=f"cut at {cut!r}, {fault.observed}")
        return self._finish(
            "length-misreported", f"finish reason `length` after {reply.limit} tokens"
        )

    def _held(self) -> Iterator[str]:
        if self.position and self.position.illegal:
            return  # it was cut before a judge could be asked
        yield from (clause for clause in super()._held() if clause not in UNSEEN)
        yield "state.answers-in-time"
        if self.reply.finish == "length":
            yield "finish.length-is-reported"
        if self.position and self.reply.tokens:
            yield "trigger.free-before" if "tags" in self.traits else "admit.enforced-or-refused"

    def control_as_text(self, token: str) -> ReplyViolation:
        """The same fault whether or not the document ends up invalid, which says more."""
        harmful = self._invalid and self.stopped
        self.traits = frozenset() if harmful else frozenset({"nothing-invalid"})
        fault = self._fault(
            "control-as-text",
            f"the control token {token} is masked, since the reply will not show it",
            f"the model says {token}, and the reply is {self._described}",
            holds="",
        )
        return replace(fault, claim=Invalid(self.reply.text.encode())) if harmful else fault
