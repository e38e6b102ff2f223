"""Why one reply ended."""

from dataclasses import dataclass, field

from ..vocabulary import Vocabulary
from ..wire import Said
from . import advice
from .captures import Capture
from .document import Document, document
from .report import Cause, Explanation
from .request import ANY_JSON, Asked


@dataclass
class Finding:
    cause: Cause
    evidence: str = ""
    others: list[Cause] = field(default_factory=list)  # that the evidence leaves possible
    wanted: list[str] = field(default_factory=list)  # to decide between them


class Reply:
    def __init__(
        self, capture: Capture, said: Said, asked: Asked, words: Vocabulary | None
    ) -> None:
        self.capture, self.said, self.asked, self.words = capture, said, asked, words
        self.bare = capture.received.api == "token ids"
        self.notes = ["The file ends in the middle of it."] * capture.cut
        self.tokens = self._tokens_that_fit()
        self.stop_id = self._stop_id()
        self.document = self._document()

    def explain(self) -> Explanation:
        found, doc = self._cause(), self.document
        summary, retry, fix = advice.ADVICE[found.cause]
        if retry == "maybe" and self.asked.greedy and found.cause not in ("error", "undecided"):
            retry = "no"
        if doc.state == "valid" and found.cause in ("token-limit", "whitespace", "cancelled"):
            retry = "not-needed"
        unread = self.bare and not self.tokens
        return Explanation(
            line=self.capture.line,
            cause=found.cause,
            certain=not found.others and found.cause != "undecided",
            also_possible=found.others,
            summary=summary,
            evidence=list(filter(None, [doc.detail * (not unread), found.evidence, *self.notes])),
            stop_id=self.stop_id if found.cause == "stop-id" else None,
            path=doc.path,
            retry=retry,
            fix=fix,
            capture_next=f"Keep {'; and '.join(found.wanted)}." if found.wanted else None,
        )

    def spelled(self) -> str:
        """What its tokens say, as a server would show it."""
        assert self.words
        tokens = self.tokens[: -1 if self.tokens[-1:] == [self.stop_id] else None]
        return self.words.text(filter(self.words.is_text, tokens)).decode(errors="replace")

    def _tokens_that_fit(self) -> list[int]:
        """Bare ids go up to the first stop id, since a batch is padded after it."""
        words, tokens = self.words, self.said.tokens
        if not words or not tokens:
            return []
        text = words.text(filter(words.is_text, tokens)).decode(errors="replace")
        shown = self.said.text.strip().rstrip("\ufffd")[:40].partition("<")[0]
        if "invalid" in map(words.kind, tokens) or shown not in text:
            self.notes.append(
                "Its token ids do not spell it with this model, so they are not used."
            )
            return []
        stops = {*words.stop_ids, *self.asked.stop_ids} if self.bare else ()
        return tokens[: next((n for n, t in enumerate(tokens, 1) if t in stops), None)]

    def _stop_id(self) -> int | None:
        said, words = self.said, self.words
        if said.stop_id is not None or said.stop_string or not words:
            return said.stop_id
        for last in self.tokens[-1:] if said.finish == "stop" or self.bare else ():
            if last in (*words.stop_ids, *self.asked.stop_ids) or words.kind(last) == "special":
                return last
        # vLLM names every stop id but this one.
        return words.eos if said.by_stop_id and self.capture.received.api != "llamacpp" else None

    def _document(self) -> Document:
        """Of its text and its calls, the first that is not as it should be."""
        said, asked = self.said, self.asked
        finished = said.finish == "stop" and not (said.stop_string or asked.stop_strings)
        calls = (
            (call.arguments.getvalue(), asked.tools.get(call.name, ANY_JSON))
            for call in said.calls.values()
        )
        parts = [document(text, rule, finished) for text, rule in calls]
        text = self.spelled() if self.bare and self.words else said.text
        parts = parts or [document(text, asked.rule, finished or self.bare)]
        return next((each for each in parts if each.state != "valid"), parts[-1])

    def _cause(self) -> Finding:
        said, doc, limit = self.said, self.document, self.asked.limit
        if self.bare and not self.tokens:
            return Finding(
                "undecided", "Token ids mean nothing without their model.", [], [advice.IDS]
            )
        if said.finish in ("error", "filter") or said.declined:
            why = "The model refused." if said.declined else "A content filter ended it."
            return Finding("error", said.error or why)
        if doc.state == "invalid":
            return Finding("not-enforced", self._control_tokens())
        if said.finish == "abort":
            return Finding("cancelled", "The server says so.")
        named = said.by_stop_id or said.stop_string is not None or self.stop_id is not None
        spent = said.spent or len(said.tokens)
        if said.finish == "length":
            return self._at_limit(
                "Its finish reason says so" + f", after {spent:,} tokens" * bool(spent)
            )
        if limit and spent >= limit and not named and doc.state != "valid":
            return self._at_limit(
                f"It has the request's limit of {limit:,} tokens, and does not say so"
            )
        if not said.finish and not named:
            return self._unfinished()
        if doc.state == "valid":
            unchecked = doc.assumed and (doc.rule or not self.asked.known)
            return Finding("sound", "No schema was checked." * bool(unchecked))
        return self._free_text() if doc.state == "free" else self._stopped_early()

    def _at_limit(self, how: str) -> Finding:
        if run := self.document.runaway:
            return Finding("whitespace", f"It ends in {run:,} characters of white space. {how}.")
        thought = self.said.reasoned and not self.document.text
        return Finding("token-limit", f"{how}." + " They all went on reasoning." * thought)

    def _unfinished(self) -> Finding:
        doc, capture = self.document, self.capture
        if not (self.bare or capture.closed):
            others: list[Cause] = ["undecided"] * capture.cut
            return Finding(
                "cancelled", "It has no finish reason.", others, [advice.WHOLE] * capture.cut
            )
        if self.bare and (string := self._stop_string_in_tokens()):
            return Finding("stop-string", f"Its tokens spell the request's {string!r}.")
        if doc.runaway:
            evidence = f"It ends in {doc.runaway:,} characters of white space."
            return Finding("whitespace", evidence, ["cancelled"], [advice.WHOLE])
        if doc.state == "valid":
            return Finding("sound")
        others = ["token-limit", "stop-string", "cancelled", "stop-id"]
        return Finding("undecided", "It has no finish reason or stop id.", others, [advice.WHOLE])

    def _free_text(self) -> Finding:
        if (string := self.said.stop_string) is not None:
            return Finding("stop-string", f"The server names {string!r}.")
        if not self.asked.known:
            evidence = "That is not JSON, and what was asked for is not known."
            return Finding("undecided", evidence, ["sound", "not-enforced"], [advice.REQUEST])
        if not self.document.rule:
            return Finding("sound", "The request has no constraint.")
        wanted = ["the JSON schema that the grammar was made from, if there is one"]
        return Finding("undecided", "A grammar is not judged.", ["sound", "not-enforced"], wanted)

    def _stopped_early(self) -> Finding:
        said, asked, doc = self.said, self.asked, self.document
        if said.stop_string is not None:
            return Finding("stop-string", f"The server names {said.stop_string!r}.")
        named = said.by_stop_id or self.stop_id is not None
        if not named and (string := self._stop_string_in_tokens()):
            return Finding("stop-string", f"Its tokens spell the request's {string!r}.")
        if not named and (strings := list(filter(doc.may_go_on_with, asked.stop_strings))):
            # A stop id gets in only where it passes for text.
            doubt = doc.in_string or not doc.path
            evidence = f"The request has {strings[0]!r}, which could come next."
            return Finding("stop-string", evidence, ["stop-id"] * doubt, [advice.IDS] * doubt)
        # llama.cpp's Responses route calls a reply at the limit completed.
        limited = self.capture.received.api == "responses" and not (asked.limit and said.spent)
        if not named and (limited or not asked.known):
            evidence = "Its finish reason is a normal stop, and nothing says on what."
            possible: list[Cause] = ["stop-id", "stop-string", "token-limit"]
            return Finding(
                "undecided", evidence, possible[: 2 + limited], [advice.REQUEST, advice.IDS]
            )
        if asked.known and not doc.rule:
            return Finding("not-enforced", "The request has no constraint that is known here.")
        others: list[Cause] = ["not-enforced"] * (doc.assumed and not doc.in_string)
        wanted = [advice.REQUEST] * bool(others) + [advice.IDS] * (self.stop_id is None)
        return Finding("stop-id", self._which_stop_id(), others, wanted)

    def _which_stop_id(self) -> str:
        if (token := self.stop_id) is None:
            eos = "The server says that it ended on an eos token."
            unnamed = "It has a normal finish reason, and no stop string of the request fits."
            return eos if self.said.by_stop_id else unnamed
        named = self.words.show(token) if self.words else f"id {token}"
        return f"It ended on {named}{', which the request names' * (token in self.asked.stop_ids)}."

    def _stop_string_in_tokens(self) -> str | None:
        spelled = self.spelled() if self.tokens else ""
        tail = spelled if self.bare else spelled.rpartition(self.document.text or "\0")[2]
        return next((each for each in self.asked.stop_strings if each in tail), None)

    def _control_tokens(self) -> str:
        words = self.words
        ids = [t for t in self.tokens[:-1] if words and words.kind(t) in ("special", "padding")]
        if not (words and ids):
            return ""
        return f"Its tokens have {words.show(ids[0])}, which is invisible and may count as text."
