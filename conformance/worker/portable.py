"""Helpers that are also copied into each finding's script, so they import nothing of ours."""

from __future__ import annotations

import os
import re
import resource
import signal
from collections.abc import Callable
from contextlib import suppress
from itertools import islice, product
from pathlib import Path
from string import ascii_lowercase
from typing import Any, NamedTuple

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
    unused = dict.fromkeys(["truncation", "padding", "normalizer", "post_processor"])
    model = {"type": "BPE", "byte_fallback": False, "vocab": vocab, "merges": []}
    return {"version": "1.0", **unused, "added_tokens": added, "model": model}


def byte_level_tokenizer(tokens: list[tuple[str, str]], bytes_at: int) -> dict[str, Any]:
    step = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    return {**bpe(tokens, bytes_at, byte_alphabet()), "pre_tokenizer": step, "decoder": step}


def byte_fallback_tokenizer(tokens: list[tuple[str, str]], bytes_at: int) -> dict[str, Any]:
    """With no normalizer, so that a space still encodes to itself where there is no "▁" token."""
    tokenizer = bpe(tokens, bytes_at, [f"<0x{byte:02X}>" for byte in range(256)])
    tokenizer["model"]["byte_fallback"] = True
    spaces = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}
    steps = [spaces, {"type": "ByteFallback"}, {"type": "Fuse"}]
    split = {"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious"}
    tokenizer["pre_tokenizer"] = {**split, "invert": False}  # as in Gemma's
    return {**tokenizer, "decoder": {"type": "Sequence", "decoders": steps}}


