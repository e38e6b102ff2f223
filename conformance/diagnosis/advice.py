"""What each cause means, and what to do about it."""

from typing import NamedTuple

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
        "masks this model's stop ids. Until then, send no ordinary token in `stop_token_ids`, and "
        "give the id a `logit_bias` of -100 if another one ends each turn.",
    ),
    "stop-string": Advice(
        "A stop string cut the reply. No constraint keeps one out of a document.",
        "maybe",
        "Leave `stop` out of constrained requests, and out of the server's defaults.",
    ),
    "token-limit": Advice(
        "The reply ran into the token limit.",
        "no",
        "Raise `max_tokens` or the server's context size, or bound the schema with `maxLength` "
        "and `maxItems`.",
    ),
    "whitespace": Advice(
        "The model wrote white space until it hit the token limit. A higher limit will not help.",
        "maybe",
        "Describe the format in the prompt, and bound the white space: `disable_any_whitespace` "
        "in vLLM's `--structured-outputs-config`, or SGLang's "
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
    "error": Advice("The server or the model declined to finish the reply.", "maybe", None),
    "undecided": Advice("The evidence cannot decide why the reply ended.", "maybe", None),
    "sound": Advice("The reply is sound.", "not-needed", None),
}

RETRIES: dict[Retry, str] = {
    "yes": "Yes.",
    "maybe": "Only by chance, since the cause stays.",
    "no": "Not with the same request.",
    "not-needed": "None is needed.",
}

REQUEST = "the request, with its constraint, `stop` and token limit"
IDS = (
    "the token ids (`return_token_ids` in vLLM, `return_tokens` or `logprobs` in llama.cpp), "
    "and pass --model"
)
WHOLE = "the whole reply or stream, with its finish reason and usage"
SCHEMA = "a valid JSON schema for its constraint, with no remote references, and pass --request"
