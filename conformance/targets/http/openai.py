"""Any OpenAI-compatible server, through Chat Completions."""

import msgspec

from ...core.constraint import Constraint
from ...core.errors import UsageError
from ...core.text import shortened
from ...core.vocabulary.markers import STOPS_BY_NAME
from .api import Api, ApiRequest, Body, schema_of
from .client import Client, DroppedError, NoAnswerError, UnreachableError

PROMPT = "Reply with one short JSON value about the weather."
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
        if not model and len(models) > 1:
            raise UsageError(
                f"{client.url} serves several models, so name one as openai:MODEL@URL: "
                + shortened(", ".join(models), 300)
            )
        self.path = f"{root}/chat/completions"
        self.version = model or next(iter(models), self.version)  # the API gives no version
        self.size = models.get(self.version)
        self._always: Body = {"model": self.version, "temperature": 0}

    def ending_ids(self) -> list[int]:
        chat = [{"role": "user", "content": PROMPT}, {"role": "assistant", "content": "1"}]
        ids = self._tokenize({"messages": chat, "add_generation_prompt": False})[-TURN_END:]
        # A padding token is often added to a tokenizer, and not to its model's logits.
        for name in (each for each in STOPS_BY_NAME if "pad" not in each.lower()):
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
            **self._always,
            "messages": [{"role": "user", "content": PROMPT}],
            "max_tokens": request.limit,
            **((request.constraint and self.constrained(request.constraint)) or {}),
            **{name: value for name, value in options.items() if value},
        }

    def constrained(self, constraint: Constraint) -> Body | None:
        if (schema := schema_of(constraint)) is None:
            return None
        # Without `strict`, the API promises nothing.
        named = {"name": "answer", "strict": True, "schema": schema}
        return {"response_format": {"type": "json_schema", "json_schema": named}}
