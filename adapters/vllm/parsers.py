"""vLLM's tool and reasoning parsers, behind its Chat route."""

from __future__ import annotations

import asyncio
import json
import re
from contextlib import suppress
from functools import cache
from itertools import zip_longest
from typing import Any

import httpx
import msgspec

from .engine import add_request, compile_error, configuration, new_engine
from .matchers import WINDOW
from .release import CHOSEN, vllm
from .routes import Intercept, start_frontend
from .runner import Runner
from .sampling import Step


def registry(role: str) -> tuple[list[str], Any]:
    if role == "tool":
        manager = vllm("tool_parsers.ToolParserManager")
        return manager.list_registered(), manager.get_tool_parser
    manager = vllm("reasoning.ReasoningParserManager")
    return manager.list_registered(), manager.get_reasoning_parser


def parsers() -> dict[str, Any]:
    if CHOSEN["backend"] not in ("xgrammar", "auto"):
        raise NotImplementedError("its parsers build their grammars for xgrammar")

    def classes(role: str) -> dict[str, str]:
        names, load = registry(role)
        found = {name: name for name in names}
        for name in names:
            with suppress(ImportError):  # which loading it will report
                found[name] = load(name).__qualname__
        return found

    one_or_the_other = {"prose": "its docs rule out text beside calls"}
    return {
        "tool": classes("tool"),
        "reasoning": classes("reasoning"),
        "documented": dict.fromkeys(("pythonic", "llama4_pythonic"), one_or_the_other)
        | {"llama3_json": {"several-calls": "its docs rule out parallel calls for Llama 3"}},
    }


def load_parser(role: str, name: str, tokenizer: Any) -> list[str] | None:
    if role == "tool":
        vllm("parser.ParserManager").get_parser(name, None, True)(tokenizer)
        return None
    thinking = {"thinking": True, "enable_thinking": True}
    parser = registry(role)[1](name)(tokenizer, chat_template_kwargs=thinking)
    start, end = parser.reasoning_start_str or "", parser.reasoning_end_str or ""
    thought = tokenizer.encode(f"{start}Hm{end}", add_special_tokens=False)
    return [start, end] if parser.is_reasoning_end(thought) else None  # some frame the answer too


class ChatRunner(Runner):
    """A chat's model has one text to say, so it reads the masks itself and needs no sampler."""

    def decide(
        self, grammar: Any, drafts: dict[str, list[int]], steps: dict[str, Step]
    ) -> dict[str, list[int]]:
        masks = self.masks(grammar, drafts)
        return {
            name: self.model.verify(
                self.number_of(name), len(step.output), step.draft, masks.get(name)
            )
            for name, step in steps.items()
        }

    def masks(self, grammar: Any, drafts: dict[str, list[int]]) -> dict[str, list[bytes]]:
        """Older releases pack the rows, and newer ones give each request the same number."""
        owners = grammar.structured_output_request_ids if grammar else []
        rows = [bytes(row) for row in grammar.grammar_bitmask] if grammar else []
        counts = [len(drafts[name]) + 1 for name in owners]
        if sum(counts) != len(rows):
            counts = [len(rows) // len(owners)] * len(owners)
        return {name: rows[sum(counts[:i]) : sum(counts[: i + 1])] for i, name in enumerate(owners)}


class Relay(Intercept):
    """Runs the engine for a route. The core's tokens reach the frontend in the model's deltas."""

    async def generate(self, prompt: Any, params: Any, request_id: str, **hints: Any) -> Any:
        engine, core = self.engine, self.engine.engine_core.engine_core
        model = core.model_executor.model
        model.begin(grammar_of(params.structured_outputs))
        add_request(engine, "0", prompt, params, hints)
        try:
            outputs = self.run_core(core, model)
            for step in zip_longest(*(self.regrouped(each, model) for each in outputs)):
                done = engine.output_processor.process_outputs(list(filter(None, step)))
                for output in done.request_outputs:
                    yield output
        finally:
            engine.abort_request(["0"])

    def run_core(self, core: Any, model: Any) -> list[list[Any]]:
        """The outputs of each choice."""
        outputs: dict[str, list[Any]] = {name: [] for name in core.scheduler.requests}
        for request in core.scheduler.requests.values():
            if (structured := request.structured_output_request) and compile_error(structured):
                raise RuntimeError(compile_error(structured))
        while core.scheduler.has_unfinished_requests():
            for output in self.engine.engine_core.get_output().outputs:
                outputs[output.request_id].append(output)
        return list(outputs.values())

    def regrouped(self, outputs: list[Any], model: Any) -> list[Any]:
        last, sampled = outputs[-1], [token for each in outputs for token in each.new_token_ids]
        *first, final = model.deltas(int(re.split("[-_]", last.request_id)[0]), sampled)
        earlier = (type(last)(last.request_id, tokens) for tokens in first)
        return [*earlier, msgspec.structs.replace(last, new_token_ids=final)]


def grammar_of(structured: Any) -> list[str] | None:
    for kind in ("structural_tag", "json", "grammar", "regex") if structured else ():
        if value := getattr(structured, kind):
            return [kind, value if isinstance(value, str) else json.dumps(value)]
    return None


def start_chat(folder: str, tool_parser: str | None, reasoning_parser: str | None) -> Any:
    # Drafts only make it quick. Those that cross the end of the reasoning are tested elsewhere.
    drafts = 0 if reasoning_parser else WINDOW
    engine = new_engine(
        configuration(folder, drafts, False, reasoning_parser or "", 4096, ChatRunner), 1024, None
    )
    app = start_frontend(Relay(engine), tool_parser)
    transport = httpx.ASGITransport(app, raise_app_exceptions=False)  # which opens no socket
    return engine, httpx.AsyncClient(transport=transport, base_url="http://localhost")


def chat(server: Any, body: dict[str, Any], model: Any) -> tuple[int, str]:
    engine, client = server
    engine.engine_core.engine_core.model_executor.model = model
    response = event_loop().run_until_complete(client.post("/v1/chat/completions", json=body))
    return response.status_code, response.text


event_loop = cache(asyncio.new_event_loop)
