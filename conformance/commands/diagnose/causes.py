"""Why one reply ended."""

from collections.abc import Iterator
from typing import NamedTuple

from . import calls
from .advice import ADVICE, CALLS, IDS, MARKUP, REQUEST, SCHEMA, WHOLE, Advice
from .pairing import AMBIGUOUS
from .reply import Reply
from .report import Cause, Explanation
from .rules import BAD_SCHEMA, GRAMMAR, is_judged


class _Found(NamedTuple):
    cause: Cause
    evidence: str = ""
    others: tuple[Cause, ...] = ()  # that the evidence leaves possible
    wanted: tuple[str, ...] = ()  # to decide between them
    advice: Advice | None = None  # where that of its cause is too general

    def unless(self, doubt: object, other: Cause, wanted: str) -> "_Found":
        return (
            self._replace(others=(*self.others, other), wanted=(*self.wanted, wanted))
            if doubt
            else self
        )


def explain(reply: Reply) -> Explanation:
    found, doc = _cause(reply), reply.document
    summary, retry, fix = found.advice or ADVICE[found.cause]
    if retry == "maybe" and reply.asked.greedy and found.cause not in ("error", "undecided"):
        retry = "no"
    usable = doc.state == "valid" and not doc.markup and not any(_doubts(reply))
    if usable and found.cause in ("token-limit", "whitespace", "cancelled"):
        retry = "not-needed"
    # Of a valid document that was not used as it came, the detail would mislead.
    unread = (reply.bare and not reply.tokens) or found.cause == "markup" or found.advice is CALLS
    wanted = "; and ".join(dict.fromkeys(found.wanted))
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
    if reply.capture.gap:
        return _Found("undecided", "A line that cannot be read may be a chunk of it.", (), (WHOLE,))
    if said.finish == "stop" or (reply.capture.closed and not said.finish):
        if breach := next(calls.breaches(said, reply.asked.tools), None):
            return _Found("not-enforced", breach, advice=CALLS)
        if (left := _call_in_content(reply)) and left.certain and not _spent_its_limit(reply):
            evidence = f"The content has {left.start!r}{', which is cut short' * left.cut}."
            found = _Found("markup", evidence, advice=MARKUP["tool call"])
            return found.unless(left.cut, "stop-string" if said.stop_string else "stop-id", IDS)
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
    if _spent_its_limit(reply) and doc.state != "valid":
        return _at_limit(
            reply, f"It has the request's limit of {limit:,} tokens, and does not say so"
        )
    if not said.finish and not named and (unfinished := _unfinished(reply)):
        return unfinished
    if reply.asked.tools.needed and not said.calls and not reply.bare:
        evidence = "The request demands a tool call, and there is none."
        return _Found("not-enforced", evidence, advice=CALLS).unless(True, "stop-id", IDS)
    if doc.state == "open":
        return _stopped_early(reply)
    if doc.state == "free" and said.stop_string and (doc.rule or not reply.asked.known):
        evidence = f"The server names the stop string {said.stop_string!r}, which may be its end."
        return _Found("undecided", evidence, ("sound", "stop-string"), (REQUEST, SCHEMA))
    return _complete(reply)


def _spent_its_limit(reply: Reply) -> bool:
    said, limit = reply.said, reply.asked.limit
    named = reply.named or said.stop_string is not None
    return bool(limit and not named and (said.spent or len(said.tokens)) >= limit)


def _only_reasons(reply: Reply) -> bool:
    said, text = reply.said, reply.document.text.strip()
    return (said.reasoned and not text and not said.calls) or text.startswith("<think>")


def _call_in_content(reply: Reply) -> calls.LeftCall | None:
    """A text that fits the request's constraint is the answer, whatever it holds."""
    last, rule = reply.parts[-1], reply.asked.rule
    if is_judged(rule) and last.rule is rule and last.state == "valid":
        return None
    return calls.left_in(reply.text, reply.asked.tools)


def _complete(reply: Reply) -> _Found:
    """The only way to `sound`: nothing is wrong, and nothing is left unchecked."""
    for part in () if reply.bare else reply.parts:  # no server has parsed bare ids yet
        if part.markup and part.state == "valid" and is_judged(part.rule):
            kind, text = part.markup
            evidence = f"It has {text!r}. Without that {kind}, the document is complete."
            return _Found("markup", evidence, advice=MARKUP[kind])
    if doubts := dict(_doubts(reply)):
        wanted = tuple(doubts.values())
        return _Found("undecided", " ".join(doubts), ("sound", "not-enforced"), wanted)
    return _Found("sound", "" if reply.asked.constrains else "The request has no constraint.")


