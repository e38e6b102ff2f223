# vllm:xgrammar 0.36.0 violates mask.matches-accept (MUST).
#
# Constraint: format tags {"type": "structural_tag", "format": {"type": "repeat", "content":
#             {"type": "json_schema", "json_schema": {}}, "min": 0, "max": 2}}
# Stop ids:   special '<|im_end|>' (256); told to the tokenizer
# Expected:   after '"', mask and accept agree about '"""' (257)
# Observed:   the mask lacks it, but accept takes it
# It needs:   a token of several bytes; a structural tag
# Witness:    The target's own answers show it. No reference is involved.
# Blame:      The library. The bare xgrammar 0.2.9 does the same.
# Remedy:     Make the mask's shortcuts and caches agree with the parser on this token.
#
# This script exits 1 while the fault is there, 0 once it is fixed, and 2 if it cannot run.

from __future__ import annotations

import dataclasses
import gc
import hashlib
import importlib
import json
import os
import re
import select
import sys
import tempfile
import traceback
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

sys.excepthook = lambda *error: (sys.__excepthook__(*error), sys.exit(2))

import msgspec
import torch
from tokenizers import Tokenizer

# ---- The case ----

# With the 256 single bytes as ids 0 to 255.
TOKENS = [
    ('<|im_end|>', 'special'),  # 256
    ('"""', 'ordinary'),  # 257
]
SIZE, EOS = 258, 256
TOKENIZER_STOP_IDS, MATCHER_STOP_IDS = [256], None


def tokenizer_json():
    return json.dumps(byte_level_tokenizer(TOKENS, bytes_at=0))


def ask_faulty(tokenizer):
    grammar = compile_format_tags(tokenizer, '{"type": "structural_tag", "format": {"type": "repeat", "content": {"type": "json_schema", "json_schema": {}}, "min": 0, "max": 2}}')
    tokens = [34, 257, 256]  # '"' '"""' '<|im_end|>' (256)
    decoded = decode(mask, accept, new_matcher(grammar, MATCHER_STOP_IDS), SIZE, tokens)
    print(f"{len(tokens) = }, {decoded.allowed = }, {decoded.taken = }")
    return disagree(decoded, 1)


def check_that_it_works(tokenizer):
    """Or the fault would seem gone from a build that refuses everything."""
    new_matcher(compile_format_tags(tokenizer, '{"type": "structural_tag", "format": {"type": "repeat", "content": {"type": "json_schema", "json_schema": {}}, "min": 0, "max": 2}}'), MATCHER_STOP_IDS)
    matcher, tokens = new_matcher(compile_format_tags(tokenizer, '{"type": "structural_tag", "format": {"type": "triggered_tags", "triggers": ["<f"], "tags": [{"type": "tag", "begin": "<f>", "content": {"type": "json_schema", "json_schema": {"type": "object", "properties": {"a": {"type": "boolean"}}, "required": ["a"]}}, "end": "</f>"}]}}'), MATCHER_STOP_IDS), [97]
    if not (allowed(mask(matcher, SIZE)) >= set(tokens) and in_turn(accept, matcher, tokens) == len(tokens)):
        raise RuntimeError("it fails even on a plain constraint, so this shows nothing")


def main():
    select('xgrammar')
    tokenizer = load_tokenizer(tokenizer_json(), SIZE, EOS, TOKENIZER_STOP_IDS)
    faulty = outcome(ask_faulty, tokenizer, on_error=False)
    print(f"{faulty = }")
    conforms = not faulty
    if conforms:
        check_that_it_works(tokenizer)
    print("The fault is gone." if conforms else "The fault is present.")
    return 0 if conforms else 1


# ---- The calls into the backend ----


LIBRARIES = {"xgrammar": "xgrammar", "guidance": "llguidance", "outlines": "outlines-core"}


CHOSEN = {"backend": "auto"}


WINDOW = 32  # the wrappers can roll back as many tokens as the engine drafts


LONGEST, BLOCK = 512, 16


LACKS_THE_KIND = re.compile(
    r"^(Outlines structured outputs backend does not support \w+ specifications"
    r"|Invalid request type for Outlines)"
)


def select(variant: str) -> None:
    if variant not in (*LIBRARIES, "auto"):
        raise ValueError(f"its variants are {', '.join(LIBRARIES)} and auto")
    CHOSEN["backend"] = variant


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


def configuration(folder: str, drafts: int, overlapped: bool = False, parser: str = "") -> Any:
    def config(name: str, **fields: Any) -> Any:
        return vllm(f"config.{name}Config")(**fields)

    model = config(
        "Model", model=folder, dtype="float32", max_model_len=LONGEST, enforce_eager=True
    )
    parallel = config("Parallel", distributed_executor_backend=executor_class())
    drafting = {"target_model_config": model, "target_parallel_config": parallel}
    drafting |= {"method": "ngram_gpu" if overlapped else "ngram", "num_speculative_tokens": drafts}
    limits = {"max_num_seqs": 8, "max_num_batched_tokens": 8 * LONGEST, "max_model_len": LONGEST}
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