def with_filler(tokens: list[tuple[str, str]], count: int) -> list[tuple[str, str]]:
    """The tokens and `count` byte-level words, to make a vocabulary as large as a model's."""
    stems = ("".join(each) for size in (2, 3, 4) for each in product(ascii_lowercase, repeat=size))
    forms = "{0}", "Ġ{0}", "Ġ{0}{0}", "Ġ{0}ing{0}s", "Q{0}", "{0}Ã©", "{0}7"
    quoted = '{0}",', '"{0}'  # which are few in a real one, and cost the most
    words = dict.fromkeys(
        form.format(stem)
        for number, stem in enumerate(islice(stems, count // 4))
        for form in (forms if number % 64 else forms + quoted)
    )
    taken = {piece for piece, _ in tokens}
    return [*tokens, *islice(((word, "ordinary") for word in words if word not in taken), count)]


def in_shape(tokenizer: dict[str, Any], shapes: list[str]) -> dict[str, Any]:
    """The same tokens, in a file that is laid out as some real models' are."""
    steps: dict[str, Any] = {}
    lossy: list[Any] = [{"type": n} for n in ("NFC", "NFKC", "Lowercase") if n.lower() in shapes]
    model = tokenizer["model"]
    if "split-first" in shapes:  # Llama 3, Qwen
        words = {"type": "Split", "pattern": {"Regex": r" ?\p{L}+|\p{N}|\s+"}, "invert": False}
        parts = [words | {"behavior": "Isolated"}, tokenizer["decoder"] | {"use_regex": False}]
        steps["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": parts}
    elif "prefix-space" in shapes:  # RoBERTa
        steps["pre_tokenizer"] = tokenizer["decoder"] | {"add_prefix_space": True}
    if "decoder-sequence" in shapes:
        steps["decoder"] = {"type": "Sequence", "decoders": [tokenizer["decoder"]]}
    if "metaspace" in shapes:  # Mistral
        scheme = {"replacement": "▁", "prepend_scheme": "first", "split": False}
        steps["pre_tokenizer"] = {"type": "Metaspace", **scheme}
    elif "prepend" in shapes:  # Llama 2
        spaces = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
        lossy += [{"type": "Prepend", "prepend": "▁"}, spaces]
        tokenizer = tokenizer | {"pre_tokenizer": None}
    if {"metaspace", "prepend"} & {*shapes}:
        strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
        steps["decoder"] = {
            "type": "Sequence",
            "decoders": [*tokenizer["decoder"]["decoders"], strip],
        }
    if "unigram" in shapes:
        scored = [[piece, -9.0 if piece.startswith("<0x") else -1.0] for piece in model["vocab"]]
        steps["model"] = {"type": "Unigram", "unk_id": 0, "vocab": scored, "byte_fallback": True}
    if lossy:
        steps["normalizer"] = {"type": "Sequence", "normalizers": lossy} if lossy[1:] else lossy[0]
    return tokenizer | steps


def use(
    compile_text: Callable[[Any, str], Any], compiler: Any, text: str, then: Callable[[Any], Any]
) -> None:
    """Serve an earlier request, which may be refused."""
    with suppress(RuntimeError, ValueError):
        then(compile_text(compiler, text))


def in_turn(accept: Callable[[Any, int], bool], matcher: Any, tokens: list[int]) -> int:
    """Accept tokens until one is refused, and count them."""
    return next((i for i, token in enumerate(tokens) if not accept(matcher, token)), len(tokens))


class RefusedOnTheWay(Exception):
    pass


def feed(accept: Callable[[Any, int], bool], matcher: Any, tokens: list[int]) -> None:
    """Accept the tokens that set up the state under test."""
    if in_turn(accept, matcher, tokens) < len(tokens):
        raise RefusedOnTheWay(f"the set-up tokens {tokens} are now refused, so nothing was tested")


class Decoded(NamedTuple):
    masks: list[bytes]  # before each token, up to the first that was refused
    allowed: int  # how many leading tokens were allowed by their masks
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


def disagree(decoded: Decoded, index: int) -> bool:
    return min(decoded.allowed, decoded.taken) == index and decoded.allowed != decoded.taken


def is_stuck(decoded: Decoded, index: int, size: int) -> bool:
    if min(decoded.allowed, decoded.taken) != index:
        return False
    return index == len(decoded.masks) or min(allowed(decoded.masks[index]), default=size) >= size


def describe_error(error: BaseException) -> str:
    first_line, *rest = str(error).strip().split("\n")
    if first_line.endswith(":"):  # Rust's regex errors say what is wrong further down
        first_line += next((line[6:] for line in rest if line.startswith("error:")), "")
    return f"{type(error).__name__}: {timeless(first_line)[:300]}"


def timeless(text: str) -> str:
    """The text without log timestamps, so that two runs read the same."""
    return re.sub(r"\[\d\d:\d\d:\d\d\] ", "", text).strip()


def sample(
    apply_mask: Callable[[Any, Any], None], mask: bytes, size: int, favourites: list[int]
) -> list[int | None]:
    """Make each favourite by far the likeliest in turn, apply the mask, and sample."""
    import torch

    words = torch.frombuffer(bytearray(mask), dtype=torch.int32).reshape(1, -1)
    generator = torch.Generator().manual_seed(0)
    sampled: list[int | None] = []
    for favourite in favourites:
        logits = torch.zeros(1, size)
        logits[0, favourite] = 1000.0
        apply_mask(logits, words)
        if logits.isfinite().any():
            sampled.append(int(torch.multinomial(logits.softmax(-1), 1, generator=generator)))
        else:
            sampled.append(None)
    return sampled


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


def cap_memory(headroom: int) -> None:
    """Limit data memory. RLIMIT_AS would count what torch only reserves, and make it hang."""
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


def outlives(prepare: Callable[[], Callable[[], Any]], seconds: float, memory: int | None) -> bool:
    """Prepare a call and make it in a child process, which alone touches a GPU.

    `call_kernel` returns a kernel's own error, so here an exception is a fault like any other.
    The call returns true if the kernel refuses every input, in which case nothing was tested.
    """
    readable, writable = os.pipe()
    child = os.fork()
    if not child:
        call = prepare()
        os.write(writable, b"ready")
        if memory:
            cap_memory(memory)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        if call():
            os.write(writable, b", but refused")
        os._exit(0)
    os.close(writable)
    conforms = ended_well(child)
    if os.read(readable, 64) != b"ready":
        raise RuntimeError("the kernel could not be loaded, or refuses even a plain call")
    return conforms


def ended_well(child: int) -> bool:
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    print("the child ended with", signal.strsignal(-status) if status < 0 else f"status {status}")
    return status == 0
