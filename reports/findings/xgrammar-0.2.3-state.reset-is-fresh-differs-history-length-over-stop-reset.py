# xgrammar 0.2.3 violates state.reset-is-fresh (MUST).
#
# Constraint: regex a
# Stop ids:   special '<|endoftext|>' (256); told to the tokenizer
# Expected:   what a fresh matcher says after '': rollback fails with RuntimeError:
#             /project/cpp/grammar_matcher.cc:1024: Check failed: (num_tokens <=
#             static_cast<int>(token_length_history.size())) is false: Intended to rollback 1
#             tokens, but only the last 0 steps of history are saved
# Observed:   rollback succeeds
# It needs:   a rollback further than the output is long; going back across a stop; a reset
# Witness:    The target's own answers show it. No reference is involved.
# Remedy:     On reset, restore every field, including flags, caches and rollback history.
#
# This script exits 1 while the fault is there, 0 once it is fixed, and 2 if it cannot run.

from __future__ import annotations

import inspect
import json
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

sys.excepthook = lambda *error: (sys.__excepthook__(*error), sys.exit(2))

import xgrammar as xgr
from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast

# ---- The case ----

# With the 256 single bytes as ids 0 to 255.
TOKENS = [
    ('<|endoftext|>', 'special'),  # 256
]
SIZE, EOS = 257, 256
TOKENIZER_STOP_IDS, MATCHER_STOP_IDS = [256], None


def tokenizer_json():
    return json.dumps(byte_fallback_tokenizer(TOKENS, bytes_at=0))


def ask_used(tokenizer):
    grammar = compile_regex(tokenizer, 'a')
    m0 = new_matcher(grammar, MATCHER_STOP_IDS)
    feed(accept, m0, [97, 256])  # 'a' '<|endoftext|>' (256)
    reset(m0)
    return rollback(m0, 1)


def ask_fresh(tokenizer):
    grammar = compile_regex(tokenizer, 'a')
    m0 = new_matcher(grammar, MATCHER_STOP_IDS)
    return rollback(m0, 1)


def check_that_it_works(tokenizer):
    """Or the fault would seem gone from a build that refuses everything."""
    new_matcher(compile_regex(tokenizer, 'a'), MATCHER_STOP_IDS)
    matcher, tokens = new_matcher(compile_regex(tokenizer, 'a|b'), MATCHER_STOP_IDS), [97]
    if not (allowed(mask(matcher, SIZE)) >= set(tokens) and in_turn(accept, matcher, tokens) == len(tokens)):
        raise RuntimeError("it fails even on a plain constraint, so this shows nothing")


def main():
    tokenizer = load_tokenizer(tokenizer_json(), SIZE, EOS, TOKENIZER_STOP_IDS)
    used = outcome(ask_used, tokenizer, on_error='error')
    fresh = outcome(ask_fresh, tokenizer, on_error='error')
    print(f"{used = }, {fresh = }")
    conforms = used == fresh
    if conforms:
        check_that_it_works(tokenizer)
    print("The fault is gone." if conforms else "The fault is present.")
    return 0 if conforms else 1


# ---- The calls into the backend ----


def rollback_options() -> dict[str, int]:
    """Early releases keep no history unless they are asked to."""
    default = inspect.signature(xgr.GrammarMatcher.__init__).parameters["max_rollback_tokens"]
    return {} if default.default == -1 else {"max_rollback_tokens": 200}


OPTIONS = rollback_options()


def load_tokenizer(tokenizer_json: str, size: int, eos: int, stop_ids: list[int] | None) -> Any:
    backend = Tokenizer.from_str(tokenizer_json)
    hf = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=backend.id_to_token(eos))
    return xgr.TokenizerInfo.from_huggingface(hf, vocab_size=size, stop_token_ids=stop_ids)


def compiler(tokenizer: Any) -> Any:
    return xgr.GrammarCompiler(tokenizer, max_threads=1)


def compile_regex(tokenizer: Any, pattern: str) -> Any:
    return compiler(tokenizer).compile_regex(pattern)


def new_matcher(grammar: Any, stop_ids: list[int] | None) -> Any:
    return xgr.GrammarMatcher(grammar, override_stop_tokens=stop_ids, **OPTIONS)


def accept(matcher: Any, token: int) -> bool:
    return bool(matcher.accept_token(token))


@cache
def bitmask_for(size: int) -> tuple[Any, Any]:
    """With a view of its words. Making one takes longer than filling it."""
    bitmask = xgr.allocate_token_bitmask(1, size)
    return bitmask, bitmask.numpy()


def mask(matcher: Any, size: int) -> bytes:
    bitmask, words = bitmask_for(size)
    words.fill(-1)  # as a new one is
    matcher.fill_next_token_bitmask(bitmask)
    return bytes(words.data)


def rollback(matcher: Any, count: int) -> None:
    matcher.rollback(count)


def reset(matcher: Any) -> None:
    matcher.reset()


# ---- Helpers ----


REPORT = "the error itself"  # what an error counts as, where its text is the evidence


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


def outcome(trial: Callable[[Any], Any], tokenizer: Any, on_error: Any) -> Any:
    try:
        return trial(tokenizer)
    except RefusedOnTheWay:
        raise
    except BaseException as error:  # a Rust panic is not an Exception
        print(f"{trial.__name__}() raised {error!r:.300}")
        return repr(error) if on_error == REPORT else on_error


sys.exit(main())
