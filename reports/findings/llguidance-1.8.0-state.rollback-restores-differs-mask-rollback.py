# llguidance 1.8.0 violates state.rollback-restores (MUST).
#
# Constraint: json schema {"type": "object", "properties": {"é": {"type": "string"}, "name":
#             {"type": "string"}}, "required": ["name"]}
# Stop ids:   special '<|im_end|>' (256); told to the tokenizer
# Expected:   what a fresh matcher says after '{"name":"': the mask allows 'a","b' (257)
# Observed:   the mask lacks 'a","b' (257)
# It needs:   an earlier mask; a rollback
# Witness:    The target's own answers show it. No reference is involved.
# Remedy:     Record one history entry for every accepted token, the stop included, and drop
#             cached results on rollback.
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
    ('<|im_end|>', 'special'),  # 256
    ('a","b', 'ordinary'),  # 257
]
SIZE, EOS = 258, 256
TOKENIZER_STOP_IDS, MATCHER_STOP_IDS = [256], None


def tokenizer_json():
    return json.dumps(byte_level_tokenizer(TOKENS, bytes_at=0))


def ask_used(tokenizer):
    grammar = compile_json_schema(tokenizer, '{"type": "object", "properties": {"é": {"type": "string"}, "name": {"type": "string"}}, "required": ["name"]}')
    m0 = new_matcher(grammar, MATCHER_STOP_IDS)
    feed(accept, m0, [123, 34, 195, 169, 34, 58, 34])  # '{' '"' b'\xc3' b'\xa9' '"' ':' '"'
    mask(m0, SIZE)
    rollback(m0, 7)
    feed(accept, m0, [123, 34, 110, 97, 109, 101, 34, 58, 34])  # '{' '"' 'n' 'a' 'm' 'e' '"' ':' '"'
    return 257 in allowed(mask(m0, SIZE))


def ask_fresh(tokenizer):
    grammar = compile_json_schema(tokenizer, '{"type": "object", "properties": {"é": {"type": "string"}, "name": {"type": "string"}}, "required": ["name"]}')
    m0 = new_matcher(grammar, MATCHER_STOP_IDS)
    feed(accept, m0, [123, 34, 110, 97, 109, 101, 34, 58, 34])  # '{' '"' 'n' 'a' 'm' 'e' '"' ':' '"'
    return 257 in allowed(mask(m0, SIZE))


def check_that_it_works(tokenizer):
    """Or the fault would seem gone from a build that refuses everything."""
    new_matcher(compile_json_schema(tokenizer, '{"type": "object", "properties": {"é": {"type": "string"}, "name": {"type": "string"}}, "required": ["name"]}'), MATCHER_STOP_IDS)
    matcher, tokens = new_matcher(compile_json_schema(tokenizer, '{"type": "boolean"}'), MATCHER_STOP_IDS), [116]
    if not (allowed(mask(matcher, SIZE)) >= set(tokens) and in_turn(accept, matcher, tokens) == len(tokens)):
        raise RuntimeError("it fails even on a plain constraint, so this shows nothing")


def main():
    tokenizer = load_tokenizer(tokenizer_json(), SIZE, EOS, TOKENIZER_STOP_IDS)
    used = ask_used(tokenizer)
    fresh = ask_fresh(tokenizer)
    print(f"{used = }, {fresh = }")
    conforms = used == fresh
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


def mask(matcher: Any, size: int) -> bytes:
    """What fill_next_token_bitmask does, without needing NumPy."""
    bitmask = array.array("i", [-1] * ((size + 31) // 32))
    matcher.unsafe_compute_mask_ptr(bitmask.buffer_info()[0], 4 * len(bitmask))
    return bytes(checked(matcher, bitmask))


def rollback(matcher: Any, count: int) -> None:
    checked(matcher, matcher.rollback(count))


# ---- Helpers ----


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


def feed(accept: Callable[[Any, int], bool], matcher: Any, tokens: list[int]) -> None:
    """Tokens that only lead up to the question."""
    if in_turn(accept, matcher, tokens) < len(tokens):
        raise RefusedOnTheWay(f"it now refuses {tokens}, so this shows nothing")


def allowed(mask: bytes) -> set[int]:
    return {i for i in range(8 * len(mask)) if mask[i // 8] >> (i % 8) & 1}


sys.exit(main())
