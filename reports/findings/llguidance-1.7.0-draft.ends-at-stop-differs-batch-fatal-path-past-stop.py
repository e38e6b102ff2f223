# llguidance 1.7.0 violates draft.ends-at-stop (MUST).
#
# Constraint: json schema {"type": "integer"}
# Stop ids:   special '<eos>' (256); told to the tokenizer
# Expected:   it takes 1 of '<eos>' (256) '<eos>' (256), as accepting them one at a time does
# Observed:   accept_all returns False
# It needs:   several tokens accepted in one call; the call for a batch whose refusal is fatal; a
#             batch that goes on after its stop
# Witness:    The target's own answers show it. No reference is involved.
# Remedy:     Return the number of tokens up to and including the stop, and ignore the rest.
#
# This script exits 1 while the fault is there, 0 once it is fixed, and 2 if it cannot run.

from __future__ import annotations

import array
import json
import sys
from collections.abc import Callable
from typing import Any

sys.excepthook = lambda *error: (sys.__excepthook__(*error), sys.exit(2))

from llguidance import LLMatcher, LLTokenizer

# ---- The case ----

# With the 256 single bytes as ids 0 to 255.
TOKENS = [
    ('<eos>', 'special'),  # 256
]
SIZE, EOS = 257, 256
TOKENIZER_STOP_IDS, MATCHER_STOP_IDS = [256], None


def tokenizer_json():
    return json.dumps(byte_fallback_tokenizer(TOKENS, bytes_at=0))


def ask_used(tokenizer):
    grammar = compile_json_schema(tokenizer, '{"type": "integer"}')
    m0 = new_matcher(grammar, MATCHER_STOP_IDS)
    feed(accept, m0, [48])  # '0' (48)
    return accept_all(m0, [256, 256])  # '<eos>' (256) '<eos>' (256)


def ask_fresh(tokenizer):
    grammar = compile_json_schema(tokenizer, '{"type": "integer"}')
    m0 = new_matcher(grammar, MATCHER_STOP_IDS)
    feed(accept, m0, [48])  # '0' (48)
    return in_turn(accept, m0, [256])  # '<eos>' (256)


def check_that_it_works(tokenizer):
    """Or the fault would seem gone from a build that refuses everything."""
    new_matcher(compile_json_schema(tokenizer, '{"type": "integer"}'), MATCHER_STOP_IDS)
    matcher, tokens = new_matcher(compile_json_schema(tokenizer, '{"type": "boolean"}'), MATCHER_STOP_IDS), [116]
    if not (allowed(mask(matcher, SIZE)) >= set(tokens) and in_turn(accept, matcher, tokens) == len(tokens)):
        raise RuntimeError("it fails even on a plain constraint, so this shows nothing")


def main():
    tokenizer = load_tokenizer(tokenizer_json(), SIZE, EOS, TOKENIZER_STOP_IDS)
    used = ask_used(tokenizer)
    fresh = ask_fresh(tokenizer)
    print(f"{used = }, {fresh = }")
    conforms = used == (fresh == 1)
    if conforms:
        check_that_it_works(tokenizer)
    print("The fault is gone." if conforms else "The fault is present.")
    return 0 if conforms else 1


# ---- The calls into the backend ----


def load_tokenizer(tokenizer_json: str, size: int, eos: int, stop_ids: list[int] | None) -> Any:
    """The call that llguidance.hf.from_tokenizer makes."""
    told = stop_ids or [eos]
    return LLTokenizer(tokenizer_json, n_vocab=size, eos_token=told if told[1:] else told[0])


def compile_json_schema(tokenizer: Any, schema: str) -> Any:
    return tokenizer, LLMatcher.grammar_from_json_schema(schema)


def checked(matcher: Any, result: Any) -> Any:
    """llguidance reports errors through the matcher, not by raising."""
    if matcher.is_error():
        raise RuntimeError(matcher.get_error())
    return result


def new_matcher(grammar: Any, stop_ids: None) -> Any:
    matcher = LLMatcher(*grammar, log_level=0)
    return checked(matcher, matcher)


def accept(matcher: Any, token: int) -> bool:
    return bool(matcher.consume_token(token))


def accept_all(matcher: Any, tokens: list[int]) -> bool:
    return bool(matcher.consume_tokens(tokens))


def mask(matcher: Any, size: int) -> bytes:
    """What fill_next_token_bitmask does, without needing NumPy."""
    bitmask = array.array("i", [-1] * ((size + 31) // 32))
    matcher.unsafe_compute_mask_ptr(bitmask.buffer_info()[0], 4 * len(bitmask))
    return bytes(checked(matcher, bitmask))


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
