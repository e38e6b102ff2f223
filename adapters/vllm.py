"""vLLM, from 0.24.0, in process and with no weights.

Its `LLMEngine` runs as it is, but for the executor: that is scripted, and owns no KV cache.
vLLM must not be imported before `platform()` has run, so every import of it is in a function.
"""

from __future__ import annotations

import asyncio
import dataclasses
import gc
import hashlib
import importlib
import json
import os
import re
import tempfile
import traceback
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from itertools import zip_longest
from pathlib import Path
from typing import Any
from unittest import mock

import httpx
import msgspec
import torch
from tokenizers import Tokenizer

# What the code that runs here imports. The wheel's own requirements would bring CUDA.
ENVIRONMENT = {
    "requires": [
        "transformers>=5.16.1,<5.20",
        "xgrammar==0.2.9",
        "llguidance>=1.7,<1.8",
        "outlines-core==0.2.14",
        "apache-tvm-ffi==0.1.11",
        "compressed-tensors==0.20.1",
        "fastapi<0.137",
        "aiohttp cachetools cbor2 cloudpickle diskcache einops httpx jmespath jsonschema",
        "cohere-melody ijson lm-format-enforcer meteorjson model-hosting-container-standards",
        "msgspec openai orjson",
        "oss-harmony partial-json-parser pillow prometheus-client",
        "prometheus-fastapi-instrumentator psutil py-cpuinfo pybase64 pydantic python-multipart",
        "pyzmq requests uvicorn uvloop watchfiles",
    ],
}

LIBRARIES = {"xgrammar": "xgrammar", "guidance": "llguidance", "outlines": "outlines-core"}
CHOSEN = {"backend": "auto"}
PARSERS = {None: "", "gated": "deepseek_r1", "framed": "beam"}
WINDOW = 32  # the wrappers can roll back as many tokens as the engine drafts
LONGEST, BLOCK = 512, 16
# How it says that a backend takes no constraint of some kind.
LACKS_THE_KIND = re.compile(
    r"^(Outlines structured outputs backend does not support \w+ specifications"
    r"|Invalid request type for Outlines)"
)


def select(variant: str) -> None:
    if variant not in (*LIBRARIES, "auto"):
        raise ValueError(f"its variants are {', '.join(LIBRARIES)} and auto")
    CHOSEN["backend"] = variant


def describe() -> dict[str, Any]:
    backend, parsers = CHOSEN["backend"], vllm("reasoning.ReasoningParserManager").list_registered()
    promise = vllm("v1.structured_output.backend_types.StructuredOutputGrammar").accept_tokens
    lacks = {"untold": "vLLM always passes the stop ids", "beams": "its beam search is not driven"}
    lacks["late-min-tokens"] = "its sampler, which applies min_tokens, is scripted"
    if PARSERS["framed"] not in parsers:
        lacks["framed"] = "this release has no parser that frames the answer"
    return {
        "version": version("vllm"),
        "stop_routes": {"tokenizer": "generation_config.json", "matcher": "stop_token_ids"},
        "refusal_is_fatal": "unchanged" not in promise.__doc__,
        "eos_is_primary": True,
        "rollback_window": WINDOW,
        "engine": {
            "libraries": {v: version(v) for k, v in LIBRARIES.items() if backend in (k, "auto")},
            "wrappers": backend != "auto",
            "real": "validation, grammar wrappers, StructuredOutputManager, reasoning parsers, "
            "both schedulers, the engine's loop, detokenizer, tool parsers, and the Chat, "
            "Responses, render and generate routes",
            "scripted": "the model runner, with its sampler and drafter",
            "lacks": lacks,
        },
    }


def warm_up() -> None:
    for name in ("xgrammar", "guidance", "outlines"):
        vllm(f"v1.structured_output.backend_{name}.__name__")
    for name in ("xgrammar", "llguidance.hf", "llguidance.torch", "outlines_core"):
        importlib.import_module(name)
    vllm("v1.engine.llm_engine.LLMEngine")
    vllm("renderers.hf.__name__")
    vllm("model_executor.layers.quantization.get_quantization_config")("fp8")  # imports them all


