"""All that is known of one reply: its document, its tokens and what it stopped on."""

from ...core.vocabulary import Vocabulary
from ...targets.http.responses import ApiResponse
from .captures import Capture
from .document import Document, document
from .request import Request
from .rules import ANY_JSON


class Reply:
    def __init__(
        self, capture: Capture, response: ApiResponse, request: Request, vocab: Vocabulary | None
    ) -> None:
        self.capture, self.response, self.request, self.vocab = capture, response, request, vocab
        self.ids_only = capture.received.api == "token ids"
        self.notes = ["The file ends in the middle of it."] if capture.cut else []
        self.tokens = self._tokens_that_fit()
        self.stop_id = self._stop_id()
        text = self.spelled() if self.ids_only and vocab else response.text
        self.text = text.removeprefix(request.echoed)
        self.parts = self._parts()
        faulty = (part for part in self.parts if part.state in ("open", "invalid"))
        self.document = next(faulty, self.parts[-1])

    @property
    def on_stop_id(self) -> bool:
        """Whether it is known to have ended on a stop id."""
        unsure = self.request.stop_strings and self.capture.received.api != "llamacpp"
        # vLLM's null stop reason means the eos, but some gateways always send null.
        return self.stop_id is not None or (self.response.by_stop_id and not unsure)

    @property
    def stopped(self) -> bool:
        """Whether it is known to have ended on a stop id or a stop string."""
        return self.on_stop_id or self.response.stop_string is not None

    def spelled(self) -> str:
        """What its tokens say, as a server would show it."""
        assert self.vocab
        tokens = self.tokens[: -1 if self.tokens[-1:] == [self.stop_id] else None]
        return self.vocab.text(filter(self.vocab.is_text, tokens)).decode(errors="replace")

    def _tokens_that_fit(self) -> list[int]:
        """The token ids, if they fit the model. Ids alone end at a stop id: the rest is padding."""
        vocab, tokens = self.vocab, self.response.tokens
        if not vocab or not tokens:
            return []
        text = vocab.text(filter(vocab.is_text, tokens)).decode(errors="replace")
        shown = self.response.text.strip().rstrip("\ufffd")[:40].partition("<")[0]
        if "invalid" in map(vocab.kind, tokens) or shown not in text:
            self.notes.append("Its token ids do not spell it with this model, so they are ignored.")
            return []
        stops = {*vocab.stop_ids, *self.request.stop_ids} if self.ids_only else ()
        end = next((n for n, token in enumerate(tokens, 1) if token in stops), len(tokens))
        prompted = end > 1 and vocab.kind(tokens[0]) == "special"
        goes_on = any(vocab.is_text(t) and t not in stops for t in tokens[end:])
        if self.ids_only and (prompted or goes_on):
            self.notes.append("The ids seem to include a prompt. Give only the generated ones.")
            return []
        return tokens[:end]

    def _stop_id(self) -> int | None:
        response, vocab = self.response, self.vocab
        if response.stop_id is not None or response.stop_string or not vocab:
            return response.stop_id
        if self.tokens and (response.finish == "stop" or self.ids_only):
            last = self.tokens[-1]
            if last in (*vocab.stop_ids, *self.request.stop_ids) or vocab.kind(last) == "special":
                return last
        # vLLM names every stop id but the eos.
        is_vllm = response.by_stop_id and self.capture.received.api != "llamacpp"
        return vocab.eos if is_vllm and not self.request.stop_strings else None

    def _parts(self) -> list[Document]:
        """A document for each constrained call's input, and for the text if it is an answer."""
        response, request = self.response, self.request
        finished = response.finish == "stop" and not (response.stop_string or request.stop_strings)
        parts = []
        for call in response.calls.values():
            text, is_function = call.arguments.getvalue(), call.kind == "function"
            tool = request.tools.find(call.tool)
            if rule := request.tools.offered[tool] if tool else ANY_JSON if is_function else None:
                default = "{}" if finished and is_function else ""
                parts.append(document(text or default, rule, finished))
        is_due = all(call.hosted for call in response.calls.values())
        if is_due or (request.rule and self.text.strip()):
            parts.append(document(self.text, request.rule, finished or self.ids_only))
        return parts or [Document("", None, "free", "It calls a tool whose input is free.")]

    def stop_string_in_tokens(self) -> str | None:
        spelled = self.spelled() if self.tokens else ""
        tail = spelled if self.ids_only else spelled.rpartition(self.document.text or "\0")[2]
        return next((each for each in self.request.stop_strings if each in tail), None)

    def control_tokens(self) -> str:
        vocab = self.vocab
        ids = [t for t in self.tokens[:-1] if vocab and vocab.kind(t) in ("special", "padding")]
        if not (vocab and ids):
            return ""
        return f"Its tokens have {vocab.show(ids[0])}, which is invisible and may count as text."
