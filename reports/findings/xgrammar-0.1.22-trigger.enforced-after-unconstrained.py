# xgrammar 0.1.22 violates trigger.enforced-after (MUST).
#
# Constraint: legacy tags {"structures": [{"begin": "<ff", "schema": {"type": "string"}, "end":
#             "a"}], "triggers": ["<"]}
# Stop ids:   special '<|im_end|>' (422); told to the tokenizer
# Expected:   after '<ff"', '"i' (258) is ruled out, since the tag that the trigger opens cannot
#             go on that way
# Observed:   the mask allows it
# Witness:    The target cannot go on with '<ff""i', which its masks allow.
# Remedy:     Search for triggers in the byte stream with an automaton that falls back to the
#             longest partial match, and check the rest of the token that ends one.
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
    ('"b":Ġ[1', 'ordinary'),  # 256
    ('","id":', 'ordinary'),  # 257
    ('"i', 'ordinary'),  # 258
    ('Ċfed', 'ordinary'),  # 259
    ('Ċhgbc', 'ordinary'),  # 260
    ('Ċgĉ', 'ordinary'),  # 261
    ('Ċgc', 'ordinary'),  # 262
    ('Ċfchc', 'ordinary'),  # 263
    ('Ċeĉ', 'ordinary'),  # 264
    ('Ċgg', 'ordinary'),  # 265
    ('Ċĉdfc', 'ordinary'),  # 266
    ('Ċeee', 'ordinary'),  # 267
    ('Ċadf', 'ordinary'),  # 268
    ('Ċgb', 'ordinary'),  # 269
    ('Ċfe', 'ordinary'),  # 270
    ('Ċff', 'ordinary'),  # 271
    ('Ċgae', 'ordinary'),  # 272
    ('Ċcha', 'ordinary'),  # 273
    ('Ċcg', 'ordinary'),  # 274
    ('Ċeeĉf', 'ordinary'),  # 275
    ('Ċdedc', 'ordinary'),  # 276
    ('Ċfbcg', 'ordinary'),  # 277
    ('Ċad', 'ordinary'),  # 278
    ('Ċacg', 'ordinary'),  # 279
    ('Ċgca', 'ordinary'),  # 280
    ('Ċcaf', 'ordinary'),  # 281
    ('Ċĉabb', 'ordinary'),  # 282
    ('Ċgbhb', 'ordinary'),  # 283
    ('Ċcfhf', 'ordinary'),  # 284
    ('Ċbgdd', 'ordinary'),  # 285
    ('Ċddĉ', 'ordinary'),  # 286
    ('Ċhaef', 'ordinary'),  # 287
    ('Ċfh', 'ordinary'),  # 288
    ('Ċaghd', 'ordinary'),  # 289
    ('Ċbcba', 'ordinary'),  # 290
    ('Ċddc', 'ordinary'),  # 291
    ('Ċbh', 'ordinary'),  # 292
    ('Ċdĉhh', 'ordinary'),  # 293
    ('Ċcĉgĉ', 'ordinary'),  # 294
    ('Ċbcaa', 'ordinary'),  # 295
    ('Ċegfd', 'ordinary'),  # 296
    ('Ċĉhf', 'ordinary'),  # 297
    ('Ċab', 'ordinary'),  # 298
    ('Ċbeb', 'ordinary'),  # 299
    ('Ċbhfc', 'ordinary'),  # 300
    ('Ċĉeb', 'ordinary'),  # 301
    ('Ċdeha', 'ordinary'),  # 302
    ('Ċhdag', 'ordinary'),  # 303
    ('Ċdagh', 'ordinary'),  # 304
    ('Ċggg', 'ordinary'),  # 305
    ('Ċea', 'ordinary'),  # 306
    ('Ċgcfa', 'ordinary'),  # 307
    ('Ċfecd', 'ordinary'),  # 308
    ('Ċaae', 'ordinary'),  # 309
    ('Ċĉda', 'ordinary'),  # 310
    ('Ċdd', 'ordinary'),  # 311
    ('Ċgaba', 'ordinary'),  # 312
    ('Ċfcec', 'ordinary'),  # 313
    ('Ċfeaa', 'ordinary'),  # 314
    ('Ċgfeg', 'ordinary'),  # 315
    ('Ċdaag', 'ordinary'),  # 316
    ('Ċĉc', 'ordinary'),  # 317
    ('Ċeĉbg', 'ordinary'),  # 318
    ('Ċbg', 'ordinary'),  # 319
    ('Ċaaĉ', 'ordinary'),  # 320
    ('Ċah', 'ordinary'),  # 321
    ('Ċĉf', 'ordinary'),  # 322
    ('Ċchg', 'ordinary'),  # 323
    ('Ċcga', 'ordinary'),  # 324
    ('Ċdc', 'ordinary'),  # 325
    ('Ċbĉf', 'ordinary'),  # 326
    ('Ċgd', 'ordinary'),  # 327
    ('Ċdcb', 'ordinary'),  # 328
    ('Ċhhb', 'ordinary'),  # 329
    ('Ċgaĉa', 'ordinary'),  # 330
    ('Ċbhce', 'ordinary'),  # 331
    ('Ċĉdcd', 'ordinary'),  # 332
    ('Ċcd', 'ordinary'),  # 333
    ('Ċcffĉ', 'ordinary'),  # 334
    ('Ċhĉbg', 'ordinary'),  # 335
    ('Ċbhaa', 'ordinary'),  # 336
    ('Ċhĉgh', 'ordinary'),  # 337
    ('Ċaeeĉ', 'ordinary'),  # 338
    ('Ċbc', 'ordinary'),  # 339
    ('Ċbf', 'ordinary'),  # 340
    ('Ċefhĉ', 'ordinary'),  # 341
    ('Ċhegĉ', 'ordinary'),  # 342
    ('Ċcbah', 'ordinary'),  # 343
    ('Ċfca', 'ordinary'),  # 344
    ('Ċfb', 'ordinary'),  # 345
    ('Ċddha', 'ordinary'),  # 346
    ('Ċdĉ', 'ordinary'),  # 347
    ('Ċabd', 'ordinary'),  # 348
    ('Ċae', 'ordinary'),  # 349
    ('Ċĉgc', 'ordinary'),  # 350
    ('Ċĉgh', 'ordinary'),  # 351
    ('Ċfa', 'ordinary'),  # 352
    ('Ċeg', 'ordinary'),  # 353
    ('Ċcagh', 'ordinary'),  # 354
    ('Ċhf', 'ordinary'),  # 355
    ('Ċca', 'ordinary'),  # 356
    ('Ċgĉa', 'ordinary'),  # 357
    ('Ċhĉe', 'ordinary'),  # 358
    ('Ċehĉ', 'ordinary'),  # 359
    ('Ċffgĉ', 'ordinary'),  # 360
    ('Ċĉcdb', 'ordinary'),  # 361
    ('Ċhĉ', 'ordinary'),  # 362
    ('Ċec', 'ordinary'),  # 363
    ('Ċccah', 'ordinary'),  # 364
    ('Ċdhhĉ', 'ordinary'),  # 365
    ('Ċfĉfd', 'ordinary'),  # 366
    ('Ċge', 'ordinary'),  # 367
    ('Ċgffg', 'ordinary'),  # 368
    ('Ċddbb', 'ordinary'),  # 369
    ('Ċfceh', 'ordinary'),  # 370
    ('Ċĉdbd', 'ordinary'),  # 371
    ('Ċcgc', 'ordinary'),  # 372
    ('Ċehg', 'ordinary'),  # 373
    ('Ċbded', 'ordinary'),  # 374
    ('Ċef', 'ordinary'),  # 375
    ('Ċbd', 'ordinary'),  # 376
    ('Ċbdf', 'ordinary'),  # 377
    ('Ċgeĉe', 'ordinary'),  # 378
    ('Ċbĉh', 'ordinary'),  # 379
    ('Ċddec', 'ordinary'),  # 380
    ('Ċdca', 'ordinary'),  # 381
    ('Ċbdc', 'ordinary'),  # 382
    ('Ċfded', 'ordinary'),  # 383
    ('Ċfĉb', 'ordinary'),  # 384
    ('Ċgĉĉ', 'ordinary'),  # 385
    ('Ċcabf', 'ordinary'),  # 386
    ('Ċee', 'ordinary'),  # 387
    ('Ċcb', 'ordinary'),  # 388
    ('Ċaf', 'ordinary'),  # 389
    ('Ċedaĉ', 'ordinary'),  # 390
    ('Ċchef', 'ordinary'),  # 391
    ('Ċgaae', 'ordinary'),  # 392
    ('Ċhgh', 'ordinary'),  # 393
    ('Ċĉcfe', 'ordinary'),  # 394
    ('Ċafg', 'ordinary'),  # 395
    ('Ċĉeĉ', 'ordinary'),  # 396
    ('Ċeac', 'ordinary'),  # 397
    ('Ċcabd', 'ordinary'),  # 398
    ('Ċĉcce', 'ordinary'),  # 399
    ('Ċadg', 'ordinary'),  # 400
    ('Ċbbg', 'ordinary'),  # 401
    ('Ċcge', 'ordinary'),  # 402
    ('Ċĉafg', 'ordinary'),  # 403
    ('Ċhc', 'ordinary'),  # 404
    ('Ċdacf', 'ordinary'),  # 405
    ('Ċgge', 'ordinary'),  # 406
    ('Ċĉgĉ', 'ordinary'),  # 407
    ('Ċhfc', 'ordinary'),  # 408
    ('Ċfĉ', 'ordinary'),  # 409
    ('Ċadĉ', 'ordinary'),  # 410
    ('Ċĉgd', 'ordinary'),  # 411
    ('Ċbad', 'ordinary'),  # 412
    ('Ċfc', 'ordinary'),  # 413
    ('Ċgfbf', 'ordinary'),  # 414
    ('Ċchd', 'ordinary'),  # 415
    ('Ċfĉcc', 'ordinary'),  # 416
    ('Ċchdf', 'ordinary'),  # 417
    ('Ċdha', 'ordinary'),  # 418
    ('Ċĉdd', 'ordinary'),  # 419
    ('Ċaĉg', 'ordinary'),  # 420
    ('Ċgcf', 'ordinary'),  # 421
    ('<|im_end|>', 'special'),  # 422
]
SIZE, EOS = 438, 422
TOKENIZER_STOP_IDS, MATCHER_STOP_IDS = [422], None


