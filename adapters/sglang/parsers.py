"""SGLang's tool and reasoning parsers, behind its Chat route."""

from __future__ import annotations

import asyncio
from copy import deepcopy
from functools import cache
from itertools import accumulate, count, starmap, zip_longest
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .engine import Engine
from .matchers import checked, mask
from .processes import engine_for
from .release import CHOSEN, sglang


def registry(role: str) -> dict[str, Any]:
    if role == "tool":
        parser = sglang("srt.function_call.function_call_parser").FunctionCallParser
        return dict(parser.ToolCallParserEnum)
    return dict(sglang("srt.parser.reasoning_parser").ReasoningParser.DetectorMap)


def parsers() -> dict[str, Any]:
    if CHOSEN["backend"] != "xgrammar":
        raise NotImplementedError("its parsers build their grammars for xgrammar")
    return {
        "tool": {name: each.__qualname__ for name, each in registry("tool").items()},
        "reasoning": {name: name for name in registry("reasoning")},  # a name has its own options
    }


def load_parser(role: str, name: str, tokenizer: Any) -> list[str] | None:
    if role == "tool":
        sglang("srt.function_call.function_call_parser").FunctionCallParser([], name, tokenizer)
        return None
    parser = sglang("srt.parser.reasoning_parser").ReasoningParser(name, tokenizer=tokenizer)
    return [parser.detector.think_start_token, parser.detector.think_end_token]


class Manager:
    """Stands where the Chat route expects the `TokenizerManager`, to sift chats quickly."""

    model: Any
    processor = mm_processor = None
    request_logger = SimpleNamespace(log_requests=False)

    def __init__(self, args: Any) -> None:
        self.server_args, self.model_path = args, args.model_path
        self.served_model_name = "scripted"
        self.config_value = sglang("srt.runtime_context").get_context().config_leaf
        self.model_config = sglang("srt.configs.model_config").ModelConfig.from_server_args(args)
        self.tokenizer = sglang("srt.hf_transformers").get_tokenizer(args.model_path)
        ends = None
        if name := args.reasoning_parser:
            parser = sglang("srt.parser.reasoning_parser").ReasoningParser
            detector = parser(name, stream_reasoning=False, tokenizer=self.tokenizer).detector
            ends = detector.get_think_end_token_ids(self.tokenizer)
            selectable = getattr(detector, "request_selectable_think_end_tokens", ())
            self.model_config.request_selectable_think_end_id_sequences = [
                self.tokenizer.encode(each, add_special_tokens=False) for each in selectable
            ]
        config = self.model_config
        self.grammar_backend = sglang(
            "srt.constrained.base_grammar_backend"
        ).create_grammar_backend(
            args, self.tokenizer, config.vocab_size, config.hf_eos_token_id, think_end_ids=ends
        )

    def create_abort_task(self, request: Any) -> None: ...

    async def generate_request(self, request: Any, _: Any) -> Any:
        params = sglang("srt.sampling.sampling_params").SamplingParams(**request.sampling_params)
        self.model.begin(key := grammar_of(request.sampling_params))
        choices = [self.outputs(number, request, params, key) for number in range(params.n)]
        if not request.stream:
            yield [outputs[-1] for outputs in choices]
        for step in zip_longest(*choices) if request.stream else ():
            for output in filter(None, step):
                yield output

    def grammar(self, request: Any, params: Any, kind: str, text: str) -> Any:
        """As its `GrammarManager` gets one."""
        module, backend = sglang("srt.constrained.grammar_manager"), self.grammar_backend
        key = backend.get_request_grammar_key(
            ("full_assistant_ebnf" if params.ebnf_full_assistant else kind, text),
            input_ids=request.input_ids or self.tokenizer.encode(request.text),
            thinking_budget=None,
            answer_frame=module.get_request_answer_frame(params.custom_params),
        )
        grammar, is_cached = backend.get_cached_or_future_value(key, request.require_reasoning)
        if not is_cached:
            backend.set_cache(key, checked(grammar := grammar.result()).copy())
        manager = object.__new__(module.GrammarManager)
        manager.scheduler = self
        manager._apply_request_reasoning_config(
            SimpleNamespace(grammar=grammar, sampling_params=params)
        )
        return grammar

    def outputs(self, number: int, request: Any, params: Any, key: Any) -> list[dict[str, Any]]:
        grammar, tokens = key and self.grammar(request, params, *key), list[int]()
        finish: dict[str, Any] = {"type": "length", "length": params.max_new_tokens}
        while len(tokens) < params.max_new_tokens:
            masks = grammar and [mask(grammar, self.model_config.vocab_size)]
            tokens += self.model.verify(number, len(tokens), [], masks)
            if tokens[-1] == self.model.eos:
                finish = {"type": "stop", "matched": tokens[-1]}
                break
            if grammar:
                grammar.accept_token(tokens[-1])
        outputs = []
        for said in accumulate(map(len, self.model.deltas(number, tokens))):
            shown = [token for token in tokens[:said] if token != self.model.eos]
            text = self.tokenizer.decode(shown, skip_special_tokens=params.skip_special_tokens)
            facts = {"id": "0", "prompt_tokens": 1, "completion_tokens": said}
            facts |= {
                "finish_reason": finish if said == len(tokens) else None,
                "weight_version": "0",
            }
            outputs.append(
                {"index": number, "text": text, "output_ids": tokens[:said], "meta_info": facts}
            )
        return outputs


