"""A scenario as an engine's users would set it up and send it."""

import json
from typing import Any

from ...core.constraint import Constraint, as_request
from ...core.text import shortened
from ...targets import Spec
from .case import PROMPTS, Request, Scenario

_VLLM = {"json_schema": "json", "any_json": "json_object", "ebnf": "grammar", "lark": "grammar"}
_SGLANG = {"any_json": "json_schema", "lark": "ebnf", "choice": "regex"}
MOST = 2000  # characters of a request


def as_sent(spec: Spec, scenario: Scenario) -> list[str]:
    """Lines for a reader. An engine that is a user's own has none."""
    form = {"vllm": _vllm, "sglang": _sglang, "transformers": _transformers}.get(spec.distribution)
    return [shortened(line, MOST) for line in form(spec, scenario)] if form else []


def is_a_server(spec: Spec) -> bool:
    """Whether its loop serves others too, or is a call that its user makes."""
    return spec.name != "transformers"


def of_constraint(spec: Spec, constraint: Constraint) -> list[str]:
    return as_sent(spec, Scenario((Request((0,), constraint, max_tokens=100),)))


def _vllm(spec: Spec, scenario: Scenario) -> list[str]:
    drafts = json.dumps({"method": "ngram", "num_speculative_tokens": scenario.drafts})
    flags = {
        f"--structured-outputs-config.backend {spec.variant}": spec.variant,
        "--reasoning-parser PARSER": scenario.reasoning,
        f"--speculative-config '{drafts}'": scenario.drafts,
        "--tool-call-parser PARSER": any(each.tool_call for each in scenario.requests),
        "--async-scheduling": scenario.async_scheduling,
    }
    command = (
        "vllm-rs serve MODEL --grpc-port PORT" if spec.name == "vllm-rs" else "vllm serve MODEL"
    )
    lines = [" ".join([command, *(flag for flag, given in flags.items() if given)])]
    for request in scenario.requests:
        if request.tool_call:
            lines.append('POST /v1/chat/completions, with a tool and "tool_choice": "required"')
            continue
        body = {"prompt": PROMPTS[request.prompt]} | _options(request, "max_tokens", "min_tokens")
        if request.constraint:
            kind, text = as_request(request.constraint)
            field = "structural_tag" if kind.endswith("_tags") else _VLLM.get(kind, kind)
            value = json.loads(text) if kind == "choice" else kind == "any_json" or text
            body["structured_outputs"] = {field: value}
        if scenario.beams > 1:
            body |= {"use_beam_search": True, "n": scenario.beams}
        route = "gRPC vllm.Inference/Generate, with" if request.grpc else "POST /v1/completions"
        lines.append(f"{route} {_dumps(body)}")
        if request.route:
            lines.append(f"but as a {request.route} request, rendered first and then generated")
    return lines


def _sglang(spec: Spec, scenario: Scenario) -> list[str]:
    server = f"python -m sglang.launch_server --model-path MODEL --grammar-backend {spec.variant}"
    lines = [server + (" --reasoning-parser PARSER" if scenario.reasoning else "")]
    for request in scenario.requests:
        sampling = _options(request, "max_new_tokens", "min_new_tokens")
        if request.constraint:
            kind, text = as_request(request.constraint)
            field = "structural_tag" if kind.endswith("_tags") else _SGLANG.get(kind, kind)
            sampling[field] = "$$ANY$$" if kind == "any_json" else text
        body = {"text": PROMPTS[request.prompt], "sampling_params": sampling}
        lines.append(f"POST /generate {_dumps(body)}")
    return lines


def _transformers(spec: Spec, scenario: Scenario) -> list[str]:
    lines = []
    for request in scenario.requests:
        options = {
            "max_new_tokens": request.limit,
            "min_new_tokens": request.min_tokens,
            "num_beams": scenario.beams > 1 and scenario.beams,
            "stop_strings": request.stop_string,
        }
        if request.constraint:
            kind, text = as_request(request.constraint)
            lines.append(f"grammar = the {kind.replace('_', ' ')} {text!r}, compiled")
        given = ", ".join(f"{name}={value!r}" for name, value in options.items() if value)
        given += ", assistant_model=assistant" if scenario.drafts else ""
        lines.append(
            f"model.generate(**inputs, logits_processor=[LogitsProcessor(grammar)], {given})"
        )
    return lines


def _options(request: Request, most: str, least: str) -> dict[str, Any]:
    options: dict[str, Any] = {
        most: request.limit,
        least: request.min_tokens,
        "stop_token_ids": request.stop_ids,
        "stop": request.stop_string,
        "ignore_eos": request.ignore_eos,
        "logit_bias": dict(request.bias),
        "stream": request.stream,
    }
    options.update(request.penalties)
    return {name: value for name, value in options.items() if value}


def _dumps(body: object) -> str:
    return json.dumps(body, ensure_ascii=False)
