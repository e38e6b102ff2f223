"""All that is known of one reply: its document, its tokens and what it stopped on."""

from conformance.core.vocabulary import Vocabulary
from conformance.targets.http.responses import ApiResponse
from .captures import Capture
from .document import Document, document
from .request import Asked
from .rules import ANY_JSON


class Reply:
    def __init__(
        self, capture: Capture, said: ApiResponse, asked: Asked, words: Vocabulary | None
    ) -> None:
        self.capture, self.said, self.asked, self.words = capture, said, asked, words
        self.bare = capture.received.api == "token ids"
        self.notes = ["The file ends in the middle of it."] * capture.cut
        self.tokens = self._tokens_that_fit()
        self.stop_id = self._stop_id()
        self.text = (self.spelled() if self.bare and words else said.text).removeprefix(
            asked.echoed
        )
        self.parts = self._parts()
        self.document = next(
            (p for p in self.parts if p.state in ("open", "invalid")), self.parts[-1]
        )

    @property
    def named(self) -> bool:
        """Whether it is known to have ended on a stop id."""
        unsure = self.asked.stop_strings and self.capture.received.api != "llamacpp"
        # Some gateways always send the null with which vLLM means the eos.
        return self.stop_id is not None or (self.said.by_stop_id and not unsure)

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
        end = next((n for n, token in enumerate(tokens, 1) if token in stops), len(tokens))
        prompted = end > 1 and words.kind(tokens[0]) == "special"
        if self.bare and (
            prompted or any(words.is_text(t) and t not in stops for t in tokens[end:])
        ):
            self.notes.append(
                "The ids seem to include a prompt. Give only those that were generated."
            )
            return []
        return tokens[:end]

    def _stop_id(self) -> int | None:
        said, words = self.said, self.words
        if said.stop_id is not None or said.stop_string or not words:
            return said.stop_id
        for last in self.tokens[-1:] if said.finish == "stop" or self.bare else ():
            if last in (*words.stop_ids, *self.asked.stop_ids) or words.kind(last) == "special":
                return last
        # vLLM names every stop id but this one.
        is_vllm = said.by_stop_id and self.capture.received.api != "llamacpp"
        return words.eos if is_vllm and not self.asked.stop_strings else None

    def _parts(self) -> list[Document]:
        """The input of each call that has a rule, and its text wherever that is an answer."""
        said, asked = self.said, self.asked
        finished = said.finish == "stop" and not (said.stop_string or asked.stop_strings)
        parts = []
        for call in said.calls.values():
            text, is_function = call.arguments.getvalue(), call.kind == "function"
            tool = asked.tools.find(call.tool)
            if rule := asked.tools.offered[tool] if tool else ANY_JSON if is_function else None:
                parts.append(document(text or "{}" * (finished and is_function), rule, finished))
        is_due = all(call.hosted for call in said.calls.values())
        if is_due or (asked.rule and self.text.strip()):
            parts.append(document(self.text, asked.rule, finished or self.bare))
        return parts or [Document("", None, "free", "It calls a tool whose input is free.")]

    def stop_string_in_tokens(self) -> str | None:
        spelled = self.spelled() if self.tokens else ""
        tail = spelled if self.bare else spelled.rpartition(self.document.text or "\0")[2]
        return next((each for each in self.asked.stop_strings if each in tail), None)

    def control_tokens(self) -> str:
        words = self.words
        ids = [t for t in self.tokens[:-1] if words and words.kind(t) in ("special", "padding")]
        if not (words and ids):
            return ""
        return f"Its tokens have {words.show(ids[0])}, which is invisible and may count as text."
