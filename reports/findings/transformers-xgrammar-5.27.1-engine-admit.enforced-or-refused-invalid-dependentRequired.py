# transformers:xgrammar 5.27.1 (engine) violates admit.enforced-or-refused (MUST).
#
# Constraint: json schema {"type": "object", "properties": {"a": {}}, "dependentRequired": {"a":
#             ["b"]}}
# Stop ids:   '[<eos>]' (256)
# Step:       request 0: json schema {"type": "object", "properties": {"a": {}},
#             "dependentRequired": {"a": ["b"]}}, the model says '{"a":null}[<eos>]'
# Expected:   the request is refused, or cannot end with '{"a":null}'
# Observed:   the reply is '{"a":null}[<eos>]', and finish reason `stop`
# It needs:   the keyword `dependentRequired`
# Witness:    An independent judge (`jsonschema`) finds '{"a":null}' invalid.
# Blame:      The library. The bare xgrammar 0.2.9 gives the same mask there.
# Remedy:     Enforce it, or raise an error when compiling a constraint that has it.
#
# This script exits 1 while the fault is there, 0 once it is fixed, and 2 if it cannot run.

from __future__ import annotations

import json
import select
import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any

sys.excepthook = lambda *error: (sys.__excepthook__(*error), sys.exit(2))

import torch
import transformers
import xgrammar as xgr
from tokenizers import Tokenizer
from xgrammar.contrib.hf import LogitsProcessor

# ---- The case ----

# After the 256 single bytes.
TOKENS = [
    ('<eos>', 'special'),  # 256
    ('<end_of_turn>', 'special'),  # 257
    ('<eot>', 'added'),  # 258
    ('END', 'ordinary'),  # 259
    ('<think>', 'added'),  # 260
    ('</think>', 'added'),  # 261
    ('<answer>', 'added'),  # 262
    ('</answer>', 'added'),  # 263
]
SCENARIO = {
    'stop_ids': [256],
    'told': True,
    'validated': True,
    'in_turn': False,
    'reasoning': None,
    'drafts': 0,
    'overlapped': False,
    'tight': False,
    'beams': 1,
    'size': 267,
    'eos': 256,
    'requests': [
        {
            'script': [123, 34, 97, 34, 58, 110, 117, 108, 108, 125, 256],
            'constraint': ['json_schema', '{"type": "object", "properties": {"a": {}}, "dependentRequired": {"a": ["b"]}}'],
            'lures': [],
            'drafts_lures': False,
            'prompt': 'Hi',
            'reasoning_ended': None,
            'stop_ids': [],
            'stop_string': None,
            'max_tokens': 11,
            'min_tokens': 0,
            'ignore_eos': False,
            'cancel_at': None,
            'route': None,
            'stream': False,
            'rendered': True,
        },
    ],
}
PLAIN = {
    'stop_ids': [256],
    'told': True,
    'validated': True,
    'in_turn': False,
    'reasoning': None,
    'drafts': 0,
    'overlapped': False,
    'tight': False,
    'beams': 1,
    'size': 267,
    'eos': 256,
    'requests': [
        {
            'script': [116, 114, 117, 101, 256],
            'constraint': ['json_schema', '{"type": "boolean"}'],
            'lures': [],
            'drafts_lures': False,
            'prompt': 'Hi',
            'reasoning_ended': None,
            'stop_ids': [],
            'stop_string': None,
            'max_tokens': 5,
            'min_tokens': 0,
            'ignore_eos': False,
            'cancel_at': None,
            'route': None,
            'stream': False,
            'rendered': True,
        },
    ],
}


def ask(scenario):
    tokenizer = json.dumps(byte_level_tokenizer(TOKENS, bytes_at=0))
    return replies_to(serve, {**scenario, "tokenizer": tokenizer})


def main():
    select('xgrammar')
    reply = ask(SCENARIO)[0]
    print(f"{reply = }")
    conforms = reply["tokens"][: 11] != [123, 34, 97, 34, 58, 110, 117, 108, 108, 125, 256]
    if conforms and not ask(PLAIN)[0]["tokens"]:
        raise RuntimeError("the engine does not serve even a plain request, so this shows nothing")
    print("The fault is gone." if conforms else "The fault is present.")
    return 0 if conforms else 1


# ---- The calls into the backend ----


def select(variant: str) -> None:
    if variant != "xgrammar":
        raise ValueError("its only variant is xgrammar")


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


# ---- Helpers ----


class ScriptedModel:
    """At each position it takes that position's lure if it may, and else its script's token."""

    def __init__(self, requests: list[dict[str, Any]]) -> None:
        self.requests = requests
        self.stuck: list[set[int]] = [set() for _ in requests]  # positions that allowed nothing
        self.drafted = [0] * len(requests)  # draft tokens that it has verified

    def wishes(self, request: int, position: int) -> list[int]:
        script, lures = self.requests[request]["script"], self.requests[request]["lures"]
        due = script[min(position, len(script) - 1)]
        return [*(token for place, token in lures if place == position), due]

    def pick(self, request: int, position: int, mask: bytes | None) -> int:
        """Denied its wishes, it takes the lowest id that is allowed, or 0 as an argmax would."""
        wishes = self.wishes(request, position)
        if mask is None:
            return wishes[0]
        bits = int.from_bytes(mask, "little")
        if not bits:
            self.stuck[request].add(position)
        lowest = max((bits & -bits).bit_length() - 1, 0)
        return next((token for token in wishes if bits >> token & 1), lowest)

    def draft(self, request: int, position: int, count: int) -> list[int]:
        which = 0 if self.requests[request]["drafts_lures"] else -1
        return [self.wishes(request, position + ahead)[which] for ahead in range(count)]

    def verify(
        self, request: int, position: int, draft: Sequence[int], masks: Sequence[bytes] | None
    ) -> list[int]:
        """Greedy rejection sampling: the draft as far as it is what it would pick, and one more."""
        picked = []
        for ahead, drafted in enumerate([*draft, None]):
            picked.append(self.pick(request, position + ahead, masks[ahead] if masks else None))
            if picked[-1] != drafted:
                break
            self.drafted[request] += 1
        return picked


def replies_to(serve: Callable[..., list[dict[str, Any]]], scenario: dict[str, Any]) -> list[Any]:
    model = ScriptedModel(scenario["requests"])
    return [
        {**reply, "stuck": sorted(model.stuck[index]), "drafted": model.drafted[index]}
        for index, reply in enumerate(serve(scenario, model))
    ]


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


sys.exit(main())
