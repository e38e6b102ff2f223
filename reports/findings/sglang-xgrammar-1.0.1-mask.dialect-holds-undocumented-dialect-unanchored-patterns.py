# sglang:xgrammar 1.0.1 violates mask.dialect-holds (SHOULD).
#
# Constraint: json schema {"type": "string", "pattern": "a"}
# Stop ids:   special '<eos>' (256); told to the tokenizer
# Expected:   '"ba"' can be produced, since it is valid
# Observed:   after '"' the mask lacks 'b' (98)
# It needs:   what the dialect's `unanchored_patterns` rules out, which the adapter knows no
#             documentation of
# Witness:    An independent judge (`jsonschema`) finds '"ba"' valid.
# Blame:      The library. The bare xgrammar 0.2.9 does the same.
# Remedy:     Allow this valid output, or say in the docs that it is ruled out.
#
# This script exits 1 while the fault is there, 0 once it is fixed, and 2 if it cannot run.

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import json
import re
import select
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple
from unittest import mock

sys.excepthook = lambda *error: (sys.__excepthook__(*error), sys.exit(2))

import transformers
from tokenizers import Tokenizer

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
    grammar = compile_json_schema(tokenizer, '{"type": "string", "pattern": "a"}')
    tokens = [34, 98, 97, 34, 256]  # '"' 'b' 'a' '"' '<eos>' (256)
    decoded = decode(mask, accept, new_matcher(grammar, MATCHER_STOP_IDS), SIZE, tokens)
    print(f"{len(tokens) = }, {decoded.allowed = }, {decoded.taken = }")
    return decoded.allowed < 5


def check_that_it_works(tokenizer):
    """Or the fault would seem gone from a build that refuses everything."""
    new_matcher(compile_json_schema(tokenizer, '{"type": "string", "pattern": "a"}'), MATCHER_STOP_IDS)
    matcher, tokens = new_matcher(compile_json_schema(tokenizer, '{"type": "boolean"}'), MATCHER_STOP_IDS), [116]
    if not (allowed(mask(matcher, SIZE)) >= set(tokens) and in_turn(accept, matcher, tokens) == len(tokens)):
        raise RuntimeError("it fails even on a plain constraint, so this shows nothing")


def main():
    select('xgrammar')
    tokenizer = load_tokenizer(tokenizer_json(), SIZE, EOS, TOKENIZER_STOP_IDS)
    faulty = outcome(ask_faulty, tokenizer, on_error=False)
    print(f"{faulty = }")
    conforms = not faulty
    if conforms:
        check_that_it_works(tokenizer)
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


compile_json_schema = compiler("json_schema")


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