@cache
def platform() -> None:
    os.environ.update(
        VLLM_TARGET_DEVICE="cpu",
        VLLM_HOST_IP="127.0.0.1",
        VLLM_NO_USAGE_STATS="1",
        DO_NOT_TRACK="1",
        VLLM_LOGGING_LEVEL="ERROR",
    )
    platforms = importlib.import_module("vllm.platforms")
    cpu = importlib.import_module("vllm.platforms.cpu").CpuPlatform
    # The CPU worker would rewrite the configuration for kernels that never run here.
    leave_alone = {"check_and_update_config": classmethod(lambda *_: None)}
    vars(platforms)["current_platform"] = type("NoWorker", (cpu,), leave_alone)()
    vars(importlib.import_module("vllm.utils.torch_utils"))["PIN_MEMORY"] = False
    # It collects all garbage as an engine starts and ends, which takes ten times the rest.
    vars(gc).update(collect=lambda *_: 0, unfreeze=lambda: None)

    class Scripted:  # a real architecture would be inspected in a subprocess, for half a minute
        def __init__(self, vllm_config: Any, prefix: str = "") -> None: ...
        def embed_input_ids(self, input_ids: Any) -> None: ...
        def forward(self, input_ids: Any, positions: Any) -> None: ...
        def compute_logits(self, hidden_states: Any) -> None: ...

    registry = importlib.import_module("vllm.model_executor.models").ModelRegistry
    registry.register_model("Scripted", type("Scripted", (Scripted, torch.nn.Module), {}))


def vllm(*paths: str) -> Any:
    """The thing at the first of these dotted paths that this release has."""
    platform()
    module, _, name = f"vllm.{paths[0]}".rpartition(".")
    try:
        return getattr(importlib.import_module(module), name)
    except (ModuleNotFoundError, AttributeError):
        if paths[1:]:
            return vllm(*paths[1:])
        raise


def model_folder(tokenizer_json: str, size: int, eos: int, stop_ids: list[int]) -> str:
    shape = {"hidden_size": 64, "num_attention_heads": 1, "num_hidden_layers": 1}
    fields = {"thinking": "think", "content": "answer"}  # 0.34.0 has no `reasoning_content`
    files = {
        "config.json": {"model_type": "llama", "architectures": ["Scripted"], **shape}
        | {"vocab_size": size, "bos_token_id": None, "eos_token_id": eos},
        "generation_config.json": {"eos_token_id": stop_ids},
        "tokenizer.json": json.loads(tokenizer_json),
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "eos_token": Tokenizer.from_str(tokenizer_json).id_to_token(eos),
            "chat_template": "{% for m in messages %}{{ m.content }}{% endfor %}[assistant]",
            "response_template": {
                "start_anchor": "[assistant]",
                "fields": {k: {"open": f"<{v}>", "close": f"</{v}>"} for k, v in fields.items()},
            },
        },
    }
    digest = hashlib.sha256(json.dumps(files).encode()).hexdigest()[:20]
    folder = Path(tempfile.gettempdir(), f"weightless-models-{os.getuid()}", digest)
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        if not (folder / name).exists():
            (draft := folder / f"{os.getpid()}").write_text(json.dumps(content))
            draft.replace(folder / name)
    return str(folder)


def configuration(
    folder: str, drafts: int, overlapped: bool = False, parser: str = "", longest: int = LONGEST
) -> Any:
    def config(name: str, **fields: Any) -> Any:
        return vllm(f"config.{name}Config")(**fields)

    model = config(
        "Model", model=folder, dtype="float32", max_model_len=longest, enforce_eager=True
    )
    parallel = config("Parallel", distributed_executor_backend=executor_class())
    drafting = {"target_model_config": model, "target_parallel_config": parallel}
    drafting |= {"method": "ngram_gpu" if overlapped else "ngram", "num_speculative_tokens": drafts}
    limits = {"max_num_seqs": 8, "max_num_batched_tokens": 8 * longest, "max_model_len": longest}
    return config(
        "Vllm",
        model_config=model,
        parallel_config=parallel,
        device_config=config("Device", device="cpu"),
        cache_config=config("Cache", block_size=BLOCK, enable_prefix_caching=False),
        scheduler_config=config(
            "Scheduler", **limits, is_encoder_decoder=False, async_scheduling=overlapped
        ),
        speculative_config=config("Speculative", **drafting) if drafts else None,
        structured_outputs_config=config(
            "StructuredOutputs", backend=CHOSEN["backend"], reasoning_parser=parser
        ),
    )


