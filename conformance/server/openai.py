"""Any OpenAI-compatible server, through Chat Completions."""

from ..constraint import Constraint
from ..errors import UsageError
from ..report.text import shortened
from .api import KEY_VARIABLE, Api, Ask, Body, schema_of
from .link import Link

PROMPT = "Reply with one short JSON value about the weather."


class OpenAI(Api):
    key_variables = KEY_VARIABLE, "OPENAI_API_KEY"
    exact = False

    def __init__(self, link: Link, model: str | None) -> None:
        super().__init__(link)
        link.url = link.url.removesuffix("/chat/completions")
        roots = [""] if link.url.endswith("/v1") else ["/v1", ""]
        listings = ((root, self._models(f"{root}/models")) for root in roots)
        root, models = next(((r, m) for r, m in listings if m is not None), (roots[0], {}))
        if not model and len(models) > 1:
            raise UsageError(
                f"{link.url} serves several models, so name one as openai:MODEL@URL: "
                + shortened(", ".join(models), 300)
            )
        self.path = f"{root}/chat/completions"
        self.version = model or next(iter(models), self.version)  # it names no release
        self.size = models.get(self.version)
        self._always: Body = {"model": self.version, "temperature": 0}

    def stop_reasoning(self) -> None:
        self._always["chat_template_kwargs"] = {"enable_thinking": False, "thinking": False}

    def body(self, ask: Ask) -> Body:
        options = {
            "logit_bias": {str(token): bias for token, bias in ask.bias.items()},
            "stop": ask.stop_string and [ask.stop_string],
            "stream": ask.stream,
            # These are extensions of vLLM and others.
            "stop_token_ids": list(ask.stop_ids),
            "ignore_eos": ask.ignore_eos,
            "return_token_ids": ask.wants_ids,
        }
        return {
            **self._always,
            "messages": [{"role": "user", "content": PROMPT}],
            "max_tokens": ask.limit,
            **((ask.constraint and self.constrained(ask.constraint)) or {}),
            **{name: value for name, value in options.items() if value},
        }

    def constrained(self, constraint: Constraint) -> Body | None:
        if (schema := schema_of(constraint)) is None:
            return None
        # Without `strict`, the API promises nothing.
        named = {"name": "answer", "strict": True, "schema": schema}
        return {"response_format": {"type": "json_schema", "json_schema": named}}
