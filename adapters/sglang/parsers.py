"""SGLang's tool and reasoning parsers, behind its Chat route."""

from __future__ import annotations

import asyncio
from functools import cache
from itertools import accumulate, zip_longest
from types import SimpleNamespace
from typing import Any

from .matchers import checked, mask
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
    """Stands where the Chat route expects the `TokenizerManager`, and decodes as the scheduler."""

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
        fields = {"json": params.json_schema, "regex": params.regex, "ebnf": params.ebnf}
        fields["structural_tag"] = params.structural_tag
        key = next(([kind, text] for kind, text in fields.items() if text is not None), None)
        self.model.begin(key)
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
        for count in accumulate(map(len, self.model.deltas(number, tokens))):
            shown = [token for token in tokens[:count] if token != self.model.eos]
            text = self.tokenizer.decode(shown, skip_special_tokens=params.skip_special_tokens)
            facts = {"id": "0", "prompt_tokens": 1, "completion_tokens": count}
            facts |= {
                "finish_reason": finish if count == len(tokens) else None,
                "weight_version": "0",
            }
            outputs.append(
                {"index": number, "text": text, "output_ids": tokens[:count], "meta_info": facts}
            )
        return outputs


def start_chat(folder: str, tool_parser: str | None, reasoning_parser: str | None) -> Any:
    settings = sglang("srt.server_args").ServerArgs
    chosen = {"tool_call_parser": tool_parser, "reasoning_parser": reasoning_parser}
    args = settings(model_path=folder, device="cpu", grammar_backend="xgrammar", **chosen)
    sglang("srt.runtime_context").publish(args, role="tokenizer")
    manager, templates = Manager(args), sglang("srt.parser.template_manager").TemplateManager()
    templates.load_chat_template(manager, None, folder)
    return sglang("srt.entrypoints.openai.serving_chat").OpenAIServingChat(manager, templates)


def chat(server: Any, body: dict[str, Any], model: Any) -> tuple[int, str]:
    async def post() -> tuple[int, str]:
        request = sglang("srt.entrypoints.openai.protocol").ChatCompletionRequest(**body)
        response = await server.handle_request(request, None)
        if hasattr(response, "body_iterator"):
            return response.status_code, "".join([each async for each in response.body_iterator])
        if hasattr(response, "body"):
            return response.status_code, response.body.decode()
        return 200, response.model_dump_json()

    server.tokenizer_manager.model = model
    return event_loop().run_until_complete(post())


event_loop = cache(asyncio.new_event_loop)
