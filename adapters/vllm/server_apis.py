"""One request to a server, over HTTP or gRPC, and the reply as a client reads it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from typing import Any

import grpc
import httpx
import proto

from .release import sampling_options, structured_outputs

SERVED = "scripted"
GRPC_FINISH = [None, "length", "stop", "abort"]
# A chunk of a reply: its tokens, its text, and any finish reason and stop reason.
Chunk = tuple[list[int], str, Any, Any]


class ApiError(Exception):
    """Its arguments are whether it refuses the request or is the server's fault, and its text."""


def read_chunks(chunks: Iterator[Chunk], cancel_at: int | None) -> dict[str, Any]:
    """A request is cancelled by hanging up. What arrives past that point depends on timing."""
    reply: dict[str, Any] = {"tokens": [], "text": "", "finish": None}
    try:
        with closing(chunks):  # type: ignore[type-var]
            for tokens, text, reply["finish"], reply["stop_reason"] in chunks:
                reply["tokens"] += tokens
                reply["text"] += text
                if cancel_at is not None and len(reply["tokens"]) > cancel_at:
                    kept = reply["tokens"][:cancel_at]
                    return {"tokens": kept, "finish": None, "cancelled": True}
    except ApiError as error:
        is_refusal, text = error.args
        reply["finish"] = "refused" if is_refusal else "error"
        reply["error"] = text if is_refusal else f"Internal error: {text}"
    return reply


def over_http(client: httpx.Client, prompt: str, request: dict[str, Any]) -> Iterator[Chunk]:
    body = {name: value for name, value in sampling_options(request).items() if value is not None}
    body |= {"model": SERVED, "prompt": prompt, "return_token_ids": True}
    body["stream"] = request["stream"] or request["cancel_at"] is not None
    if request["constraint"]:
        body["structured_outputs"] = structured_outputs(*request["constraint"])
    try:
        with client.stream("POST", "/v1/completions", json=body) as response:
            if not response.is_success:
                text = f"HTTP {response.status_code}: {response.read().decode(errors='replace')}"
                raise ApiError(response.is_client_error, text)
            events = (line.removeprefix(b"data:").strip() for line in lines_of(response))
            for event in map(json.loads, filter(lambda each: each.startswith(b"{"), events)):
                if error := event.get("error"):
                    raise ApiError(error.get("code") in range(400, 500), json.dumps(error))
                for each in event["choices"]:
                    ending = each.get("finish_reason"), each.get("stop_reason")
                    yield (each.get("token_ids") or [], each["text"], *ending)
    except httpx.TransportError as error:
        raise ApiError(False, "the connection was lost") from error


def lines_of(response: httpx.Response) -> Iterator[bytes]:
    """httpx would also break lines at the Unicode separators that a reply may hold."""
    rest = b""
    for chunk in response.iter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines
    yield rest


def force_a_call(client: httpx.Client, prompt: str) -> dict[str, Any]:
    """The tool parser writes the grammar, and the first token is enough to have it compiled."""
    tool = {"name": "f", "strict": True, "parameters": {"type": "object", "properties": {}}}
    body = {"model": SERVED, "messages": [{"role": "user", "content": prompt}], "max_tokens": 1}
    body |= {"tools": [{"type": "function", "function": tool}], "tool_choice": "required"}
    response = client.post("/v1/chat/completions", json=body | {"temperature": 0})
    if not response.is_success:
        raise NotImplementedError(f"it fails a plain tool call with HTTP {response.status_code}")
    return {"tokens": [], "finish": "length"}


@cache
def grpc_messages() -> tuple[Any, Any]:
    """The fields of vLLM's `inference.proto` that are used here. The wheel has no copy of it."""

    def message(name: str, **fields: Any) -> Any:
        return type(proto.Message)(name, (proto.Message,), {"__module__": "inference", **fields})

    def one(number: int, kind: Any = proto.STRING) -> Any:
        return proto.Field(kind, number=number, optional=True)

    def many(number: int, kind: Any = proto.UINT32) -> Any:
        return proto.RepeatedField(kind, number=number)

    decoding = message(
        "Decoding",
        presence_penalty=one(1, proto.FLOAT),
        frequency_penalty=one(2, proto.FLOAT),
        repetition_penalty=one(3, proto.FLOAT),
        logit_bias=many(4, message("Bias", token=one(1, proto.UINT32), amount=one(2, proto.FLOAT))),
        json=one(6),
        regex=one(7),
        choice=one(8, message("Choices", choices=many(1, proto.STRING))),
        grammar=one(9),
        structural_tag=one(11),
    )
    stopping = message(
        "Stopping",
        max_tokens=one(1, proto.UINT32),
        min_tokens=one(2, proto.UINT32),
        stop_token_ids=many(3),
        stop=many(4, proto.STRING),
        ignore_eos=one(6, proto.BOOL),
    )
    request = message(
        "GenerateRequest",
        model=one(2),
        text=one(3),
        temperature=one(5, proto.FLOAT),
        decoding=one(7, decoding),
        stopping=one(8, stopping),
        response=one(9, message("ResponseOptions", output_token_ids=one(5, proto.BOOL))),
    )
    finish = message(
        "Finish", reason=one(2, proto.UINT32), stop_id=one(3, proto.UINT32), stop_string=one(5)
    )
    output = message("Output", text=one(2), token_ids=many(4), finish=one(8, finish))
    return request, message("GenerateResponse", outputs=one(2, output))


def as_grpc(prompt: str, request: dict[str, Any]) -> Any:
    options = sampling_options(request)
    stopping = {name: options[name] for name in ("max_tokens", "min_tokens", "ignore_eos")}
    stopping["stop_token_ids"] = request["stop_ids"]
    stopping["stop"] = [request["stop_string"]] if request["stop_string"] else []
    decoding = structured_outputs(*request["constraint"]) if request["constraint"] else {}
    if "choice" in decoding:
        decoding["choice"] = {"choices": decoding["choice"]}
    decoding["logit_bias"] = [{"token": token, "amount": by} for token, by in request["bias"]]
    return grpc_messages()[0](
        model=SERVED,
        text=prompt,
        temperature=0,
        decoding=decoding | dict(request["penalties"]),
        stopping=stopping,
        response={"output_token_ids": True},
    )


def over_grpc(channel: Any, prompt: str, request: dict[str, Any]) -> Iterator[Chunk]:
    asked, answered = grpc_messages()
    coding = asked.serialize, answered.deserialize
    is_streamed = request["stream"] or request["cancel_at"] is not None
    message = as_grpc(prompt, request)
    if is_streamed:
        call = channel.unary_stream("/vllm.Inference/GenerateStream", *coding)(message)
    else:
        call = channel.unary_unary("/vllm.Inference/Generate", *coding).future(message)
    try:
        for output in (each.outputs for each in (call if is_streamed else [call.result()])):
            finish = output.finish
            stop_reason = finish.stop_string or (finish.stop_id if "stop_id" in finish else None)
            yield list(output.token_ids), output.text, GRPC_FINISH[finish.reason], stop_reason
    except grpc.RpcError as error:
        status = error.code().name
        if status == "UNIMPLEMENTED":
            raise NotImplementedError("this release has no gRPC service vllm.Inference") from error
        raise ApiError(status == "INVALID_ARGUMENT", f"{status}: {error.details()}") from error
    finally:
        call.cancel()
