"""Loads a release on a machine with no GPU, and gives it a model with no weights."""

from __future__ import annotations

import gc
import hashlib
import importlib
import inspect
import json
import os
import tempfile
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer

# What the code that runs here imports. The wheel's own requirements would bring CUDA.
ENVIRONMENT = {
    "distribution": "vllm",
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
        "grpcio proto-plus",  # for the client of the Rust frontend
    ],
}

LIBRARIES = {"xgrammar": "xgrammar", "guidance": "llguidance", "outlines": "outlines-core"}
CHOSEN = {"backend": "auto"}
PARSERS = {None: "", "gated": "deepseek_r1", "framed": "beam"}
LONGEST, BLOCK = 512, 16


def select(variant: str) -> None:
    if variant not in (*LIBRARIES, "auto"):
        raise ValueError(f"its variants are {', '.join(LIBRARIES)} and auto")
    CHOSEN["backend"] = variant


def libraries() -> dict[str, str]:
    chosen = (each for name, each in LIBRARIES.items() if CHOSEN["backend"] in (name, "auto"))
    return {each: version(each) for each in chosen}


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
        TORCH_COMPILE_DISABLE="1",
        TRITON_INTERPRET="1",
        CUDA_VISIBLE_DEVICES="",  # or, finding no driver, it would swap Triton for a dummy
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


def optional(path: str) -> Any:
    """The thing at this dotted path, or None if the release lacks it."""
    module, _, name = f"vllm.{path}".rpartition(".")
    platform()
    try:
        return getattr(importlib.import_module(module), name, None)
    except ModuleNotFoundError as error:
        if not module.startswith(error.name or module):
            raise
    return None


def built(path: str, **known: Any) -> Any:
    """Calls it with those of the arguments that it takes in this release."""
    taken = inspect.signature(make := vllm(path)).parameters
    return make(**{name: value for name, value in known.items() if name in taken})


def model_folder(tokenizer_json: str, size: int, eos: int, stop_ids: list[int]) -> str:
    shape = {"hidden_size": 64, "num_attention_heads": 1, "num_hidden_layers": 1}
    fields = {"thinking": "think", "content": "answer"}  # 0.34.0 has no `reasoning_content`
    files = {
        "config.json": {"model_type": "llama", "architectures": ["Scripted"], **shape}
        | {"vocab_size": size, "bos_token_id": None, "eos_token_id": stop_ids[0]},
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


def model_of(scenario: dict[str, Any]) -> str:
    listed = scenario["stop_ids"][not scenario["lists_eos"] :]
    return model_folder(scenario["tokenizer"], scenario["size"], scenario["eos"], listed)


def structured_outputs(kind: str, text: str) -> dict[str, Any]:
    """The field of that name, as a client sends it."""
    if kind == "legacy_tags":
        text = json.dumps({"type": "structural_tag", **json.loads(text)})
    field = {"json_schema": "json", "ebnf": "grammar", "lark": "grammar"}.get(kind, kind)
    field = "structural_tag" if kind.endswith("tags") else field
    return {field: json.loads(text) if kind == "choice" else text}


def sampling_options(request: dict[str, Any]) -> dict[str, Any]:
    """A scenario's request, under the names that `SamplingParams` and the HTTP API have."""
    options = {name: request[name] for name in ("max_tokens", "min_tokens", "ignore_eos")}
    options |= {"stop_token_ids": request["stop_ids"], "stop": request["stop_string"]}
    options |= {"temperature": 0, "logit_bias": dict(request["bias"]) or None}
    return options | dict(request["penalties"])
