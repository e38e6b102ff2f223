"""SGLang, from 1.0.1: its grammar backends, its reasoning wrapper and its Triton kernel.

Its scheduler needs a GPU, so `serve` makes the calls that the scheduler would.
"""

from __future__ import annotations

import asyncio
import importlib
import importlib.abc
import importlib.machinery
import json
import sys
from functools import cache
from importlib.metadata import version
from itertools import accumulate, zip_longest
from types import SimpleNamespace
from typing import Any
from unittest import mock

import transformers
from tokenizers import Tokenizer

# What the code that runs here imports. The wheel's own requirements would bring CUDA.
ENVIRONMENT = {
    "requires": [
        "transformers==5.19.0",
        "xgrammar==0.2.9",
        "llguidance>=1.7.6,<2",
        "openai==2.8.0",
        "aiohttp einops fastapi gguf ipython loguru meteorjson msgspec partial-json-parser pillow",
        "psutil pybase64 pyzmq requests sentencepiece",
        "blake3 dill orjson python-multipart uvicorn uvloop zstandard",
    ],
    "alone": ["compressed-tensors==0.18.0"],
}

CHOSEN = {"backend": "xgrammar"}


def select(variant: str) -> None:
    if variant not in ("xgrammar", "llguidance"):
        raise ValueError("its variants are xgrammar and llguidance")
    CHOSEN["backend"] = variant


def describe() -> dict[str, Any]:
    library = CHOSEN["backend"]
    by_the_scheduler = [
        *("batch", "overlapped", "limit", "stop-string", "cancel", "min-tokens", "ignore-eos"),
        *("request-stop-id", "beams", "route", "framed", "closed-prompt", "unconstrained"),
    ]
    lacks = dict.fromkeys(by_the_scheduler, "its scheduler and frontend are not driven")
    lacks["untold"] = "SGLang passes the stop ids to the library itself"
    kernel = {"style": "triton", "takes": ["indices"], "needs": "triton"}
    return {
        "version": version("sglang"),
        "stop_routes": {"tokenizer": "the model's eos_token_id"},
        "refusal_is_fatal": True,  # it raises, and the scheduler aborts the request
        "kernels": {"triton": kernel} if library == "xgrammar" else {},
        "engine": {
            "libraries": {library: version(library)},
            "wrappers": True,
            "real": "grammar backends and their cache, the reasoning wrapper, the Chat route with "
            "its tool and reasoning parsers, and the Triton kernel",
            "scripted": "the model, the decode loop and the detokenizer",
            "lacks": lacks,
        },
    }


def warm_up() -> None:
    sglang(f"srt.constrained.{CHOSEN['backend']}_backend")
    sglang("srt.constrained.reasoner_grammar_backend")


class NoVision(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """SGLang imports every model's configuration, and some of those import torchvision."""

    def find_spec(self, name: str, *_: Any) -> Any:
        wanted = name.partition(".")[0] == "torchvision"
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if wanted else None

    def create_module(self, spec: Any) -> Any:
        return mock.MagicMock(__name__=spec.name, __path__=[], __spec__=spec)

    def exec_module(self, module: Any) -> None: ...


@cache
def sglang(module: str) -> Any:
    if not transformers.utils.is_torchvision_available():  # which it then remembers
        sys.meta_path.append(NoVision())
    return importlib.import_module(f"sglang.{module}")


def kernel_triton() -> Any:
    return sglang("kernels.ops.grammar.bitmask_ops").apply_token_bitmask_inplace_triton


def load_tokenizer(tokenizer_json: str, size: int, eos: int, stop_ids: list[int] | None) -> Any:
    """As `create_grammar_backend` does."""
    inner, told = Tokenizer.from_str(tokenizer_json), stop_ids or [eos]
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, eos_token=inner.id_to_token(eos)
    )
    module = sglang(f"srt.constrained.{CHOSEN['backend']}_backend")
    if CHOSEN["backend"] == "xgrammar":
        return module.XGrammarGrammarBackend(tokenizer, size, model_eos_token_ids=told), tokenizer
    return module.GuidanceBackend(tokenizer, n_vocab=size, eos_token_ids=told), tokenizer


