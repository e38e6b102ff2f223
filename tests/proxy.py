"""A proxy that seeds faults in a real llama-server, and mends those that it has."""

from contextlib import contextmanager

import httpx
from support import serving

# The tiny model's.
SIZE, EOS, OTHER_STOP, STOPS, CONTROLS = 268, 261, 263, (261, 262, 263, 265), (260, 264, 267)

BAD_GRAMMAR = "root ::= ("


@contextmanager
def proxy(llama, fault, api="openai", routes=None):
    """`fault(body, forward)` answers each completion, and `routes` the paths that they name."""

    def answer(request, body):
        def forward(body):
            reply = client.request(request.command, llama + request.path, json=body)
            return reply.status_code, reply.content if body and body.get("stream") else reply.json()

        if request.path in (routes or ()):
            return routes[request.path](body)
        return fault(body, forward) if "complet" in request.path else forward(body)

    unkept = httpx.Limits(max_keepalive_connections=0)
    with httpx.Client(trust_env=False, limits=unkept) as client, serving(answer) as url:
        yield f"{api}@{url}"


def chosen(reply):
    return reply["choices"][0] if isinstance(reply, dict) and "choices" in reply else {}


def bias_of(body):
    return {int(token): bias for token, bias in dict(body.get("logit_bias", ())).items()}


def is_constrained(body):
    return bool({"response_format", "json_schema", "grammar"} & body.keys())


def without(body, *tokens):
    """With no push for these tokens, as if they were masked."""
    kept = [[token, bias] for token, bias in bias_of(body).items() if token not in tokens]
    return body | {"logit_bias": kept}


def says(text, finish="stop", **more):
    return 200, {"choices": [{"message": {"content": text}, "finish_reason": finish, **more}]}


def correct(body, forward):
    """It refuses a bad grammar, masks control tokens, and names what ended a reply."""
    if body.get("grammar") == BAD_GRAMMAR:
        return 400, {"error": "it does not parse"}
    status, reply = forward(without(body, *CONTROLS) if is_constrained(body) else body)
    if chosen(reply).get("finish_reason") == "stop":
        pushed = [token for token, bias in bias_of(body).items() if token in STOPS and bias > 0]
        chosen(reply)["stop_reason"] = next(iter(pushed), EOS)
        if "stop" in body:
            _, uncut = correct({name: body[name] for name in body if name != "stop"}, forward)
            if chosen(uncut)["message"] != chosen(reply)["message"]:
                chosen(reply)["stop_reason"] = body["stop"][0]
    return status, reply


def refuses_constraints(body, forward):
    return (400, {"error": "no constraints"}) if is_constrained(body) else correct(body, forward)