def raise_if_lacking(error: Exception) -> None:
    if LACKS_THE_KIND.search(str(error)):
        raise NotImplementedError(str(error)) from error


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


def mask(matcher: Any, size: int) -> bytes:
    bitmask = torch.full((1, (size + 31) // 32), -1, dtype=torch.int32)
    matcher.fill_bitmask(bitmask, 0)
    return bytes(bitmask.numpy())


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
            number, draft = int(name.partition("-")[0]), drafts[name]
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


# ---- Helpers ----


REPORT = "the error itself"  # what an error counts as, where its text is the evidence


def byte_alphabet() -> list[str]:
    """How byte-level BPE writes each byte."""
    printable = {*range(33, 127), *range(161, 173), *range(174, 256)}
    shifted = iter(range(256, 512))
    return [chr(byte if byte in printable else next(shifted)) for byte in range(256)]


def added_token(token: int, content: str, special: bool) -> dict[str, Any]:
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {"id": token, "content": content, "special": special, **flags}


def bpe(tokens: list[tuple[str, str]], bytes_at: int, alphabet: list[str]) -> dict[str, Any]:
    """A tokenizer.json of (text, kind) pairs, with the 256 bytes from id `bytes_at` on."""
    tokens = [*tokens[:bytes_at], *((piece, "ordinary") for piece in alphabet), *tokens[bytes_at:]]
    last = max(i for i, (_, kind) in enumerate(tokens) if kind == "ordinary")
    vocab = {piece: i for i, (piece, _) in enumerate(tokens[: last + 1])}
    added = [
        added_token(i, piece, kind == "special")
        for i, (piece, kind) in enumerate(tokens)
        if kind != "ordinary"
    ]
    return {"added_tokens": added, "model": {"type": "BPE", "vocab": vocab, "merges": []}}


def byte_level_tokenizer(tokens: list[tuple[str, str]], bytes_at: int) -> dict[str, Any]:
    step = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    return {**bpe(tokens, bytes_at, byte_alphabet()), "pre_tokenizer": step, "decoder": step}


def in_turn(accept: Callable[[Any, int], bool], matcher: Any, tokens: list[int]) -> int:
    """Accept tokens until one is refused, and count them."""
    return next((i for i, token in enumerate(tokens) if not accept(matcher, token)), len(tokens))


class RefusedOnTheWay(Exception):
    pass


class Decoded(NamedTuple):
    masks: list[bytes]  # before each token, up to the first that was refused
    allowed: int  # how many tokens were each in their mask, before one was not
    taken: int  # how many were accepted
    error: str | None


def decode(
    mask: Callable[[Any, int], bytes],
    accept: Callable[[Any, int], bool],
    matcher: Any,
    size: int,
    tokens: list[int],
) -> Decoded:
    """Ask for a mask and accept a token, in turn, as an engine does."""
    masks, taken, error = [], 0, None
    try:
        for token in tokens:
            masks.append(mask(matcher, size))
            if not accept(matcher, token):
                break
            taken += 1
    except (RuntimeError, ValueError) as raised:
        error = describe_error(raised)
    lacking = (i for i, bits in enumerate(masks) if not bits[tokens[i] // 8] >> tokens[i] % 8 & 1)
    return Decoded(masks, next(lacking, len(masks)), taken, error)


def disagree(decoded: Decoded, index: int) -> bool:
    return min(decoded.allowed, decoded.taken) == index and decoded.allowed != decoded.taken


def describe_error(error: BaseException) -> str:
    first_line, *rest = str(error).strip().split("\n")
    if first_line.endswith(":"):  # Rust's regex errors say what is wrong further down
        first_line += next((line[6:] for line in rest if line.startswith("error:")), "")
    return f"{type(error).__name__}: {timeless(first_line)[:300]}"


def timeless(text: str) -> str:
    """Without a log's time of day, so that two runs read the same."""
    return re.sub(r"\[\d\d:\d\d:\d\d\] ", "", text).strip()


def allowed(mask: bytes) -> set[int]:
    return {i for i in range(8 * len(mask)) if mask[i // 8] >> (i % 8) & 1}


def outcome(trial: Callable[[Any], Any], tokenizer: Any, on_error: Any) -> Any:
    try:
        return trial(tokenizer)
    except RefusedOnTheWay:
        raise
    except BaseException as error:  # a Rust panic is not an Exception
        print(f"{trial.__name__}() raised {error!r:.300}")
        return repr(error) if on_error == REPORT else on_error


sys.exit(main())
