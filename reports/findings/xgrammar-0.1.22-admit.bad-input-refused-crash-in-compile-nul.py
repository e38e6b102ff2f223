# xgrammar 0.1.22 violates admit.bad-input-refused (MUST).
#
# Constraint: regex \x00
# Stop ids:   special '</s>' (256); told to the tokenizer
# Expected:   an answer, or an ordinary error
# Observed:   loading and compiling was killed by signal 11 (Segmentation fault)
# It needs:   a call to compile; a NUL in the constraint
# Witness:    The process did the same when the case was run again.
# Remedy:     Check the input, and bound the depth of each recursion over it.
#
# This script exits 1 while the fault is there, 0 once it is fixed, and 2 if it cannot run.

from __future__ import annotations

import json
import os
import re
import resource
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.excepthook = lambda *error: (sys.__excepthook__(*error), sys.exit(2))

import xgrammar as xgr
from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast

# ---- The case ----

# With the 256 single bytes as ids 0 to 255.
TOKENS = [
    ('</s>', 'special'),  # 256
]
SIZE, EOS = 257, 256
TOKENIZER_STOP_IDS, MATCHER_STOP_IDS = [256], None


def tokenizer_json():
    return json.dumps(byte_fallback_tokenizer(TOKENS, bytes_at=0))


def ask_trial(tokenizer):
    grammar = compile_regex(tokenizer, '\x00')


def main():
    text = tokenizer_json()
    conforms = survives(
        lambda: ask_trial(load_tokenizer(text, SIZE, EOS, TOKENIZER_STOP_IDS)),
        seconds=30.0,
        memory=2147483648,
    )
    print("The fault is gone." if conforms else "The fault is present.")
    return 0 if conforms else 1


# ---- The calls into the backend ----


def load_tokenizer(tokenizer_json: str, size: int, eos: int, stop_ids: list[int] | None) -> Any:
    backend = Tokenizer.from_str(tokenizer_json)
    hf = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=backend.id_to_token(eos))
    return xgr.TokenizerInfo.from_huggingface(hf, vocab_size=size, stop_token_ids=stop_ids)


def compiler(tokenizer: Any) -> Any:
    return xgr.GrammarCompiler(tokenizer, max_threads=1)


def compile_regex(tokenizer: Any, pattern: str) -> Any:
    return compiler(tokenizer).compile_regex(pattern)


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