class Relay:
    """SGLang's own tokenizer manager, to a client that reads only at the end of each delta."""

    def __init__(self, frontend: Any, model: Any) -> None:
        self._frontend, self._model = frontend, model

    def __getattr__(self, name: str) -> Any:
        return getattr(self._frontend, name)

    async def generate_request(self, request: Any, raw: Any) -> Any:
        self._model.begin(grammar_of(request.sampling_params))
        outputs = [deepcopy(each) async for each in self._frontend.generate_request(request, raw)]
        if not request.stream:
            (whole,) = outputs
            for number, choice in enumerate(whole if isinstance(whole, list) else outputs):
                self._model.deltas(number, list(choice["output_ids"]))
            yield whole
            return
        choices: dict[int, list[Any]] = {}
        for output in outputs:
            choices.setdefault(output.get("index", 0), []).append(output)
        for step in zip_longest(*starmap(self._at_deltas, sorted(choices.items()))):
            for output in filter(None, step):
                yield output

    def _at_deltas(self, number: int, outputs: list[Any]) -> list[Any]:
        """Each output has all the text so far."""
        ends = {*accumulate(map(len, self._model.deltas(number, list(outputs[-1]["output_ids"]))))}
        return [each for each in outputs if len(each["output_ids"]) in ends]


def grammar_of(params: dict[str, Any]) -> list[str] | None:
    kinds = {"json": "json_schema", **{each: each for each in ("regex", "ebnf", "structural_tag")}}
    return next(([k, params[v]] for k, v in kinds.items() if params.get(v) is not None), None)


def chat_route(manager: Any, folder: str) -> Any:
    templates = sglang("srt.parser.template_manager").TemplateManager()
    templates.load_chat_template(manager, None, folder)
    return sglang("srt.entrypoints.openai.serving_chat").OpenAIServingChat(manager, templates)


def start_chat(folder: str, tool_parser: str | None, reasoning_parser: str | None) -> Any:
    chosen = {"tool_call_parser": tool_parser, "reasoning_parser": reasoning_parser}
    settings = sglang("srt.server_args").ServerArgs
    args = settings(model_path=folder, device="cpu", grammar_backend="xgrammar", **chosen)
    sglang("srt.runtime_context").publish(args, role="tokenizer")
    files = {each.name: each.read_text(encoding="utf-8") for each in Path(folder).glob("*.j*")}
    options = [f"--{flag.replace('_', '-')}={name}" for flag, name in chosen.items() if name]
    return chat_route(Manager(args), folder), files, options


def chat(server: Any, body: dict[str, Any], model: Any) -> tuple[int, str]:
    """The scheduler takes a millisecond for each token, so it serves only what may be a finding."""
    route, files, options = server
    if model.turn["confirms"]:
        return engine_for(files, options).call(chat_in, body, model)  # type: ignore[no-any-return]
    route.tokenizer_manager.model = model
    return event_loop().run_until_complete(post(route, body))


def chat_in(engine: Engine, body: dict[str, Any], model: Any) -> Any:
    route = chat_route(Relay(engine.frontend, model), engine.frontend.model_path)
    task, choices = engine.loop.create_task(post(route, body)), count()
    engine.run(model, lambda _: next(choices), (None for _ in iter(task.done, True)))
    return task.result()


async def post(route: Any, body: dict[str, Any]) -> tuple[int, str]:
    request = sglang("srt.entrypoints.openai.protocol").ChatCompletionRequest(**body)
    response = await route.handle_request(request, None)
    if hasattr(response, "body_iterator"):
        return response.status_code, "".join([each async for each in response.body_iterator])
    if hasattr(response, "body"):
        return response.status_code, response.body.decode()
    return 200, response.model_dump_json()


event_loop = cache(asyncio.new_event_loop)
