# sglang:xgrammar 1.0.1 violates special.tail-bits-clear (SHOULD).
#
# Constraint: json schema {"type": "string"}
# Stop ids:   special '</s>' (256); told to the tokenizer
# Expected:   after '"', bits from 257 on are 0, since the vocabulary has 257 ids
# Observed:   31 of those 31 bits are set
# Witness:    The tokenizer itself says what that id is. No reference is involved.
# Blame:      The library. The bare xgrammar 0.2.9 does the same.
# Remedy:     Clear the unused bits of the mask's last word.
#
# This script exits 1 while the fault is there, 0 once it is fixed, and 2 if it cannot run.

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import json
import select
import sys
from collections.abc import Callable
from functools import cache
from typing import Any
from unittest import mock

sys.excepthook = lambda *error: (sys.__excepthook__(*error), sys.exit(2))

import transformers
from tokenizers import Tokenizer

# ---- The case ----

# With the 256 single bytes as ids 0 to 255.
TOKENS = [
    ('</s>', 'special'),  # 256
]
SIZE, EOS = 257, 256
TOKENIZER_STOP_IDS, MATCHER_STOP_IDS = [256], None


def tokenizer_json():
    return json.dumps(byte_fallback_tokenizer(TOKENS, bytes_at=0))


def ask_stray_bits(tokenizer):
    grammar = compile_json_schema(tokenizer, '{"type": "string"}')
    m0 = new_matcher(grammar, MATCHER_STOP_IDS)
    feed(accept, m0, [34])  # '"' (34)
    return sorted(bit for bit in allowed(mask(m0, SIZE)) if bit >= 257)


def check_that_it_works(tokenizer):
    """Or the fault would seem gone from a build that refuses everything."""
    new_matcher(compile_json_schema(tokenizer, '{"type": "string"}'), MATCHER_STOP_IDS)
    matcher, tokens = new_matcher(compile_json_schema(tokenizer, '{"type": "boolean"}'), MATCHER_STOP_IDS), [116]
    if not (allowed(mask(matcher, SIZE)) >= set(tokens) and in_turn(accept, matcher, tokens) == len(tokens)):
        raise RuntimeError("it fails even on a plain constraint, so this shows nothing")


def main():
    select('xgrammar')
    tokenizer = load_tokenizer(tokenizer_json(), SIZE, EOS, TOKENIZER_STOP_IDS)
    stray_bits = ask_stray_bits(tokenizer)
    print(f"{stray_bits = }")
    conforms = not stray_bits
    if conforms:
        check_that_it_works(tokenizer)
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


def compiler(kind: str) -> Any:
    return lambda loaded, text: checked(
        loaded[0]._init_value_dispatch(cache_key(kind, text), False)
    )


compile_json_schema = compiler("json_schema")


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


# ---- Helpers ----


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


def byte_fallback_tokenizer(tokens: list[tuple[str, str]], bytes_at: int) -> dict[str, Any]:
    """With no normalizer, so that a space still encodes to itself where there is no "▁" token."""
    tokenizer = bpe(tokens, bytes_at, [f"<0x{byte:02X}>" for byte in range(256)])
    tokenizer["model"]["byte_fallback"] = True
    spaces = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}
    steps = [spaces, {"type": "ByteFallback"}, {"type": "Fuse"}]
    return {**tokenizer, "decoder": {"type": "Sequence", "decoders": steps}}


def in_turn(accept: Callable[[Any, int], bool], matcher: Any, tokens: list[int]) -> int:
    """Accept tokens until one is refused, and count them."""
    return next((i for i, token in enumerate(tokens) if not accept(matcher, token)), len(tokens))


class RefusedOnTheWay(Exception):
    pass


def feed(accept: Callable[[Any, int], bool], matcher: Any, tokens: list[int]) -> None:
    """Tokens that only lead up to the question."""
    if in_turn(accept, matcher, tokens) < len(tokens):
        raise RefusedOnTheWay(f"it now refuses {tokens}, so this shows nothing")


def allowed(mask: bytes) -> set[int]:
    return {i for i in range(8 * len(mask)) if mask[i // 8] >> (i % 8) & 1}


sys.exit(main())
