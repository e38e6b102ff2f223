"""What each cause means, and what to do about it."""

from typing import NamedTuple

from .document import Markup
from .report import Cause, Retry


class Advice(NamedTuple):
    summary: str
    retry: Retry
    fix: str | None


ADVICE: dict[Cause, Advice] = {
    "stop-id": Advice(
        "A stop id leaked: it ended the reply before its document was complete.",
        "maybe",
        "Upgrade the engine or change its grammar backend; `conformance audit` shows which one "
        "masks this model's stop ids. Until then, send no ordinary token in `stop_token_ids`.",
    ),
    "stop-string": Advice(
        "A stop string cut the reply. Constraints do not keep stop strings out of a document.",
        "maybe",
        "Leave `stop` out of constrained requests, and out of the server's defaults.",
    ),
    "token-limit": Advice(
        "The reply ran into the token limit.",
        "no",
        "Raise `max_tokens` or the server's context size, or ask for a shorter answer.",
    ),
    "whitespace": Advice(
        "The model wrote white space until it hit the token limit. A higher limit will not help.",
        "maybe",
        "Describe the format in the prompt, and bound the white space: vLLM's "
        "`--structured-outputs-config` with `disable_any_whitespace` and `backend` set to "
        "`xgrammar` or `guidance`, as it does not start under `auto`, or SGLang's "
        "`--constrained-json-disable-any-whitespace`.",
    ),
    "cancelled": Advice(
        "The request was cancelled, or its stream was closed, before the reply had ended.",
        "yes",
        "Raise the time-outs of the client and of any proxy, and look for a restart in the "
        "server's log.",
    ),
    "not-enforced": Advice(
        "The constraint was not enforced.",
        "maybe",
        "Send it in a field that this server reads, with `strict` set. `conformance corpus` "
        "shows which keywords of a schema each backend ignores.",
    ),
    "markup": Advice("The content does not parse: the server left markup in it.", "maybe", None),
    "error": Advice("The server or the model declined to finish the reply.", "maybe", None),
    "undecided": Advice(
        "The evidence does not decide whether the reply is sound, or why not.", "maybe", None
    ),
    "sound": Advice("The reply is sound.", "not-needed", None),
}

MARKUP: dict[Markup, Advice] = {
    "stop token": Advice(
        "The content does not parse: a stop token's text leaked into it.",
        "no",
        "Have the server drop it: leave `skip_special_tokens` on and `include_stop_str_in_output` "
        "and `no_stop_trim` off, or start llama.cpp without `--special`. If it stays, see with "
        "`conformance audit` whether the model's files name it as a stop id.",
    ),
    "reasoning": Advice(
        "The content does not parse: it has the model's reasoning, so no reasoning parser is on.",
        "maybe",
        "Use Chat or Responses, with this model's `--reasoning-parser` in vLLM or SGLang, or "
        "`--reasoning-format deepseek` in llama.cpp.",
    ),
    "tool call": Advice(
        "A tool call was left in the content, where a client takes it for text.",
        "maybe",
        "Start the server with this model's tool parser: `--tool-call-parser` in vLLM or SGLang, "
        "`--jinja` in llama.cpp. A parser also leaves a call there that is cut short or malformed.",
    ),
}
CALLS = Advice(
    "The calls are not those that the request demands.",
    "maybe",
    "Check each call before you run it, and offer only the tools that may be called. See whether "
    "this server supports the request's `tool_choice` and `parallel_tool_calls`.",
)

RETRIES: dict[Retry, str] = {
    "yes": "Yes.",
    "maybe": "Only by chance, since the cause remains.",
    "no": "Not with the same request.",
    "not-needed": "None is needed.",
}

REQUEST = "the request, with its constraint, `stop` and token limit"
IDS = (
    "the token ids (`return_token_ids` in vLLM, `return_tokens` or `logprobs` in llama.cpp), "
    "and pass --model"
)
WHOLE = "the whole reply or stream, with its finish reason and usage"
SCHEMA = "a constraint that can be judged: a valid JSON schema, a regex or a choice"
