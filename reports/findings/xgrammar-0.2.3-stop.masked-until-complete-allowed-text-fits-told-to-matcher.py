# xgrammar 0.2.3 violates stop.masked-until-complete (MUST).
#
# Constraint: json schema {"type": "string"}
# Stop ids:   special '<|endoftext|>' (306), special '<|im_start|>' (307); told to the matcher
# Expected:   stop id '<|im_start|>' (307) is masked, since the output '"' is incomplete
# Observed:   the mask allows it
# It needs:   a token whose text would be legal here; stop ids given to the matcher, not the
#             tokenizer
# Witness:    An independent judge (`jsonschema`) finds '"' invalid.
# Remedy:     Never match a stop id by its text: clear its bit, and refuse it, until the output is
#             complete.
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
    ('Ċfa', 'ordinary'),  # 256
    ('Ċĉgbb', 'ordinary'),  # 257
    ('Ċfeca', 'ordinary'),  # 258
    ('Ċgh', 'ordinary'),  # 259
    ('Ċfhdf', 'ordinary'),  # 260
    ('Ċahg', 'ordinary'),  # 261
    ('Ċccf', 'ordinary'),  # 262
    ('Ċchf', 'ordinary'),  # 263
    ('Ċfcgĉ', 'ordinary'),  # 264
    ('Ċgehĉ', 'ordinary'),  # 265
    ('Ċfĉc', 'ordinary'),  # 266
    ('Ċĉĉhc', 'ordinary'),  # 267
    ('Ċaee', 'ordinary'),  # 268
    ('Ċhbfa', 'ordinary'),  # 269
    ('Ċbehf', 'ordinary'),  # 270
    ('Ċcbf', 'ordinary'),  # 271
    ('Ċhfc', 'ordinary'),  # 272
    ('Ċgdb', 'ordinary'),  # 273
    ('Ċedd', 'ordinary'),  # 274
    ('Ċbge', 'ordinary'),  # 275
    ('Ċĉcd', 'ordinary'),  # 276
    ('Ċehad', 'ordinary'),  # 277
    ('Ċĉbbb', 'ordinary'),  # 278
    ('Ċĉĉg', 'ordinary'),  # 279
    ('Ċhhg', 'ordinary'),  # 280
    ('Ċfg', 'ordinary'),  # 281
    ('Ċge', 'ordinary'),  # 282
    ('Ċaf', 'ordinary'),  # 283
    ('Ċdh', 'ordinary'),  # 284
    ('Ċceb', 'ordinary'),  # 285
    ('Ċhdĉa', 'ordinary'),  # 286
    ('Ċaĉf', 'ordinary'),  # 287
    ('Ċghea', 'ordinary'),  # 288
    ('Ċhdf', 'ordinary'),  # 289
    ('Ċac', 'ordinary'),  # 290
    ('Ċef', 'ordinary'),  # 291
    ('Ċfgb', 'ordinary'),  # 292
    ('Ċccĉ', 'ordinary'),  # 293
    ('Ċgedd', 'ordinary'),  # 294
    ('Ċgeĉ', 'ordinary'),  # 295
    ('Ċgĉ', 'ordinary'),  # 296
    ('Ċda', 'ordinary'),  # 297
    ('Ċabhf', 'ordinary'),  # 298
    ('Ċĉgcf', 'ordinary'),  # 299
    ('Ċbe', 'ordinary'),  # 300
    ('Ċecd', 'ordinary'),  # 301
    ('Ċcdcg', 'ordinary'),  # 302
    ('Ċgeb', 'ordinary'),  # 303
    ('Ċbchg', 'ordinary'),  # 304
    ('Ċfbed', 'ordinary'),  # 305
    ('<|endoftext|>', 'special'),  # 306
    ('<|im_start|>', 'special'),  # 307
]
SIZE, EOS = 308, 306
TOKENIZER_STOP_IDS, MATCHER_STOP_IDS = None, [306, 307]


def tokenizer_json():
    return json.dumps(byte_level_tokenizer(TOKENS, bytes_at=0))


def ask_is_allowed(tokenizer):
    grammar = compile_json_schema(tokenizer, '{"type": "string"}')
    m0 = new_matcher(grammar, MATCHER_STOP_IDS)
    feed(accept, m0, [34])  # '"' (34)
    return 307 in allowed(mask(m0, SIZE))


def check_that_it_works(tokenizer):
    """Or the fault would seem gone from a build that refuses everything."""
    new_matcher(compile_json_schema(tokenizer, '{"type": "string"}'), MATCHER_STOP_IDS)
    matcher, tokens = new_matcher(compile_json_schema(tokenizer, '{"type": "boolean"}'), MATCHER_STOP_IDS), [116]
    if not (allowed(mask(matcher, SIZE)) >= set(tokens) and in_turn(accept, matcher, tokens) == len(tokens)):
        raise RuntimeError("it fails even on a plain constraint, so this shows nothing")


def main():
    tokenizer = load_tokenizer(tokenizer_json(), SIZE, EOS, TOKENIZER_STOP_IDS)
    is_allowed = ask_is_allowed(tokenizer)
    print(f"{is_allowed = }")
    conforms = not is_allowed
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


SCHEMA_OPTIONS = {"strict_mode": True}  # its default


def load_tokenizer(tokenizer_json: str, size: int, eos: int, stop_ids: list[int] | None) -> Any:
    backend = Tokenizer.from_str(tokenizer_json)
    hf = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=backend.id_to_token(eos))
    return xgr.TokenizerInfo.from_huggingface(hf, vocab_size=size, stop_token_ids=stop_ids)


def compiler(tokenizer: Any) -> Any:
    return xgr.GrammarCompiler(tokenizer, max_threads=1)


def compile_json_schema(tokenizer: Any, schema: str) -> Any:
    return compiler(tokenizer).compile_json_schema(schema, **SCHEMA_OPTIONS)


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