def tokenizer_json():
    return json.dumps(byte_level_tokenizer(TOKENS, bytes_at=0))


def ask_is_allowed(tokenizer):
    grammar = compile_legacy_tags(tokenizer, '{"structures": [{"begin": "<ff", "schema": {"type": "string"}, "end": "a"}], "triggers": ["<"]}')
    m0 = new_matcher(grammar, MATCHER_STOP_IDS)
    feed(accept, m0, [60, 102, 102, 34])  # '<' 'f' 'f' '"'
    return 258 in allowed(mask(m0, SIZE))


def check_that_it_works(tokenizer):
    """Or the fault would seem gone from a build that refuses everything."""
    new_matcher(compile_legacy_tags(tokenizer, '{"structures": [{"begin": "<ff", "schema": {"type": "string"}, "end": "a"}], "triggers": ["<"]}'), MATCHER_STOP_IDS)
    matcher, tokens = new_matcher(compile_legacy_tags(tokenizer, '{"structures": [{"begin": "<f>", "schema": {"type": "object", "properties": {"a": {"type": "boolean"}}, "required": ["a"]}, "end": "</f>"}], "triggers": ["<f"]}'), MATCHER_STOP_IDS), [97]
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


def load_tokenizer(tokenizer_json: str, size: int, eos: int, stop_ids: list[int] | None) -> Any:
    backend = Tokenizer.from_str(tokenizer_json)
    hf = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=backend.id_to_token(eos))
    return xgr.TokenizerInfo.from_huggingface(hf, vocab_size=size, stop_token_ids=stop_ids)


def compiler(tokenizer: Any) -> Any:
    return xgr.GrammarCompiler(tokenizer, max_threads=1)


def compile_legacy_tags(tokenizer: Any, tags: str) -> Any:
    request = json.loads(tags)
    items = [xgr.StructuralTagItem(**item) for item in request["structures"]]
    return compiler(tokenizer).compile_structural_tag(items, request["triggers"])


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
