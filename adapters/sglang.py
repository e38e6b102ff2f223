"""SGLang, from 1.0.1: its grammar backends, its reasoning wrapper and its Triton kernel.

Its scheduler needs a GPU, so `serve` makes the calls that the scheduler would.
"""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import json
import sys
from functools import cache
from importlib.metadata import version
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
            "real": "grammar backends and their cache, reasoning wrapper and parser, Triton kernel",
            "scripted": "the model and the decode loop",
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
