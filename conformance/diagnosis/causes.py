"""Why one reply ended."""

from typing import NamedTuple

from .advice import ADVICE, IDS, REQUEST, SCHEMA, WHOLE
from .reply import Reply
from .report import Cause, Explanation


class _Found(NamedTuple):
    cause: Cause
    evidence: str = ""
    others: tuple[Cause, ...] = ()  # that the evidence leaves possible
    wanted: tuple[str, ...] = ()  # to decide between them

    def unless(self, doubt: object, other: Cause, wanted: str) -> "_Found":
        return (
            self._replace(others=(*self.others, other), wanted=(*self.wanted, wanted))
            if doubt
            else self
        )


def explain(reply: Reply) -> Explanation:
    found, doc = _cause(reply), reply.document
    summary, retry, fix = ADVICE[found.cause]
    if retry == "maybe" and reply.asked.greedy and found.cause not in ("error", "undecided"):
        retry = "no"
    if doc.state == "valid" and found.cause in ("token-limit", "whitespace", "cancelled"):
        retry = "not-needed"
    unread, wanted = reply.bare and not reply.tokens, "; and ".join(dict.fromkeys(found.wanted))
    return Explanation(
        line=reply.capture.line,
        cause=found.cause,
        certain=not found.others and found.cause != "undecided",
        also_possible=list(found.others),
        summary=summary,
        evidence=list(filter(None, [doc.detail * (not unread), found.evidence, *reply.notes])),
        stop_id=reply.stop_id if found.cause == "stop-id" else None,
        path=doc.path,
        retry=retry,
        fix=fix,
        capture_next=f"Keep {wanted}." if wanted else None,
    )


def _cause(reply: Reply) -> _Found:
    said, doc, limit = reply.said, reply.document, reply.asked.limit
    if reply.bare and not reply.tokens:
        return _Found("undecided", "Token ids need their model." * (not reply.words), (), (IDS,))
    if said.finish in ("error", "filter") or said.declined:
        why = "The model refused." if said.declined else "A content filter ended it."
        return _Found("error", said.error or why)
    if doc.state == "invalid":
        # A prompt can open the reasoning, which then reads as prose until it ends.
        prose = not said.reasoned and not doc.text.lstrip().startswith(("{", "[", "`"))
        found = _Found("not-enforced", reply.control_tokens())
        return found.unless(
            prose and said.finish == "length", "token-limit", "a reply with a higher limit"
        )
    if said.finish == "abort":
        return _Found("cancelled", "The server says so.")
    named, spent = reply.named or said.stop_string is not None, said.spent or len(said.tokens)
    if said.finish == "length":
        return _at_limit(
            reply, "Its finish reason says so" + f", after {spent:,} tokens" * bool(spent)
        )
    if limit and spent >= limit and not named and doc.state != "valid":
        return _at_limit(
            reply, f"It has the request's limit of {limit:,} tokens, and does not say so"
        )
    if not said.finish and not named:
        return _unfinished(reply)
    if reply.asked.needs_a_call and not said.calls and not reply.bare:
        found = _Found("not-enforced", "The request demands a tool call, and there is none.")
        return found.unless(True, "stop-id", IDS)
    if doc.state == "valid":
        found = _Found("sound", "No schema was checked." * doc.assumed)
        return found.unless(doc.assumed and doc.rule, "not-enforced", SCHEMA)
    return _free_text(reply) if doc.state == "free" else _stopped_early(reply)


def _at_limit(reply: Reply, how: str) -> _Found:
    if run := reply.document.runaway:
        return _Found("whitespace", f"It ends in {run:,} characters of white space. {how}.")
    thought = reply.said.reasoned and not reply.document.text
    return _Found("token-limit", f"{how}." + " They all went on reasoning." * thought)


def _unfinished(reply: Reply) -> _Found:
    doc, capture = reply.document, reply.capture
    if not (reply.bare or capture.closed):
        return _Found("cancelled", "It has no finish reason.").unless(
            capture.cut, "undecided", WHOLE
        )
    if reply.bare and (string := reply.stop_string_in_tokens()):
        return _Found("stop-string", f"Its tokens spell the request's {string!r}.")
    if doc.runaway:
        evidence = f"It ends in {doc.runaway:,} characters of white space."
        return _Found("whitespace", evidence, ("cancelled",), (WHOLE,))
    if doc.state == "valid":
        return _Found("sound")
    others: tuple[Cause, ...] = "token-limit", "stop-string", "cancelled", "stop-id"
    return _Found("undecided", "It has no finish reason or stop id.", others, (WHOLE,))


def _free_text(reply: Reply) -> _Found:
    if reply.asked.known and not reply.document.rule:
        return _Found("sound", "The request has no constraint.")
    if (string := reply.said.stop_string) is not None:
        return _Found("stop-string", f"The server names {string!r}.")
    if reply.asked.known:
        return _Found(
            "undecided", "Its constraint cannot be judged.", ("sound", "not-enforced"), (SCHEMA,)
        )
    evidence = "That is not JSON, and what was asked for is not known."
    return _Found("undecided", evidence, ("sound", "not-enforced"), (REQUEST,))


def _stopped_early(reply: Reply) -> _Found:
    said, asked, doc, named = reply.said, reply.asked, reply.document, reply.named
    if said.stop_string is not None:
        return _Found("stop-string", f"The server names {said.stop_string!r}.")
    if not named and (string := reply.stop_string_in_tokens()):
        return _Found("stop-string", f"Its tokens spell the request's {string!r}.")
    if doc.doomed:
        return _Found("not-enforced", "No document that fits its schema begins so.")
    if (said.reasoned and not doc.text.strip()) or doc.text.lstrip().startswith("<think>"):
        evidence = "No answer follows its reasoning, to which the constraint does not apply."
        return _Found("not-enforced", evidence, ("stop-id",), (IDS,))
    if not named and (strings := list(filter(doc.may_go_on_with, asked.stop_strings))):
        found = _Found("stop-string", f"The request has {strings[0]!r}, which could come next.")
        # A stop id gets in only where it passes for text.
        return found.unless(doc.in_string or not doc.path, "stop-id", IDS)
    # llama.cpp's Responses route calls a reply at the limit completed.
    limited = reply.capture.received.api == "responses" and not (asked.limit and said.spent)
    if not named and (limited or not asked.whole):
        evidence = "Its finish reason is a normal stop, and nothing says on what."
        found = _Found("undecided", evidence, ("stop-id", "stop-string"), (REQUEST, IDS))
        return found.unless(limited, "token-limit", WHOLE)
    if asked.known and not doc.rule:
        return _Found("not-enforced", "The request has no constraint that is known here.")
    found = _Found("stop-id", _which_stop_id(reply), (), (IDS,) * (reply.stop_id is None))
    return found.unless(doc.assumed and not doc.in_string, "not-enforced", REQUEST)


def _which_stop_id(reply: Reply) -> str:
    if (token := reply.stop_id) is None:
        unnamed = "It has a normal finish reason, and no stop string of the request fits."
        return "The server says that it ended on an eos token." if reply.named else unnamed
    shown = reply.words.show(token) if reply.words else f"id {token}"
    return f"It ended on {shown}{', which the request names' * (token in reply.asked.stop_ids)}."
