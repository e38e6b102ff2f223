"""Bugs between an engine's grammars and its parsers."""

from collections.abc import Callable
from typing import Any

from conformance.campaign.findings import Counterexample

from .bug import Bug

VLLM = "vllm:xgrammar==0.36.0"
ARGUMENTS = "tools.calls-parse tools.values-survive"


def _needs(*traits: str) -> Callable[[Counterexample[Any]], bool]:
    return lambda found: found.violation.traits >= {*traits}


def _of_tools(parser: str, what: str, clauses: str, *traits: str) -> Bug:
    return Bug(VLLM, None, what, "tools", clauses, _needs(*traits), parser=parser)


def _marker_in_the_answer(parser: str) -> Bug:
    what, clause = "A marker in a string damages the answer", "reasoning.content-is-the-answer"
    return Bug(VLLM, None, what, "reasoning", clause, _needs("marker"), parser=parser)


BUGS = [
    _of_tools("qwen3_coder", "A `$ref` makes a string", ARGUMENTS, "$ref", "not-a-string"),
    _of_tools("llama3_json", "A `const` makes a string", ARGUMENTS, "listed", "not-a-string"),
    _of_tools("qwen3_coder", "A closing tag in a string ends the call", ARGUMENTS, "marker"),
    _of_tools("hermes", "A closing tag in a string ends the call", ARGUMENTS, "marker"),
    _of_tools("gemma4", "A forced choice is ignored", "tools.choice-honoured", "forced"),
    _of_tools("deepseek_v31", "A long delta damages a call", "tools.stream-agrees", "long-deltas"),
    *map(_marker_in_the_answer, ("qwen3", "deepseek_r1", "glm47")),
    Bug(
        "vllm:xgrammar==0.28.0",
        "0.29.0",
        "Beside its tool parser, no grammar is built",
        "reasoning",
        "reasoning.calls-survive",
        _needs("forced", "with:qwen3_coder"),
        parser="qwen3",
    ),
]