def cache_key(kind: str, text: str) -> tuple[str, str]:
    if kind == "choice":
        raise NotImplementedError("its API has no choice")
    if kind == "legacy_tags":
        text = json.dumps({"type": "structural_tag", **json.loads(text)})
    name = {"json_schema": "json", "regex": "regex", "ebnf": "ebnf", "lark": "ebnf"}
    return name.get(kind, "structural_tag"), text


def checked(grammar: Any) -> Any:
    if isinstance(grammar, sglang("srt.constrained.base_grammar_backend").InvalidGrammarObject):
        raise ValueError(grammar.error_message)
    return grammar


def compiler(kind: str) -> Any:
    return lambda loaded, text: checked(
        loaded[0]._init_value_dispatch(cache_key(kind, text), False)
    )


compile_json_schema = compiler("json_schema")
compile_regex = compiler("regex")
compile_ebnf = compiler("ebnf")
compile_lark = compiler("lark")
compile_legacy_tags = compiler("legacy_tags")
compile_format_tags = compiler("format_tags")


def new_matcher(grammar: Any, stop_ids: None) -> Any:
    return grammar.copy()  # as its cache does


def accept(matcher: Any, token: int) -> bool:
    try:
        matcher.accept_token(token)
    except ValueError as error:
        if "not accepted" not in str(error):  # how it refuses a token
            raise
        return False
    return True


def mask(matcher: Any, size: int) -> bytes:
    bitmask = matcher.allocate_vocab_mask(size, 1, "cpu")
    matcher.fill_vocab_mask(bitmask, 0)
    return bytes(bitmask.numpy())


def rollback(matcher: Any, count: int) -> None:
    matcher.rollback(count)


def flags(matcher: Any) -> dict[str, bool]:
    return {"is_terminated": bool(matcher.is_terminated())}


def serve(scenario: dict[str, Any], model: Any) -> list[dict[str, Any]]:
    backend, tokenizer = load_tokenizer(
        *(scenario[name] for name in ("tokenizer", "size", "eos", "stop_ids"))
    )
    if scenario["reasoning"]:
        module = sglang("srt.constrained.reasoner_grammar_backend")
        parser = module.ReasoningParser("deepseek-r1", stream_reasoning=False, tokenizer=tokenizer)
        backend = module.ReasonerGrammarBackend(backend, parser, tokenizer)
    replies = []
    for number, request in enumerate(scenario["requests"]):
        reply: dict[str, Any] = {"tokens": [], "finish": "refused"}
        reasons = bool(scenario["reasoning"]) and not request["reasoning_ended"]
        key = cache_key(*request["constraint"])
        try:
            grammar, cached = backend.get_cached_or_future_value(key, reasons)
            if not cached:
                backend.set_cache(key, checked(grammar := grammar.result()).copy())
            reply["finish"] = "error"
            reply["finish"] = decode(grammar, scenario, model, number, reply["tokens"])
        except (ValueError, RuntimeError, AssertionError, KeyError, IndexError) as error:
            reply["error"] = f"{type(error).__name__}: {error}"
        shown = reply["tokens"][:-1] if reply["finish"] == "stop" else reply["tokens"]
        replies.append({**reply, "text": tokenizer.decode(shown, skip_special_tokens=True)})
    return replies


def decode(grammar: Any, scenario: dict[str, Any], model: Any, number: int, output: Any) -> str:
    """Drafts are masked as its tree traversal does: accept, fill the next row, and roll back."""
    while True:
        draft, masks, taken = model.draft(number, len(output), scenario["drafts"]), [], 0
        for token in [*draft, None]:
            masks.append(mask(grammar, scenario["size"]))
            if token is None or not masks[-1][token // 8] >> token % 8 & 1:
                break
            grammar.accept_token(token)
            taken += 1
            if grammar.is_terminated():
                break
        for _ in range(taken):
            grammar.rollback(1)
        for token in model.verify(number, len(output), draft[: len(masks) - 1], masks):
            output.append(token)
            grammar.accept_token(token)
            if token in scenario["stop_ids"]:
                return "stop"
            if len(output) == scenario["requests"][number]["max_tokens"]:
                return "length"


# ---- Tool and reasoning parsers ----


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
    # The templates import this, which needs torchvision as it loads and is only for images.
    sys.modules.setdefault("sglang.srt.multimodal.exact_gpu_image_preprocess", mock.MagicMock())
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
