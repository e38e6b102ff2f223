"""A violation in an engine's reply, and the reply in words."""

from dataclasses import dataclass

from ...core.text import shortened
from ...core.violation import Violation
from ...targets.transcript import Reply
from ..matcher.judge.outputs import INTERNAL_ERROR
from .case import show

REPLY_OR_ERROR = "the request should get a reply or an ordinary error"


@dataclass(frozen=True)
class ReplyViolation(Violation):
    """`holds` is an expression over `reply`, the reply to request `request`, and `control`."""

    request: int = 0
    # To put to the bare library: the tokens before, a token, and whether the engine allowed it.
    question: tuple[tuple[int, ...], int, bool] | None = None
    library: str | None = None


def is_clean_refusal(reply: Reply) -> bool:
    return reply.refused and not INTERNAL_ERROR.search(reply.error or "")


def describe_reply(reply: Reply) -> str:
    error = f" ({shortened(reply.error, 200)})" if reply.error else ""
    how = {
        "crash": "an exception in the engine's loop",
        None: "no finish reason",
        "refused": "a refusal",
    }
    ending = how.get(reply.finish, f"finish reason `{reply.finish}`")
    return f"{show(*reply.tokens)}, with {ending}{error}" if reply.tokens else ending + error
