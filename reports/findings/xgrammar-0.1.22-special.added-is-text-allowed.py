# xgrammar 0.1.22 violates special.added-is-text (SHOULD).
#
# Constraint: regex [^ -~]
# Stop ids:   special '</s>' (360); told to the tokenizer
# Expected:   after '', added token '[END]' (361) is masked, as its text is byte by byte
# Observed:   the mask allows it
# Witness:    The target's own answers show it. No reference is involved.
# Remedy:     Go by the tokenizer's `special` flag, not by the look of a token's text.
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
    ('END', 'ordinary'),  # 256
    ('▁b77', 'ordinary'),  # 257
    ('a▁', 'ordinary'),  # 258
    ('7', 'ordinary'),  # 259
    ('abb', 'ordinary'),  # 260
    ('▁7', 'ordinary'),  # 261
    ('7a▁', 'ordinary'),  # 262
    ('ab7', 'ordinary'),  # 263
    ('aa▁7', 'ordinary'),  # 264
    ('7b', 'ordinary'),  # 265
    ('▁▁7', 'ordinary'),  # 266
    ('aa▁', 'ordinary'),  # 267
    ('▁7a', 'ordinary'),  # 268
    ('<<', 'ordinary'),  # 269
    ('<><f', 'ordinary'),  # 270
    ('f>', 'ordinary'),  # 271
    ('<f', 'ordinary'),  # 272
    ('>f<>', 'ordinary'),  # 273
    ('><', 'ordinary'),  # 274
    ('<<f', 'ordinary'),  # 275
    ('f<f<', 'ordinary'),  # 276
    ('fff', 'ordinary'),  # 277
    ('>>', 'ordinary'),  # 278
    ('<>', 'ordinary'),  # 279
    ('<<<<', 'ordinary'),  # 280
    ('<ff', 'ordinary'),  # 281
    ('><>>', 'ordinary'),  # 282
    ('<ff<', 'ordinary'),  # 283
    ('<<><', 'ordinary'),  # 284
    ('<>f', 'ordinary'),  # 285
    ('ff>>', 'ordinary'),  # 286
    ('"[', 'ordinary'),  # 287
    ('{a{', 'ordinary'),  # 288
    ('<"f1', 'ordinary'),  # 289
    ('{f', 'ordinary'),  # 290
    ('>>{{', 'ordinary'),  # 291
    ('1f', 'ordinary'),  # 292
    ('["a', 'ordinary'),  # 293
    ('f[a', 'ordinary'),  # 294
    ('1>f', 'ordinary'),  # 295
    ('1ff', 'ordinary'),  # 296
    ('[a', 'ordinary'),  # 297
    ('<"', 'ordinary'),  # 298
    ('<[>[', 'ordinary'),  # 299
    ('>[>"', 'ordinary'),  # 300
    ('a>', 'ordinary'),  # 301
    ('>>[[', 'ordinary'),  # 302
    ('"<{[', 'ordinary'),  # 303
    ('<faf', 'ordinary'),  # 304
    ('<"<{', 'ordinary'),  # 305
    ('<>a>', 'ordinary'),  # 306
    ('<a1>', 'ordinary'),  # 307
    ('[a{', 'ordinary'),  # 308
    ('{f"f', 'ordinary'),  # 309
    ('ncti', 'ordinary'),  # 310
    ('ull,"b', 'ordinary'),  # 311
    (':"b"}«', 'ordinary'),  # 312
    ('12,-', 'ordinary'),  # 313
    ('[/', 'ordinary'),  # 314
    ('on>▁o', 'ordinary'),  # 315
    ('▁"', 'ordinary'),  # 316
    ('":▁', 'ordinary'),  # 317
    ('k', 'ordinary'),  # 318
    ('","', 'ordinary'),  # 319
    ('":', 'ordinary'),  # 320
    ('7.7', 'ordinary'),  # 321
    ('"b"}<', 'ordinary'),  # 322
    ('>{"', 'ordinary'),  # 323
    ('``', 'ordinary'),  # 324
    ('{"', 'ordinary'),  # 325
    ('ue,', 'ordinary'),  # 326
    ('end»▁o', 'ordinary'),  # 327
    ('L]▁', 'ordinary'),  # 328
    ('"b"', 'ordinary'),  # 329
    ('al', 'ordinary'),  # 330
    (':1}]', 'ordinary'),  # 331
    ('TOO', 'ordinary'),  # 332
    ('",""],', 'ordinary'),  # 333
    ('a":"', 'ordinary'),  # 334
    ('a":null', 'ordinary'),  # 335
    ('▁o', 'ordinary'),  # 336
    ('e":"ab', 'ordinary'),  # 337
    ('tion=g', 'ordinary'),  # 338
    (':"', 'ordinary'),  # 339
    ('a":"b"', 'ordinary'),  # 340
    ('"b":1}]', 'ordinary'),  # 341
    ('▁ok', 'ordinary'),  # 342
    ('true', 'ordinary'),  # 343
    ('o▁', 'ordinary'),  # 344
    ('"}```▁o', 'ordinary'),  # 345
    ('l_call', 'ordinary'),  # 346
    ('7,0],"a', 'ordinary'),  # 347
    ('"a"', 'ordinary'),  # 348
    ('on', 'ordinary'),  # 349
    ('b"', 'ordinary'),  # 350
    ('all>\n{', 'ordinary'),  # 351
    ('ll»{"', 'ordinary'),  # 352
    ('["', 'ordinary'),  # 353
    ('uncti', 'ordinary'),  # 354
    ('"}«e', 'ordinary'),  # 355
    ('.7', 'ordinary'),  # 356
    ('[{"a":"', 'ordinary'),  # 357
    ('["a","', 'ordinary'),  # 358
    ('a"', 'ordinary'),  # 359
    ('</s>', 'special'),  # 360
    ('[END]', 'added'),  # 361
]
SIZE, EOS = 362, 360
TOKENIZER_STOP_IDS, MATCHER_STOP_IDS = [360], None


