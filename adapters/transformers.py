"""transformers' `generate`, with the logits processor that xgrammar ships."""

from __future__ import annotations

import json
import traceback
from importlib.metadata import version
from typing import Any

import torch
import transformers
import xgrammar as xgr
from tokenizers import Tokenizer
from xgrammar.contrib.hf import LogitsProcessor

ENVIRONMENT = {"requires": ["xgrammar==0.2.9"]}


def select(variant: str) -> None:
    if variant != "xgrammar":
        raise ValueError("its only variant is xgrammar")


def describe() -> dict[str, Any]:
    lacking = [
        *("overlapped", "tight", "limit", "stop-string", "cancel", "ignore-eos", "unconstrained"),
        *("reasoning", "framed", "route", "in-turn", "choice", "bias", "penalties"),
        "unlisted-eos",
    ]
    return {
        "version": version("transformers"),
        "stop_routes": {"tokenizer": "TokenizerInfo.from_huggingface(stop_token_ids=[...])"},
        "engine": {
            "libraries": {"xgrammar": version("xgrammar")},
            "wrappers": False,
            "real": "generate, with assisted decoding and beams, and xgrammar's LogitsProcessor",
            "scripted": "the logits of the model and of its assistant",
            "lacks": dict.fromkeys(lacking, "generate is one call, with no such setting or report"),
        },
    }


def warm_up() -> None:
    transformers.logging.set_verbosity_error()
    scripted_llama(1, lambda *_: [0], 0)


def scripted_llama(size: int, wishes: Any, prompt_length: int) -> Any:
    """A real model, so that caches and assistants work, whose logits are overwritten."""
    shape = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    ids = {"bos_token_id": None, "eos_token_id": None}
    config = transformers.LlamaConfig(vocab_size=size, num_attention_heads=1, **shape, **ids)
    llama = transformers.LlamaForCausalLM(config).eval()

    def overwrite(module: Any, arguments: Any, output: Any) -> None:
        logits = output.logits.zero_()
        first = output.past_key_values.get_seq_length() - logits.shape[1] + 1 - prompt_length
        for row in range(logits.shape[0]):
            for step in range(max(-first, 0), logits.shape[1]):
                for rank, token in reversed(list(enumerate(wishes(row, first + step)))):
                    logits[row, step, token] = 100 - 20 * rank

    llama.register_forward_hook(overwrite)
    return llama


def compiled(compiler: Any, kind: str, text: str) -> Any:
    if kind == "legacy_tags":
        request = json.loads(text)
        items = [xgr.StructuralTagItem(**item) for item in request["structures"]]
        return compiler.compile_structural_tag(items, request["triggers"])
    names = {"ebnf": "grammar", "format_tags": "structural_tag"}
    if kind == "choice":
        raise NotImplementedError("xgrammar has no call for a choice")
    return getattr(compiler, f"compile_{names.get(kind, kind)}")(text)


def serve(scenario: dict[str, Any], model: Any) -> list[dict[str, Any]]:
    requests, beams, inner = scenario["requests"], scenario["beams"], scenario["tokenizer"]
    shared = {(*each["stop_ids"], each["min_tokens"], each["prompt"]) for each in requests}
    if len(shared) > 1 or (scenario["drafts"] and len(requests) * beams > 1):
        raise NotImplementedError("a batch shares its settings, and cannot be assisted")
    inner = Tokenizer.from_str(inner)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, eos_token=inner.id_to_token(scenario["eos"])
    )
    size, stop_ids = scenario["size"], [*scenario["stop_ids"], *requests[0]["stop_ids"]]
    info = xgr.TokenizerInfo.from_huggingface(
        tokenizer, vocab_size=size, stop_token_ids=stop_ids if scenario["told"] else None
    )
    try:
        compiler = xgr.GrammarCompiler(info, max_threads=1)
        grammars = [compiled(compiler, *each["constraint"]) for each in requests]
    except (RuntimeError, ValueError) as error:
        if isinstance(error, NotImplementedError) or requests[1:]:
            raise NotImplementedError(str(error)) from error
        return [{"tokens": [], "finish": "refused", "error": f"{type(error).__name__}: {error}"}]

    prompt = tokenizer.encode(requests[0]["prompt"], add_special_tokens=False)
    llama = scripted_llama(size, lambda row, at: model.wishes(row // beams, at), len(prompt))
    options = {"num_beams": beams, "min_new_tokens": requests[0]["min_tokens"]}
    if scenario["drafts"]:
        assistant = scripted_llama(size, lambda _, at: model.draft(0, at, 1), len(prompt))
        assistant.generation_config.num_assistant_tokens = scenario["drafts"]
        options["assistant_model"] = assistant
    seen = [prompt] * len(requests)

    def watch(so_far: Any, scores: Any) -> Any:
        seen[:] = so_far[::beams].tolist()
        for row in range(len(requests)):
            if not scores[row * beams].isfinite().any():
                model.stuck[row].add(so_far.shape[1] - len(prompt))
        return scores

    failure = None
    try:
        seen = llama.generate(
            torch.tensor(seen),
            logits_processor=[LogitsProcessor([g for g in grammars for _ in range(beams)]), watch],
            max_new_tokens=max(each["max_tokens"] for each in requests),
            eos_token_id=stop_ids,
            pad_token_id=scenario["eos"],
            do_sample=False,
            **options,
        ).tolist()
    except (AssertionError, RuntimeError, IndexError) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        failure = f"{type(error).__name__}: {str(error) or f'in {place.name}: {place.line}'}"
    # A batch has one limit, so what a row says past its own is not its reply.
    rows = (row[len(prompt) :][: requests[n]["max_tokens"]] for n, row in enumerate(seen))
    return [reply(tokenizer, row, stop_ids, failure) for row in rows]


def reply(tokenizer: Any, tokens: list[int], stop_ids: list[int], failure: str | None) -> Any:
    """`generate` gives no finish reason, and pads each row after its stop."""
    end = next((index for index, token in enumerate(tokens) if token in stop_ids), len(tokens))
    finish = "crash" if failure else "stop" if tokens[end:] else "length"
    text = tokenizer.decode(tokens[:end], skip_special_tokens=True)
    return {"tokens": tokens[: end + 1], "text": text, "finish": finish, "error": failure}