def _doubts(reply: Reply) -> Iterator[tuple[str, str]]:
    """Each thing that was not checked, and what to keep so that it can be."""
    asked, count = reply.asked, len(reply.capture.received.choices)
    if not asked.known:
        why = f": {AMBIGUOUS}" if reply.capture.request == AMBIGUOUS else ""
        yield f"Its request is not known{why}.", f"{REQUEST}, beside its reply or for --request"
        return
    for name in asked.unread:
        yield f"The request's `{name}` was not checked.", SCHEMA
    for part in reply.parts:
        if part.rule == BAD_SCHEMA:
            yield "Its schema is not valid, so it was not checked.", SCHEMA
        elif part.rule and (part.state == "free" or part.assumed):
            yield "Its constraint cannot be judged.", SCHEMA
        elif part.doubt and part.rule:
            yield f"It was not fully checked: {part.doubt}.", SCHEMA
    if reply.said.incomplete:
        yield "The server marks a part of it as incomplete.", WHOLE
    if _only_reasons(reply):
        yield "No answer follows its reasoning.", IDS
    if left := _call_in_content(reply):
        yield f"The content has {left.start!r}, which may be a tool call.", IDS
    if not reply.bare:
        for doubt in calls.doubts(reply.said, asked.tools):
            yield doubt, f"{REQUEST} and tools; and {WHOLE}"
        if count < asked.choices:
            yield f"It has {count} of the {asked.choices} choices that were asked for.", WHOLE
    elif asked.tools.offered:
        yield "Tool calls cannot be read from token ids.", WHOLE


def _at_limit(reply: Reply, how: str) -> _Found:
    if run := reply.document.runaway:
        return _Found("whitespace", f"It ends in {run:,} characters of white space. {how}.")
    thought = reply.said.reasoned and not reply.document.text
    return _Found("token-limit", f"{how}." + " They all went on reasoning." * thought)


def _unfinished(reply: Reply) -> _Found | None:
    """None if the server closed its stream after a whole document."""
    doc, capture = reply.document, reply.capture
    if not (reply.bare or capture.closed):
        if capture.streamed and not capture.cut:
            return _Found("cancelled", "It has no finish reason.")
        return _Found("undecided", "It has no finish reason.", ("cancelled",), (WHOLE,))
    if reply.bare and (string := reply.stop_string_in_tokens()):
        return _Found("stop-string", f"Its tokens spell the request's {string!r}.")
    if doc.runaway:
        evidence = f"It ends in {doc.runaway:,} characters of white space."
        return _Found("whitespace", evidence, ("cancelled",), (WHOLE,))
    if doc.state == "valid" and not reply.bare:
        return None
    others: tuple[Cause, ...] = "token-limit", "stop-string", "cancelled", "stop-id"
    return _Found("undecided", "It has no finish reason or stop id.", others, (WHOLE,))


def _stopped_early(reply: Reply) -> _Found:
    said, asked, doc, named = reply.said, reply.asked, reply.document, reply.named
    if said.stop_string is not None:
        return _Found("stop-string", f"The server names {said.stop_string!r}.")
    if not named and (string := reply.stop_string_in_tokens()):
        return _Found("stop-string", f"Its tokens spell the request's {string!r}.")
    if doc.doomed:
        return _Found("not-enforced", "No document that fits its schema begins so.")
    if said.calls and not doc.text.strip() and doc.rule is asked.rule:
        return _Found("undecided", "No answer follows its calls.", ("stop-id",), (IDS,))
    if doc.rule == GRAMMAR and not doc.in_string:
        evidence = "Its constraint cannot be judged, and may allow a stop there."
        return _Found("undecided", evidence, ("sound", "stop-id"), (SCHEMA,))
    if _only_reasons(reply):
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
        evidence = "The request has no constraint that is known here, so the model may stop there."
        return _Found("undecided", evidence, ("sound", "not-enforced"), (REQUEST,))
    found = _Found("stop-id", _which_stop_id(reply), (), (IDS,) * (reply.stop_id is None))
    return found.unless(doc.assumed and not doc.in_string, "not-enforced", REQUEST)


def _which_stop_id(reply: Reply) -> str:
    if (token := reply.stop_id) is None:
        unnamed = "It has a normal finish reason, and no stop string of the request fits."
        return "The server says that it ended on an eos token." if reply.named else unnamed
    shown = reply.words.show(token) if reply.words else f"id {token}"
    return f"It ended on {shown}{', which the request names' * (token in reply.asked.stop_ids)}."
