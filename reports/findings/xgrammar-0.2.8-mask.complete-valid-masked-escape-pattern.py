# xgrammar 0.2.8 violates mask.complete (MUST).
#
# Constraint: json schema {"type": "string", "pattern": "^.$"}
# Stop ids:   special '<eos>' (256); told to the tokenizer
# Expected:   '"\\""' can be produced, since it is valid
# Observed:   after '"' the mask lacks '\\' (92)
# It needs:   an escape in a JSON string; the keyword `pattern`
# Witness:    An independent judge (`jsonschema`) finds '"\\""' valid.
# Remedy:     Widen the grammar that this construct compiles to, or refuse the constraint.
#
# This script exits 1 while the fault is there, 0 once it is fixed, and 2 if it cannot run.

from __future__ import annotations

import inspect
import json
import re
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

sys.excepthook = lambda *error: (sys.__excepthook__(*error), sys.exit(2))

import xgrammar as xgr
from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast

# ---- The case ----

# With the 256 single bytes as ids 0 to 255.
TOKENS = [
    ('<eos>', 'special'),  # 256
]
SIZE, EOS = 257, 256
TOKENIZER_STOP_IDS, MATCHER_STOP_IDS = [256], None


def tokenizer_json():
    return json.dumps(byte_level_tokenizer(TOKENS, bytes_at=0))


def ask_faulty(tokenizer):
    grammar = compile_json_schema(tokenizer, '{"type": "string", "pattern": "^.$"}')
    tokens = [34, 92, 34, 34, 256]  # '"' '\\' '"' '"' '<eos>' (256)
    decoded = decode(mask, accept, new_matcher(grammar, MATCHER_STOP_IDS), SIZE, tokens)
    print(f"{len(tokens) = }, {decoded.allowed = }, {decoded.taken = }")
    return decoded.allowed < 5


def check_that_it_works(tokenizer):
    """Or the fault would seem gone from a build that refuses everything."""
    new_matcher(compile_json_schema(tokenizer, '{"type": "string", "pattern": "^.$"}'), MATCHER_STOP_IDS)
    matcher, tokens = new_matcher(compile_json_schema(tokenizer, '{"type": "boolean"}'), MATCHER_STOP_IDS), [116]
    if not (allowed(mask(matcher, SIZE)) >= set(tokens) and in_turn(accept, matcher, tokens) == len(tokens)):
        raise RuntimeError("it fails even on a plain constraint, so this shows nothing")


def main():
    tokenizer = load_tokenizer(tokenizer_json(), SIZE, EOS, TOKENIZER_STOP_IDS)
    faulty = outcome(ask_faulty, tokenizer, on_error=False)
    print(f"{faulty = }")
    conforms = not faulty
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


REPORT = "the error itself"  # what an error counts as, where its text is the evidence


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


class Decoded(NamedTuple):
    masks: list[bytes]  # before each token, up to the first that was refused
    allowed: int  # how many tokens were each in their mask, before one was not
    taken: int  # how many were accepted
    error: str | None


def decode(
    mask: Callable[[Any, int], bytes],
    accept: Callable[[Any, int], bool],
    matcher: Any,
    size: int,
    tokens: list[int],
) -> Decoded:
    """Ask for a mask and accept a token, in turn, as an engine does."""
    masks, taken, error = [], 0, None
    try:
        for token in tokens:
            masks.append(mask(matcher, size))
            if not accept(matcher, token):
                break
            taken += 1
    except (RuntimeError, ValueError) as raised:
        error = describe_error(raised)
    lacking = (i for i, bits in enumerate(masks) if not bits[tokens[i] // 8] >> tokens[i] % 8 & 1)
    return Decoded(masks, next(lacking, len(masks)), taken, error)


def describe_error(error: BaseException) -> str:
    first_line, *rest = str(error).strip().split("\n")
    if first_line.endswith(":"):  # Rust's regex errors say what is wrong further down
        first_line += next((line[6:] for line in rest if line.startswith("error:")), "")
    return f"{type(error).__name__}: {timeless(first_line)[:300]}"


def timeless(text: str) -> str:
    """Without a log's time of day, so that two runs read the same."""
    return re.sub(r"\[\d\d:\d\d:\d\d\] ", "", text).strip()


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
