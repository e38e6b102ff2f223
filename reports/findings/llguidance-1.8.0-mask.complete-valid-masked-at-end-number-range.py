# llguidance 1.8.0 violates mask.complete (MUST).
#
# Constraint: json schema {"type": "number", "minimum": -1.25}
# Stop ids:   special '</s>' (256); told to the tokenizer
# Expected:   '-1.2' can be produced, since it is valid
# Observed:   after '-1.2' the mask lacks '</s>' (256)
# It needs:   the stop after the output; the type `number`; a minimum or a maximum
# Witness:    An independent judge (`jsonschema`) finds '-1.2' valid.
# Remedy:     Widen the grammar that this construct compiles to, or refuse the constraint.
#
# This script exits 1 while the fault is there, 0 once it is fixed, and 2 if it cannot run.

from __future__ import annotations

import array
import json
import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

sys.excepthook = lambda *error: (sys.__excepthook__(*error), sys.exit(2))

from llguidance import LLMatcher, LLTokenizer

# ---- The case ----

# With the 256 single bytes as ids 0 to 255.
TOKENS = [
    ('</s>', 'special'),  # 256
]
SIZE, EOS = 257, 256
TOKENIZER_STOP_IDS, MATCHER_STOP_IDS = [256], None


def tokenizer_json():
    return json.dumps(byte_level_tokenizer(TOKENS, bytes_at=0))


def ask_faulty(tokenizer):
    grammar = compile_json_schema(tokenizer, '{"type": "number", "minimum": -1.25}')
    tokens = [45, 49, 46, 50, 256]  # '-' '1' '.' '2' '</s>' (256)
    decoded = decode(mask, accept, new_matcher(without_forcing(grammar), MATCHER_STOP_IDS), SIZE, tokens)
    print(f"{len(tokens) = }, {decoded.allowed = }, {decoded.taken = }")
    return decoded.allowed < 5


def check_that_it_works(tokenizer):
    """Or the fault would seem gone from a build that refuses everything."""
    new_matcher(compile_json_schema(tokenizer, '{"type": "number", "minimum": -1.25}'), MATCHER_STOP_IDS)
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


def load_tokenizer(tokenizer_json: str, size: int, eos: int, stop_ids: list[int] | None) -> Any:
    """The call that llguidance.hf.from_tokenizer makes."""
    told = stop_ids or [eos]
    return LLTokenizer(tokenizer_json, n_vocab=size, eos_token=told if told[1:] else told[0])


def compile_json_schema(tokenizer: Any, schema: str) -> Any:
    return tokenizer, LLMatcher.grammar_from_json_schema(schema)


def without_forcing(grammar: Any) -> Any:
    """The option exists only in Lark, so a JSON schema goes inside a grammar of one rule."""
    tokenizer, text = grammar
    if re.match(r'{ ?"grammars"', text):
        inner = json.loads(text)["grammars"][0]
        text = inner.get("lark_grammar") or f"start: %json {json.dumps(inner['json_schema'])}"
    return tokenizer, '%llguidance {"no_forcing": true}\n' + text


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