def tokenizer_json():
    return json.dumps(byte_fallback_tokenizer(TOKENS, bytes_at=0))


def ask_accepted(tokenizer):
    grammar = compile_regex(tokenizer, '[^ -~]')
    m0 = new_matcher(grammar, MATCHER_STOP_IDS)
    return in_turn(accept, m0, [361]) == 1  # '[END]' (361)


def ask_in_mask(tokenizer):
    grammar = compile_regex(tokenizer, '[^ -~]')
    m0 = new_matcher(grammar, MATCHER_STOP_IDS)
    return 361 in allowed(mask(m0, SIZE))


def ask_as_bytes(tokenizer):
    grammar = compile_regex(tokenizer, '[^ -~]')
    m0 = new_matcher(grammar, MATCHER_STOP_IDS)
    return in_turn(accept, m0, [91, 69, 78, 68, 93]) == 5  # '[' 'E' 'N' 'D' ']'


def check_that_it_works(tokenizer):
    """Or the fault would seem gone from a build that refuses everything."""
    new_matcher(compile_regex(tokenizer, '[^ -~]'), MATCHER_STOP_IDS)
    matcher, tokens = new_matcher(compile_regex(tokenizer, 'a|b'), MATCHER_STOP_IDS), [97]
    if not (allowed(mask(matcher, SIZE)) >= set(tokens) and in_turn(accept, matcher, tokens) == len(tokens)):
        raise RuntimeError("it fails even on a plain constraint, so this shows nothing")


def main():
    tokenizer = load_tokenizer(tokenizer_json(), SIZE, EOS, TOKENIZER_STOP_IDS)
    accepted = outcome(ask_accepted, tokenizer, on_error=False)
    in_mask = ask_in_mask(tokenizer)
    as_bytes = ask_as_bytes(tokenizer)
    print(f"{accepted = }, {in_mask = }, {as_bytes = }")
    conforms = accepted == in_mask == as_bytes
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