def structured_outputs(kind: str, text: str) -> dict[str, Any]:
    """The field of that name, as a client sends it."""
    if kind == "legacy_tags":
        text = json.dumps({"type": "structural_tag", **json.loads(text)})
    field = {"json_schema": "json", "ebnf": "grammar", "lark": "grammar"}.get(kind, kind)
    field = "structural_tag" if kind.endswith("tags") else field
    return {field: json.loads(text) if kind == "choice" else text}


def sampling_params(constraint: list[str] | None, **options: Any) -> Any:
    if constraint:
        fields = structured_outputs(*constraint)
        options["structured_outputs"] = vllm("sampling_params.StructuredOutputsParams")(**fields)
    return vllm("sampling_params.SamplingParams")(**options)


def as_received(params: Any) -> Any:
    """The engine's core gets them over msgpack, which makes it work their stop set out again."""
    return msgspec.msgpack.decode(msgspec.msgpack.encode(params), type=type(params))


def compile_error(structured: Any) -> BaseException | None:
    """Waits for the grammar, so that no thread's timing decides what is scheduled."""
    grammar = structured._grammar
    if isinstance(grammar, Future):
        wait([grammar])
        return grammar.exception()
    return grammar if isinstance(grammar, BaseException) else None


def its_own(error: BaseException) -> str:
    """The text of an error that vLLM raised. One that was raised here is a misfit of ours."""
    if traceback.extract_tb(error.__traceback__)[-1].filename == __file__:
        raise TypeError(f"{error!r}") from error
    return f"{type(error).__name__}: {error}"


def raise_if_lacking(error: BaseException) -> None:
    if LACKS_THE_KIND.search(str(error)):
        raise NotImplementedError(str(error)) from error


# ---- The grammar wrappers ----


def load_tokenizer(tokenizer_json: str, size: int, eos: int, stop_ids: list[int] | None) -> Any:
    stop_ids = stop_ids or [eos]
    folder = model_folder(tokenizer_json, size, eos, stop_ids)
    manager = vllm("v1.structured_output.StructuredOutputManager")(configuration(folder, WINDOW))
    manager._use_async_grammar_compilation = False  # or each tokenizer would keep a thread
    return manager, {"eos_token_id": stop_ids}


def compiler(kind: str) -> Any:
    def validated(tokenizer: Any, text: str) -> Any:
        new_matcher(grammar := (tokenizer, [kind, text]), None)
        return grammar

    return validated


compile_json_schema = compiler("json_schema")
compile_regex = compiler("regex")
compile_choice = compiler("choice")
compile_ebnf = compiler("ebnf")
compile_lark = compiler("lark")
compile_legacy_tags = compiler("legacy_tags")
compile_format_tags = compiler("format_tags")


def new_matcher(grammar: Any, stop_ids: list[int] | None) -> Any:
    (manager, generation_config), constraint = grammar
    config, tokenizer = manager.vllm_config, manager.tokenizer
    params = sampling_params(constraint, stop_token_ids=stop_ids)
    try:
        params.verify(config.model_config, None, config.structured_outputs_config, tokenizer)
        params.update_from_generation_config(generation_config, tokenizer.eos_token_id)
        request = vllm("v1.request.Request")("request", [0], as_received(params), None)
        manager.grammar_init(request)
        if error := compile_error(request.structured_output_request):
            raise error
    except TypeError as error:  # how outlines-core refuses a schema
        raise ValueError(its_own(error)) from error
    except Exception as error:
        raise_if_lacking(error)
        raise
    return request.structured_output_request.grammar


def accept(matcher: Any, token: int) -> bool:
    return accept_batch(matcher, [token])


def accept_batch(matcher: Any, tokens: list[int]) -> bool:
    return bool(matcher.accept_tokens("request", tokens))


def validate(matcher: Any, tokens: list[int]) -> int:
    return len(matcher.validate_tokens(tokens))


