"""What a scenario has that a fault might need. A reduced case's traits are its cause."""

from ...core.constraint import Constraint, Raw, as_request, features
from ..matcher import traits as of_matchers
from ..matcher.judge.output_causes import of_text
from .case import END_THINK, EOS, ORDINARY, SPECIAL, Request, Scenario

MEANINGS = {
    "batch": "another request in the batch",
    "in-turn": "an earlier request on the same engine",
    "unconstrained": "a request with no constraint",
    "tight": "so little memory that requests are preempted",
    "cancel": "a cancelled request",
    "drafts": "speculative decoding",
    "overlapped": "async scheduling",
    "beams": "beam search",
    "reasoning": "a reasoning parser",
    "framed": "a parser that writes the grammar around the answer",
    "hint": "a `reasoning_ended` hint",
    "closed-prompt": "a prompt that has ended the reasoning",
    "route": "a request that is rendered, serialised and then generated",
    "responses": "the Responses route",
    "untold": "a library that is loaded the default way, and not given the stop ids",
    "unlisted-eos": "an eos that the tokenizer names, and the model's configuration does not",
    "request-stop-id": "a stop id that the request names",
    "other-stop-id": "a stop id other than the tokenizer's eos",
    "not-special": "a token that is not marked special",
    "spelled-by-stop": "an output that only a stop id can spell",
    "stream": "streaming",
    "limit": "a token limit",
    "stop-string": "a stop string",
    "min-tokens": "`min_tokens`",
    "late-min-tokens": "a `min_tokens` beyond the end of the output",
    "ignore-eos": "`ignore_eos`",
    "bias": "a `logit_bias`",
    "penalties": "a penalty",
    "grpc": "a request over gRPC",
    "tool-call": "an earlier Chat request that forces a tool call",
    "then-fails": "a later request that fails",
    "then-invalid": "a later request whose output is invalid",
    "then-differs": "a later request with another output",
    "tags": "structural tags",
    "format-shape": "structural tags in the `format` shape",
    "choice": "a choice",
    "no-stop": "a rendered request that does not end on a stop id",
    "nothing-invalid": "no invalid output",
    "clean-refusal": "a clean refusal as the only difference between the two replies",
}


def meaning(trait: str) -> str:
    return MEANINGS.get(trait) or of_matchers.meaning(trait)


def of_scenario(scenario: Scenario) -> frozenset[str]:
    requests, several = scenario.requests, len(scenario.requests) > 1
    has = {
        "batch": several and not scenario.in_turn,
        "in-turn": several and scenario.in_turn,
        "unconstrained": not all(each.constraint or each.tool_call for each in requests),
        "tool-call": any(each.tool_call for each in requests),
        "cancel": any(each.cancel_at is not None for each in requests),
        "tight": scenario.force_preemption,
        "drafts": scenario.drafts > 0,
        "overlapped": scenario.async_scheduling,
        "beams": scenario.beams > 1,
        "reasoning": scenario.reasoning is not None,
        "framed": scenario.reasoning == "framed",
        "unlisted-eos": not scenario.lists_eos,
        "untold": not scenario.passes_stop_ids,
    }
    return frozenset(name for name, present in has.items() if present)


def of_request(request: Request) -> frozenset[str]:
    constraint, script = request.constraint, request.script
    kind = as_request(constraint)[0] if constraint else ""
    has = {
        "hint": request.reasoning_ended is not None,
        "closed-prompt": request.prompt == "closed",
        "route": request.route is not None,
        "responses": request.route == "responses",
        "stream": request.stream,
        "request-stop-id": bool(request.stop_ids),
        "limit": request.max_tokens is not None,
        "stop-string": request.stop_string is not None,
        "min-tokens": request.min_tokens > 0,
        "late-min-tokens": any(EOS <= each <= ORDINARY for each in script[: request.min_tokens]),
        "ignore-eos": request.ignore_eos,
        "bias": bool(request.bias),
        "penalties": bool(request.penalties),
        "grpc": request.grpc,
        "tags": kind.endswith("_tags"),
        "format-shape": kind == "format_tags",
        "choice": kind == "choice",
        f"raw-{kind.replace('_', '-')}": isinstance(constraint, Raw),
    }
    return frozenset(name for name, present in has.items() if present)


def of_everything(scenario: Scenario) -> frozenset[str]:
    return of_scenario(scenario).union(*map(of_request, scenario.requests))


def of_mask(constraint: Constraint | None, output: bytes) -> frozenset[str]:
    """The traits of a wrong mask, so that a library's fault does not hide one of the engine's."""
    if not constraint:
        return frozenset()
    has = features.of_constraint(constraint) | of_text(constraint, output)
    return frozenset(name for name in has if not name.startswith(("tag:", "structural-tag")))


def of_stop_id(token: int) -> frozenset[str]:
    names = {EOS: [], SPECIAL: ["other-stop-id"]}.get(token, ["other-stop-id", "not-special"])
    return frozenset(names)


def constraint_start(scenario: Scenario, request: Request, tokens: tuple[int, ...]) -> int | None:
    """The index in `tokens` from which the constraint applies, or None if it never does."""
    ended = request.reasoning_ended
    if not request.constraint:
        return None
    if not scenario.reasoning or ended or (ended is None and request.prompt == "closed"):
        return 0
    return tokens.index(END_THINK) + 1 if END_THINK in tokens else None
