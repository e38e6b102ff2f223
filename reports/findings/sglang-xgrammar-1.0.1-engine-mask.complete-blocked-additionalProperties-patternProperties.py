# sglang:xgrammar 1.0.1 (engine) violates mask.complete (MUST).
#
# Constraint: json schema {"type": "object", "additionalProperties": {}, "patternProperties":
#             {"b$": {}}}
# Stop ids:   '[<eos>]' (256)
# Step:       request 0: json schema {"type": "object", "additionalProperties": {},
#             "patternProperties": {"b$": {}}}, the model says '{":[<eos>]'
# Expected:   the model may say ':' after '{"'
# Observed:   it is masked, and the reply is '{"b"', and finish reason `length`
# It needs:   the keyword `additionalProperties`; the keyword `patternProperties`
# Witness:    An independent judge (`jsonschema`) finds '{":":null}' valid.
# Blame:      The library. The bare xgrammar 0.2.9 gives the same mask there.
# Remedy:     Widen the grammar that this construct compiles to, or refuse the constraint.
#
# This script exits 1 while the fault is there, 0 once it is fixed, and 2 if it cannot run.

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import json
import select
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any
from unittest import mock

sys.excepthook = lambda *error: (sys.__excepthook__(*error), sys.exit(2))

import transformers
from tokenizers import Tokenizer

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
            'script': [123, 34, 58, 256],
            'constraint': ['json_schema', '{"type": "object", "additionalProperties": {}, "patternProperties": {"b$": {}}}'],
            'lures': [],
            'drafts_lures': False,
            'prompt': 'Hi',
            'reasoning_ended': None,
            'stop_ids': [],
            'stop_string': None,
            'max_tokens': 4,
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
    conforms = reply["tokens"][: 3] == [123, 34, 58]
    if conforms and reply.get("error") and not reply["tokens"]:
        raise RuntimeError("the engine did not serve the request, so this shows nothing")
    print("The fault is gone." if conforms else "The fault is present.")
    return 0 if conforms else 1


# ---- The calls into the backend ----


CHOSEN = {"backend": "xgrammar"}


def select(variant: str) -> None:
    if variant not in ("xgrammar", "llguidance"):
        raise ValueError("its variants are xgrammar and llguidance")
    CHOSEN["backend"] = variant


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


def mask(matcher: Any, size: int) -> bytes:
    bitmask = matcher.allocate_vocab_mask(size, 1, "cpu")
    matcher.fill_vocab_mask(bitmask, 0)
    return bytes(bitmask.numpy())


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
