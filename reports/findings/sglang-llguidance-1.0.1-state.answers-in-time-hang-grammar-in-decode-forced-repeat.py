# sglang:llguidance 1.0.1 violates state.answers-in-time (MUST).
#
# Constraint: ebnf root ::= r1 "a"\nr1 ::= "a"*
# Stop ids:   special '<|im_end|>' (256); told to the tokenizer
# Expected:   an answer, or an ordinary error
# Observed:   decode_forced gave no answer in 5 s
# It needs:   a grammar; a call to decode-forced; a repeat
# Witness:    The process did the same when the case was run again.
# Blame:      The library. The bare llguidance 1.9.1 does the same.
# Remedy:     Bound the work, and raise an ordinary error in place of the crash or the hang.
#
# This script exits 1 while the fault is there, 0 once it is fixed, and 2 if it cannot run.

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import json
import os
import re
import resource
import select
import signal
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

sys.excepthook = lambda *error: (sys.__excepthook__(*error), sys.exit(2))

import transformers
from tokenizers import Tokenizer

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
    select('llguidance')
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


CHOSEN = {"backend": "xgrammar"}


def select(variant: str) -> None:
    if variant not in ("xgrammar", "llguidance"):
        raise ValueError("its variants are xgrammar and llguidance")
    CHOSEN["backend"] = variant


class NoVision(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """SGLang imports every model's configuration, and some of those import torchvision."""

    def find_spec(self, name: str, *_: Any) -> Any:
        wanted = name.partition(".")[0] == "torchvision"
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if wanted else None

    def create_module(self, spec: Any) -> Any:
        return mock.MagicMock(__name__=spec.name, __path__=[], __spec__=spec)

    def exec_module(self, module: Any) -> None: ...


@cache
def sglang(module: str) -> Any:
    if not transformers.utils.is_torchvision_available():  # which it then remembers
        sys.meta_path.append(NoVision())
    return importlib.import_module(f"sglang.{module}")


def load_tokenizer(tokenizer_json: str, size: int, eos: int, stop_ids: list[int] | None) -> Any:
    """As `create_grammar_backend` does."""
    inner, told = Tokenizer.from_str(tokenizer_json), stop_ids or [eos]
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, eos_token=inner.id_to_token(eos)
    )
    module = sglang(f"srt.constrained.{CHOSEN['backend']}_backend")
    if CHOSEN["backend"] == "xgrammar":
        return module.XGrammarGrammarBackend(tokenizer, size, model_eos_token_ids=told), tokenizer
    return module.GuidanceBackend(tokenizer, n_vocab=size, eos_token_ids=told), tokenizer


def cache_key(kind: str, text: str) -> tuple[str, str]:
    if kind == "choice":
        raise NotImplementedError("its API has no choice")
    if kind == "legacy_tags":
        text = json.dumps({"type": "structural_tag", **json.loads(text)})
    name = {"json_schema": "json", "regex": "regex", "ebnf": "ebnf", "lark": "ebnf"}
    return name.get(kind, "structural_tag"), text


def checked(grammar: Any) -> Any:
    if isinstance(grammar, sglang("srt.constrained.base_grammar_backend").InvalidGrammarObject):
        raise ValueError(grammar.error_message)
    return grammar


def compiler(kind: str) -> Any:
    return lambda loaded, text: checked(
        loaded[0]._init_value_dispatch(cache_key(kind, text), False)
    )


compile_ebnf = compiler("ebnf")


def new_matcher(grammar: Any, stop_ids: None) -> Any:
    return grammar.copy()  # as its cache does


def accept(matcher: Any, token: int) -> bool:
    try:
        matcher.accept_token(token)
    except ValueError as error:
        if "not accepted" not in str(error):  # how it refuses a token
            raise
        return False
    return True


def mask(matcher: Any, size: int) -> bytes:
    bitmask = matcher.allocate_vocab_mask(size, 1, "cpu")
    matcher.fill_vocab_mask(bitmask, 0)
    return bytes(bitmask.numpy())


def decode(grammar: Any, scenario: dict[str, Any], model: Any, number: int, output: Any) -> str:
    """Drafts are masked as its tree traversal does: accept, fill the next row, and roll back."""
    while True:
        draft, masks, taken = model.draft(number, len(output), scenario["drafts"]), [], 0
        for token in [*draft, None]:
            masks.append(mask(grammar, scenario["size"]))
            if token is None or not masks[-1][token // 8] >> token % 8 & 1:
                break
            grammar.accept_token(token)
            taken += 1
            if grammar.is_terminated():
                break
        for _ in range(taken):
            grammar.rollback(1)
        for token in model.verify(number, len(output), draft[: len(masks) - 1], masks):
            output.append(token)
            grammar.accept_token(token)
            if token in scenario["stop_ids"]:
                return "stop"
            if len(output) == scenario["requests"][number]["max_tokens"]:
                return "length"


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
