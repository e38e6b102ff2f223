# seeded:TailBitsSet 1.0 violates special.tail-bits-clear (SHOULD).
#
# Constraint: json schema {"type": "string"}
# Stop ids:   special '<eos>' (256); told to the tokenizer
# Expected:   after '', bits from 257 on are 0, since the vocabulary has 257 ids
# Observed:   31 of those 31 bits are set
# Witness:    The tokenizer itself says what that id is. No reference is involved.
# Remedy:     Clear the unused bits of the mask's last word.
#
# This script exits 1 while the fault is there, 0 once it is fixed, and 2 if it cannot run.

from __future__ import annotations

import json
import select
import sys
from typing import Any

sys.excepthook = lambda *error: (sys.__excepthook__(*error), sys.exit(2))

import correct
import faults
import kernel_faults
import unruly
import variants

# ---- The case ----

# With the 256 single bytes as ids 0 to 255.
TOKENS = [
    ('<eos>', 'special'),  # 256
]
SIZE, EOS = 257, 256
TOKENIZER_STOP_IDS, MATCHER_STOP_IDS = [256], None


def tokenizer_json():
    return json.dumps(byte_level_tokenizer(TOKENS, bytes_at=0))


def ask_stray_bits(tokenizer):
    grammar = compile_json_schema(tokenizer, '{"type": "string"}')
    m0 = new_matcher(grammar, MATCHER_STOP_IDS)
    return sorted(bit for bit in allowed(mask(m0, SIZE)) if bit >= 257)


def main():
    select('TailBitsSet')
    tokenizer = load_tokenizer(tokenizer_json(), SIZE, EOS, TOKENIZER_STOP_IDS)
    stray_bits = ask_stray_bits(tokenizer)
    print(f"{stray_bits = }")
    conforms = not stray_bits
    print("The fault is gone." if conforms else "The fault is present.")
    return 0 if conforms else 1


# ---- The calls into the backend ----


CHOSEN = [correct.Matcher]


def select(variant):
    modules = faults, kernel_faults, unruly, variants
    CHOSEN[0] = {name: each for m in modules for name, each in vars(m).items()}[variant]
    if "apply_mask" not in vars(CHOSEN[0]):  # sampling imports torch, which takes seconds
        globals().pop("apply_mask", None)


def load_tokenizer(tokenizer_json, size, eos, stop_ids):
    return correct.load(tokenizer_json, size, eos, stop_ids)


def compiler(kind):
    return lambda tokenizer, text: correct.Grammar(CHOSEN[0], tokenizer, kind, text)


compile_json_schema = compiler("json_schema")


def new_matcher(grammar, stop_ids):
    return CHOSEN[0](grammar, stop_ids)


def mask(matcher, size):
    return matcher.mask()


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


def allowed(mask: bytes) -> set[int]:
    return {i for i in range(8 * len(mask)) if mask[i // 8] >> (i % 8) & 1}


sys.exit(main())
