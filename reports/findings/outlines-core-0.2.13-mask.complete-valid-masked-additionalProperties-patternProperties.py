# outlines-core 0.2.13 violates mask.complete (MUST).
#
# Constraint: json schema {"type": "object", "patternProperties": {"^.$": {"type": "boolean"}},
#             "additionalProperties": {"type": "null"}}
# Stop ids:   special '<|im_end|>' (256); told to the tokenizer
# Expected:   '{"a":false}' can be produced, since it is valid
# Observed:   after '{"a":' the mask lacks 'f' (102)
# It needs:   the keyword `additionalProperties`; the keyword `patternProperties`
# Witness:    An independent judge (`jsonschema`) finds '{"a":false}' valid.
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

from outlines_core import Guide, Index, Vocabulary
from outlines_core.json_schema import build_regex_from_schema

# ---- The case ----

# With the 256 single bytes as ids 0 to 255.
TOKENS = [
    ('<|im_end|>', 'special'),  # 256
]
SIZE, EOS = 257, 256
TOKENIZER_STOP_IDS, MATCHER_STOP_IDS = [256], None


def tokenizer_json():
    return json.dumps(byte_level_tokenizer(TOKENS, bytes_at=0))


def ask_faulty(tokenizer):
    grammar = compile_json_schema(tokenizer, '{"type": "object", "patternProperties": {"^.$": {"type": "boolean"}}, "additionalProperties": {"type": "null"}}')
    tokens = [123, 34, 97, 34, 58, 102, 97, 108, 115, 101, 125, 256]  # '{' '"' 'a' '"' ':' 'f' 'a' 'l' 's' 'e' '}' '<|im_end|>' (256)
    decoded = decode(mask, accept, new_matcher(grammar, MATCHER_STOP_IDS), SIZE, tokens)
    print(f"{len(tokens) = }, {decoded.allowed = }, {decoded.taken = }")
    return decoded.allowed < 12


def check_that_it_works(tokenizer):
    """Or the fault would seem gone from a build that refuses everything."""
    new_matcher(compile_json_schema(tokenizer, '{"type": "object", "patternProperties": {"^.$": {"type": "boolean"}}, "additionalProperties": {"type": "null"}}'), MATCHER_STOP_IDS)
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


def piece_decoder(tokenizer: dict[str, Any]) -> Callable[[str], bytes]:
    decoder = tokenizer["decoder"]
    if decoder["type"] == "ByteLevel":
        kept = [byte for byte in range(256) if chr(byte).isprintable() and byte != 32]
        moved = [byte for byte in range(256) if byte not in kept]
        table = {256 + index: byte for index, byte in enumerate(moved)}
        return lambda piece: piece.translate(table).encode("latin-1")
    if {"type": "ByteFallback"} in decoder.get("decoders", []):
        return lambda piece: (
            bytes.fromhex(piece[3:5])
            if re.fullmatch("<0x..>", piece)
            else piece.replace("▁", " ").encode()
        )
    raise NotImplementedError("its loader reads only byte-level and byte-fallback tokenizers")


def load_tokenizer(tokenizer_json: str, size: int, eos: int, stop_ids: list[int] | None) -> Any:
    """Built as Vocabulary.from_pretrained builds it, since that takes only hub ids.

    That is: the added tokens that are not special, and all of the model's own table, special or
    not. So from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct").get("<|im_start|>") is [1].
    """
    tokenizer, stop = json.loads(tokenizer_json), stop_ids[0] if stop_ids else eos
    decode, table = piece_decoder(tokenizer), tokenizer["model"]["vocab"]
    texts = [
        (t["content"].encode(), t["id"]) for t in tokenizer["added_tokens"] if not t["special"]
    ]
    texts += [(decode(piece), token) for piece, token in table.items()]
    vocabulary = Vocabulary(stop, {})
    for text, token in texts:
        if token != stop:
            vocabulary.insert(text, token)
    return vocabulary


def compile_json_schema(vocabulary: Any, schema: str) -> Any:
    try:
        pattern = build_regex_from_schema(schema)
    except TypeError as error:  # how it refuses text that it cannot parse
        raise ValueError(error) from error
    return Index(pattern, vocabulary)


def new_matcher(index: Any, stop_ids: None) -> Any:
    return Guide(index)


def accept(guide: Any, token: int) -> bool:
    try:
        guide.advance(token, return_tokens=False)
    except ValueError:  # how it refuses a token
        return False
    return True


def mask(guide: Any, size: int) -> bytes:
    bitmask = array.array("i", [-1] * ((size + 31) // 32))
    guide.write_mask_into(bitmask.buffer_info()[0], len(bitmask), bitmask.itemsize)
    return bytes(bitmask)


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
