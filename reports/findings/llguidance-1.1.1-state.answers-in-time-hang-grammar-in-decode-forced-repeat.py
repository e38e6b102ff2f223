# llguidance 1.1.1 violates state.answers-in-time (MUST).
#
# Constraint: ebnf root ::= r1 "a"\nr1 ::= "a"*
# Stop ids:   special '<|im_end|>' (256); told to the tokenizer
# Expected:   an answer, or an ordinary error
# Observed:   decode_forced gave no answer in 5 s
# It needs:   a grammar; a call to decode-forced; a repeat
# Witness:    The process did the same when the case was run again.
# Remedy:     Bound the work, and raise an ordinary error in place of the crash or the hang.
#
# This script exits 1 while the fault is there, 0 once it is fixed, and 2 if it cannot run.

from __future__ import annotations

import array
import json
import os
import re
import resource
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

sys.excepthook = lambda *error: (sys.__excepthook__(*error), sys.exit(2))

from llguidance import LLMatcher, LLTokenizer, grammar_from

# ---- The case ----

# With the 256 single bytes as ids 0 to 255.
TOKENS = [
    ('<|im_end|>', 'special'),  # 256
]
SIZE, EOS = 257, 256
TOKENIZER_STOP_IDS, MATCHER_STOP_IDS = [256], None


def tokenizer_json():
    return json.dumps(byte_level_tokenizer(TOKENS, bytes_at=0))


def ask_trial(tokenizer):
    grammar = compile_ebnf(tokenizer, 'root ::= r1 "a"\nr1 ::= "a"*')
    tokens = [97, 97, 256]  # 'a' 'a' '<|im_end|>' (256)
    decoded = decode(mask, accept, new_matcher(grammar, MATCHER_STOP_IDS), SIZE, tokens)
    print(f"{len(tokens) = }, {decoded.allowed = }, {decoded.taken = }")
    return decoded


def check_that_it_works(tokenizer):
    """Or the fault would seem gone from a build that refuses everything."""
    matcher, tokens = new_matcher(compile_ebnf(tokenizer, 'root ::= "a" | "b"'), MATCHER_STOP_IDS), [97]
    if not (allowed(mask(matcher, SIZE)) >= set(tokens) and in_turn(accept, matcher, tokens) == len(tokens)):
        raise RuntimeError("it fails even on a plain constraint, so this shows nothing")


def main():
    text = tokenizer_json()
    conforms = survives(
        lambda: ask_trial(load_tokenizer(text, SIZE, EOS, TOKENIZER_STOP_IDS)),
        seconds=30.0,
        memory=2147483648,
    )
    if conforms:
        check_that_it_works(load_tokenizer(text, SIZE, EOS, TOKENIZER_STOP_IDS))
    print("The fault is gone." if conforms else "The fault is present.")
    return 0 if conforms else 1


# ---- The calls into the backend ----


def load_tokenizer(tokenizer_json: str, size: int, eos: int, stop_ids: list[int] | None) -> Any:
    """The call that llguidance.hf.from_tokenizer makes."""
    told = stop_ids or [eos]
    return LLTokenizer(tokenizer_json, n_vocab=size, eos_token=told if told[1:] else told[0])


def compile_ebnf(tokenizer: Any, grammar: str) -> Any:
    return tokenizer, grammar_from("gbnf", grammar)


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


def cap_memory(headroom: int) -> None:
    """RLIMIT_AS would count address space that torch only reserves, and make it hang."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    status = Path("/proc/self/status")
    used = re.search(r"VmData:\s*(\d+) kB", status.read_text()) if status.exists() else None
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if used and soft == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (int(used[1]) * 1024 + headroom, hard))


def survives(trial: Callable[[], Any], seconds: float, memory: int) -> bool:
    """Run `trial` in a child process, where an ordinary error counts as an answer."""
    child = os.fork()
    if not child:
        cap_memory(memory)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            trial()
        except BaseException as error:
            print(f"it raised {error!r:.300}", flush=True)
            os._exit(isinstance(error, (MemoryError, SystemExit)))
        os._exit(0)
    return ended_well(child)


def ended_well(child: int) -> bool:
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    print("the child ended with", signal.strsignal(-status) if status < 0 else f"status {status}")
    return status == 0


sys.exit(main())
