"""Any OpenAI-compatible server, through Chat Completions."""

import json
from collections.abc import Callable

import msgspec

from ...core.constraint import Constraint, Raw, Regex, as_request
from ...core.constraint.pattern import Text, Token
from ...core.constraint.tree import nodes
from ...core.errors import UsageError
from ...core.vocabulary.markers import LIKELY_NAMES
from .api import Api, ApiRequest, Body, schema_of, the_only
from .client import Client, DroppedError, NoAnswerError, UnreachableError
from .responses import ApiResponse

PROMPT = "Reply with one short JSON value about the weather."
ODD_TEXT = " zq7 "  # which no model says by itself, and which shows if a server trims its replies
TURN_END = 6  # tokens at the end of a rendered chat, among which is the one that ends a turn


class _Tokens(msgspec.Struct):
    tokens: list[int]


class OpenAI(Api):
    exact = False

    def __init__(self, client: Client, model: str | None) -> None:
        super().__init__(client)
        client.url = client.url.removesuffix("/chat/completions")
        roots = ["/v1"] if client.url.endswith("/v1") else ["/v1", ""]
        client.url = client.url.removesuffix("/v1")
        listings = ((root, self._models(f"{root}/models")) for root in roots)
        root, models = next(((r, m) for r, m in listings if m is not None), (roots[0], {}))
        self.path = f"{root}/chat/completions"
        # The API gives no version.
        self.version = model or the_only(models, client.url, "openai") or self.version
        self.size = models.get(self.version)
        self._always: Body = {"model": self.version, "temperature": 0}
        self._limit_field, self._has_structured_outputs = "max_tokens", False

    def ending_ids(self) -> list[int]:
        chat = [{"role": "user", "content": PROMPT}, {"role": "assistant", "content": "1"}]
        ids = self._tokenize({"messages": chat, "add_generation_prompt": False})[-TURN_END:]
        # A padding token is often added to a tokenizer, and not to its model's logits.
        for name in (each for each in LIKELY_NAMES if "pad" not in each.lower()):
            if not (tokens := self._tokenize({"prompt": name, "add_special_tokens": False})):
                break
            ids += tokens if len(tokens) == 1 else []
        return ids

    def _tokenize(self, body: Body) -> list[int]:
        """vLLM and SGLang have this route. A gateway may answer anything on it."""
        try:
            answer = self.client.json("/tokenize", {"model": self.version, **body})
            return msgspec.convert(answer, _Tokens).tokens
        except (DroppedError, NoAnswerError, UnreachableError):
            raise
        except (UsageError, msgspec.ValidationError):
            return []

    def stop_reasoning(self) -> None:
        self._always["chat_template_kwargs"] = {"enable_thinking": False, "thinking": False}

    def adapts_to(self, refusal: str) -> bool:
        if adapts := self._limit_field == "max_tokens" and "max_completion_tokens" in refusal:
            self._limit_field = "max_completion_tokens"
        return adapts

    def find_extensions(self, send: Callable[[ApiRequest], ApiResponse]) -> None:
        """Most servers ignore a field that they do not know, so it has to be seen to work."""
        self._has_structured_outputs = True
        reply = send(ApiRequest(len(ODD_TEXT) + 4, constraint=Regex(Text(ODD_TEXT))))
        self._has_structured_outputs = reply.text == ODD_TEXT

    def chat_fields(self, limit: int) -> Body:
        return {**self._always, self._limit_field: limit}

    def body(self, request: ApiRequest) -> Body:
        options = {
            "logit_bias": {str(token): bias for token, bias in request.bias.items()},
            "stop": request.stop_string and [request.stop_string],
            "stream": request.stream,
            # These are extensions of vLLM and others.
            "stop_token_ids": list(request.stop_ids),
            "ignore_eos": request.ignore_eos,
            "return_token_ids": request.wants_ids,
        }
        return {
            **self.chat_fields(request.limit),
            "messages": [{"role": "user", "content": PROMPT}],
            **((request.constraint and self.constrained(request.constraint)) or {}),
            **{name: value for name, value in options.items() if value},
        }

    def constrained(self, constraint: Constraint) -> Body | None:
        if (schema := schema_of(constraint)) is None:
            fields = _structured_outputs(constraint) if self._has_structured_outputs else None
            return fields and {"structured_outputs": fields}
        # Without `strict`, the API promises nothing.
        named = {"name": "answer", "strict": True, "schema": schema}
        return {"response_format": {"type": "json_schema", "json_schema": named}}


def _structured_outputs(constraint: Constraint) -> Body | None:
    """vLLM's field. A token's id means nothing on another vocabulary."""
    kind, text = as_request(constraint)
    if any(isinstance(node, Token) for node in nodes(constraint)):
        return None
    if kind == "choice" and not isinstance(constraint, Raw):
        return {"choice": json.loads(text)}
    if kind == "legacy_tags":
        return {"structural_tag": json.dumps({"type": "structural_tag", **json.loads(text)})}
    field = {"regex": "regex", "ebnf": "grammar", "format_tags": "structural_tag"}.get(kind)
    return {field: text} if field else None
