"""Checks one reply from a server, whose model is steered by `logit_bias` and not scripted."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from ....core.constraint import AnyJson, Constraint, Json, as_request
from ....core.text import shortened
from ....core.violation import Held, Invalid, Violation
from ....oracle.validators import is_valid
from .. import traits
from ..case import EOS, SPECIAL, Scenario, show
from ..reply_checker import ReplyChecker, start_of
from ..violation import ReplyViolation
from .normalise import NormalisedResponse

UNSEEN = "mask.no-dead-end"  # no reply from a server can show it to hold


def describe_reply(reply: NormalisedResponse) -> str:
    how = f"finish reason `{reply.finish}`" if reply.finish else "no finish reason"
    return shortened(reply.error or f"{reply.text!r}, with {how}", 300)


def first_characters(constraint: Constraint | None) -> str | None:
    """Every character that a reply could begin with, however the constraint is read, or None."""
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
        super().__init__(scenario, number, reply, any_stuck=False)
        self._name = name
        if not reply.has_shapes:  # so that is only how a lazy grammar is stored
            self.traits -= {"format-shape"}
        constraint, output = self.request.constraint, bytes(self.tokens)
        self._invalid = constraint is not None and is_valid(constraint, output) is False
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
            is_schema = isinstance(constraint, Json)
            self.traits = kinds if kinds or is_schema else traits.of_mask(constraint, b"")
            yield self._wrong_finish("unenforced", "the constraint should be enforced, or refused")
        elif not self.reply.refused or (self.reply.error or "").startswith("HTTP 4"):
            yield from super().rulings()

    def _stop_id(self) -> int | None:
        """The stop id that ended the reply, or None if something else may have ended it."""
        reply, request = self.reply, self.request
        if reply.finish != "stop" or isinstance(reply.stop_reason, str):
            return None
        if reply.stop_reason is not None:
            return reply.stop_reason
        spent = reply.spent or reply.limit
        at_limit = (request.max_tokens or reply.hides_limit) and spent >= reply.limit
        if self._invalid and not reply.by_stop_id and (request.stop_string or at_limit):
            return None
        return reply.pushed if self._invalid and reply.pushed else EOS

    def _ends_at_once(self) -> bool:
        reply, request = self.reply, self.request
        wanted = reply.pushed or request.stop_ids or request.stop_string
        # The server's token count includes any tokens that the text does not show.
        return not (reply.tokens or wanted) and (reply.spent or 0) < min(2, reply.limit)

    def _walk(self) -> ReplyViolation | None:
        constraint = self.request.constraint
        self.position = start_of(constraint) if constraint else None
        for self.index in range(len(self.tokens) + 1):  # noqa: B020
            denied = (token for place, token in self.reply.denied if place == self.index)
            if violation := next(filter(None, map(self._denied, denied)), None):
                return violation
            for token in self.tokens[self.index : self.index + 1]:
                if token >= EOS:
                    return self._stopped_by(token, scripted=not self._cut_short(token))
                self.position = self.position and self.position.after(bytes([token]))
        return None

    def _cut_short(self, stop: int) -> bool:
        """Whether the stop id came early, and not after a whole but invalid document."""
        if isinstance(self.request.constraint, Json):
            return is_valid(AnyJson(), bytes(self.tokens[:-1])) is False
        return stop in dict(self.request.adversarial_tokens).values()

    def _denied(self, token: int) -> ReplyViolation | None:
        """A server's dialect is unknown, so only free text and a stop id have to be allowed."""
        position = self.position
        if not position:
            owed = True
        elif token in self.stops:
            owed = position.complete
            self.masked |= {token} if position.incomplete else set()
        else:
            after = position.after(bytes([token])) if token < EOS else position
            owed = token < EOS and position.awaiting and after.awaiting and after.promised
            self.masked |= {token} if token == SPECIAL or after.illegal else set()
        if not owed or not (violation := self._blocked(token)):
            self.off_script = False
            return None
        expected = f"{self._named(token)} should be allowed after {self._output(self.index)}"
        return replace(violation, expected=expected)

    def _ending(self) -> ReplyViolation | None:
        reply = self.reply
        by_id = self._stop_id() is not None
        if reply.finish != "stop" or by_id or isinstance(reply.stop_reason, str):
            return None
        if cut := self.request.stop_string:
            violation = self._wrong_finish(
                "stop-string-hidden", f"the reply should name its stop string {cut!r}"
            )
            return replace(violation, observed=f"cut at {cut!r}, {violation.observed}")
        expected = f"the reply should finish with `length` after {reply.limit} tokens"
        return self._wrong_finish("length-misreported", expected)

    def _held(self) -> Iterator[str]:
        if self.position and self.position.illegal:
            return  # the output is illegal, but was cut before a validator could confirm that
        yield from (clause for clause in super()._held() if clause != UNSEEN)
        yield "state.answers-in-time"
        if self.reply.finish == "length":
            yield "finish.length-is-reported"
        if self.position and self.reply.tokens:
            yield "trigger.free-before" if "tags" in self.traits else "admit.enforced-or-refused"

    def control_as_text(self, token: str) -> ReplyViolation:
        """The violation for a control token that was taken as text, with any invalid output."""
        harmful = self._invalid and self.stopped
        self.traits = frozenset() if harmful else frozenset({"nothing-invalid"})
        violation = self._violation(
            "control-as-text",
            f"the control token {token} should be masked, since the reply will not show it",
            f"the model generated {token}, and the reply is {self._described}",
            holds="",
        )
        return replace(violation, claim=Invalid(self.reply.text.encode())) if harmful else violation