def mask(matcher: Any, size: int) -> bytes:
    bitmask = torch.full((1, (size + 31) // 32), -1, dtype=torch.int32)
    matcher.fill_bitmask(bitmask, 0)
    return bytes(bitmask.numpy())


def rollback(matcher: Any, count: int) -> None:
    matcher.rollback(count)


def reset(matcher: Any) -> None:
    matcher.reset()


def flags(matcher: Any) -> dict[str, bool]:
    return {"is_terminated": bool(matcher.is_terminated())}


# ---- The scripted executor ----


class Sampled(Future):  # type: ignore[type-arg]
    """Under async scheduling, the scheduler has not seen these tokens until it asks for them."""

    read = False

    def result(self, timeout: float | None = None) -> Any:
        self.read = True
        return super().result(timeout)


def finished(result: Any) -> Sampled:
    (future := Sampled()).set_result(result)
    return future


class Runner:
    """What vLLM asks of an executor. It honours the rows of the bitmask that it is given."""

    model: Any
    vllm_config: Any
    requests: dict[str, Any]  # the scheduler's

    def _init_executor(self) -> None:
        self.sent: list[tuple[Sampled, dict[str, list[int]]]] = []
        self.drafts: dict[str, list[int]] = {}

    @classmethod
    def supports_async_scheduling(cls) -> bool:
        return True

    def check_health(self) -> None: ...

    def collective_rpc(self, method: str, *args: Any, **kwargs: Any) -> list[Any]:
        return [("generate",) if method == "get_supported_tasks" else None]

    def execute_model(self, batch: Any, non_block: bool = False) -> Any:
        self.batch = batch
        empty = vllm("v1.outputs.EMPTY_MODEL_RUNNER_OUTPUT")
        return finished(None if batch.total_num_scheduled_tokens else empty)

    def take_draft_token_ids(self) -> Any:
        drafts = [list(draft) for draft in self.drafts.values()]
        return vllm("v1.outputs.DraftTokenIds")(list(self.drafts), drafts)

    def sample_tokens(self, grammar: Any, non_block: bool = False) -> Any:
        scheduled = self.batch.scheduled_spec_decode_tokens
        drafts = {name: scheduled.get(name, []) for name in self.batch.num_scheduled_tokens}
        masks, proposed, self.drafts = self.masks(grammar, drafts), self.drafts, {}
        sampled: dict[str, list[int]] = {name: [] for name in drafts}
        for name in filter(self.requests.__contains__, drafts):
            number, draft = int(re.split("[-_]", name)[0]), drafts[name]
            if self.vllm_config.scheduler_config.async_scheduling:  # its drafts stay on the device
                draft = proposed.get(name, draft)[: len(draft)]
            unread = sum(len(each.get(name, [])) for future, each in self.sent if not future.read)
            position = self.requests[name].num_output_tokens + unread
            sampled[name] = self.model.verify(number, position, draft, masks.get(name))
            ahead = position + len(sampled[name]), self.vllm_config.num_speculative_tokens
            self.drafts[name] = self.model.draft(number, *ahead)
        output = vllm("v1.outputs.ModelRunnerOutput")
        fields: dict[str, Any] = {"req_ids": list(sampled)}
        if "req_id_to_index" in {field.name for field in dataclasses.fields(output)}:
            fields["req_id_to_index"] = {name: index for index, name in enumerate(sampled)}
        future = finished(output(**fields, sampled_token_ids=list(map(list, sampled.values()))))
        self.sent = [*self.sent[-3:], (future, sampled)]
        return future if non_block else future.result()

    def masks(self, grammar: Any, drafts: dict[str, list[int]]) -> dict[str, list[bytes]]:
        """Older releases pack the rows, and newer ones give each request the same number."""
        owners = grammar.structured_output_request_ids if grammar else []
        rows = [bytes(row) for row in grammar.grammar_bitmask] if grammar else []
        counts = [len(drafts[name]) + 1 for name in owners]
        if sum(counts) != len(rows):
            counts = [len(rows) // len(owners)] * len(owners)
        return {name: rows[sum(counts[:i]) : sum(counts[: i + 1])] for i, name in enumerate(owners)}


@cache
def executor_class() -> type:
    return type("ScriptedExecutor", (Runner, vllm("v1.executor.abstract.Executor")), {})


def kv_cache(config: Any, blocks: int) -> Any:
    """Blocks to schedule by, with no memory behind them."""
    specs, managers = (
        importlib.import_module(f"vllm.v1.{name}")
        for name in ("kv_cache_interface", "core.single_type_kv_cache_manager")
    )
    shape = {"block_size": BLOCK, "num_kv_heads": 1, "head_size": 1, "dtype": torch.float32}
    if hasattr(specs, "KVCacheGroupSpec"):
        getattr(managers, "register_all_kvcache_specs", id)(config)
        group = specs.KVCacheGroupSpec(["layer"], specs.FullAttentionSpec(**shape))
    else:
        layer = managers.FullAttentionManager.layer_config(specs.AttentionSpec(**shape))
        group = specs.KVCacheGroup.from_layers({"layer": layer})
    config.cache_config.num_gpu_blocks = blocks
    made = specs.KVCacheConfig(num_blocks=blocks, kv_cache_tensors=[], kv_cache_groups=[group])
    for name in {"hash_block_size", "cache_hit_alignment_tokens"} & vars(made).keys():
        setattr(made, name, BLOCK)
    return made


# ---- The engine ----


def start_engine(scenario: dict[str, Any], model: Any) -> Any:
    folder = model_folder(*(scenario[k] for k in ("tokenizer", "size", "eos", "stop_ids")))
    parser = PARSERS[scenario["reasoning"]]
    config = configuration(folder, scenario["drafts"], scenario["overlapped"], parser)
    longest = max(len(each["prompt"]) + each["max_tokens"] for each in scenario["requests"])
    blocks = (longest + 2 * scenario["drafts"]) // BLOCK + 3 if scenario["tight"] else 1024
    return new_engine(config, blocks, model)


def new_engine(config: Any, blocks: int, model: Any) -> Any:
    core = vllm("v1.engine.core.EngineCore")
    memory = mock.patch.object(core, "_initialize_kv_caches", lambda *_: kv_cache(config, blocks))
    with memory, mock.patch("gc.freeze"):  # or no engine would ever be freed
        engine = vllm("v1.engine.llm_engine.LLMEngine")(config, executor_class(), False)
    inner = engine.engine_core.engine_core
    inner.model_executor.model, inner.model_executor.requests = model, inner.scheduler.requests
    return engine


def submit(engine: Any, scenario: dict[str, Any], number: int) -> Any:
    """Returns the scheduler's request."""
    request = scenario["requests"][number]
    if request["route"]:
        prompt, params, hints = through_frontend(engine, request)
    else:
        ids = engine.renderer.tokenizer.encode(request["prompt"], add_special_tokens=False)
        prompt, hints = {"type": "token", "prompt_token_ids": ids}, {}
        hints["reasoning_ended"] = request["reasoning_ended"]
        options = {name: request[name] for name in ("max_tokens", "min_tokens", "ignore_eos")}
        options |= {"stop_token_ids": request["stop_ids"], "stop": request["stop_string"]}
        params = sampling_params(request["constraint"], **options)
    made = add_request(engine, str(number), prompt, params, hints)
    return engine.engine_core.engine_core.scheduler.requests[made.request_id]


def add_request(engine: Any, number: str, prompt: Any, params: Any, hints: dict[str, Any]) -> Any:
    """As `AsyncLLM.add_request` does."""
    made = engine.input_processor.process_inputs(number, prompt, params, ("generate",))
    made.sampling_params = as_received(made.sampling_params)
    for name in ("reasoning_ended", "reasoning_parser_kwargs"):
        if hints.get(name) is not None:
            setattr(made, name, hints[name])
    engine.add_request(number, made, made.sampling_params)
    return made


def serve(scenario: dict[str, Any], model: Any) -> list[dict[str, Any]]:
    engine, requests = start_engine(scenario, model), scenario["requests"]
    replies: list[dict[str, Any]] = [{"tokens": [], "text": "", "finish": None} for _ in requests]
    waiting, admitted = list(range(len(requests))), {}
    for step in range(20 * sum(each["max_tokens"] + 5 for each in requests)):
        busy = engine.has_unfinished_requests()
        if not (busy or waiting):
            break
        if waiting and not (busy and scenario["in_turn"]):
            number = waiting.pop(0)
            admitted[number] = admit(engine, scenario, number, replies[number])
        for number in filter(admitted.get, admitted):
            if requests[number]["cancel_at"] == step - number and not replies[number]["finish"]:
                engine.abort_request([str(number)])
                replies[number]["cancelled"] = True
        try:
            outputs = engine.step()
        except Exception as error:  # which ends the server
            for reply in replies:
                if not reply["finish"]:
                    reply.update(finish="crash", error=its_own(error))
            break
        for output in outputs:
            (choice,) = output.outputs
            replies[int(output.request_id)].update(
                tokens=list(choice.token_ids),
                text=choice.text,
                finish=choice.finish_reason,
                stop_reason=choice.stop_reason,
            )
    for number, request in admitted.items():
        replies[number]["preempted"] = bool(request and request.num_preemptions)
    engine.engine_core.engine_core.structured_output_manager.executor.shutdown(wait=False)
    return replies


def admit(engine: Any, scenario: dict[str, Any], number: int, reply: dict[str, Any]) -> Any:
    try:
        request = submit(engine, scenario, number)
    except (NotImplementedError, ImportError):
        raise
    except RefusalError as refusal:
        return reply.update(finish="refused", error=str(refusal))
    except Exception as error:
        raise_if_lacking(error)
        return reply.update(finish="refused", error=its_own(error))
    if structured := request.structured_output_request:
        reply["library"] = LIBRARIES.get(request.sampling_params.structured_outputs._backend)
        if failure := compile_error(structured):
            raise_if_lacking(failure)
            reply["error"] = its_own(failure)
    return request


# ---- The frontend ----


class RefusalError(Exception):
    """An HTTP error from a route."""


class InterceptedError(ValueError):
    """Ends a route once it has handed over its request."""


class Intercept:
    """Stands where the frontend expects `AsyncLLM`, and keeps what it is asked to generate."""

    errored, is_running = False, True

    def __init__(self, engine: Any) -> None:
        self.engine, self.asked = engine, list[Any]()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.engine, name)

    def check_admission(self, *_: Any, **__: Any) -> None: ...

    async def is_tracing_enabled(self) -> bool:
        return False

    async def generate(self, prompt: Any, params: Any, request_id: str, **hints: Any) -> Any:
        self.asked.append((prompt, params, hints))
        raise InterceptedError
        yield


@cache
def frontend() -> Any:
    """The routes, which take long to build and keep all they know in the app's state."""

    def part(name: str, *modules: str) -> Any:
        return vllm(*(f"entrypoints.{module}.{name}" for module in modules))

    older, parser = "openai.api_server", vllm("utils.argparse_utils.FlexibleArgumentParser")()
    places = (f"{package}.cli_args" for package in ("common", "launchers", "openai"))
    args = part("make_arg_parser", *places)(parser).parse_args([])
    args.enable_scale_out = True
    app = part("build_app", "launchers.app", older)(args, ("generate",))
    return app, args, part("init_app_state", "launchers.api_server.app_state", older)


def start_frontend(client: Intercept, tool_parser: str | None = None) -> Any:
    (app, args, init_state), config = frontend(), client.engine.vllm_config
    args.model = config.model_config.model
    args.structured_outputs_config = config.structured_outputs_config
    args.tool_call_parser, args.enable_auto_tool_choice = tool_parser, bool(tool_parser)
    try:
        asyncio.run(init_state(client, app.state, args, ("generate",)))
    except Exception as error:  # which is no answer to a request, and must not count as a refusal
        raise TypeError(f"the frontend does not start on the scripted model: {error}") from error
    return app


def through_frontend(engine: Any, request: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """What the routes hand to the engine: directly, or by way of render, JSON and generate."""
    from starlette.testclient import TestClient

    client = TestClient(start_frontend(intercept := Intercept(engine)))
    path, body = "/v1/responses", {"input": request["prompt"]}
    body["max_output_tokens"] = request["max_tokens"]
    if request["route"] == "chat":
        path, body = "/v1/chat/completions", {"max_tokens": request["max_tokens"]}
        body["messages"] = [{"role": "user", "content": request["prompt"]}]
        body["include_reasoning"] = not request["reasoning_ended"]
    body["structured_outputs"] = structured_outputs(*request["constraint"])
    with suppress(InterceptedError):
        response = client.post(path + "/render" * request["rendered"], json=body)
        if response.status_code in (404, 405):
            raise NotImplementedError(f"this release has no {path}/render")
        if request["rendered"] and response.is_success:
            response = client.post("/inference/v1/generate", json=response.json())
        if not intercept.asked:
            raise RefusalError(f"HTTP {response.status_code}: {response.text}")
    prompt, params, hints = intercept.asked[0]
    params.output_kind = type(params.output_kind).CUMULATIVE
    return prompt, params, hints


# ---- Tool and reasoning parsers ----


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
        configuration(folder, drafts, False, reasoning_parser or "", 4096), 1024, None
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
