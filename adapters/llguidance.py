"""llguidance, from 1.0.1. Only its kernels need torch or NumPy."""

from __future__ import annotations

import array
import json
import re
from importlib.metadata import version
from typing import Any

from llguidance import LLExecutor, LLMatcher, LLTokenizer, StructTag, grammar_from


def describe() -> dict[str, Any]:
    return {
        "version": version("llguidance"),
        "stop_routes": {"tokenizer": "llguidance.hf.from_tokenizer(tokenizer, eos_token=[...])"},
        "single_stop_id": not hasattr(LLTokenizer, "eos_tokens"),
        "refusal_is_fatal": True,  # documented for consume_token
        "resource_limits": [  # the errors of its LLParserLimits
            *("Too many items (limit ", "too big (limit for this grammar", "too many states: "),
            *("too many expressions constructed", "fuel exhausted", "items; max is "),
        ],
        "dialect": {
            "outer_whitespace": False,
            "unicode_escapes": False,
            "escaped_slash": False,
            "raw_controls": False,
            "respelled_literals": False,
            "number_forms": False,
            "any_key_order": False,
            "any_format": False,
            "overlapping_lexemes": False,
            "token_forcing": True,
        },
        "documented": {
            "outer_whitespace": "docs/json_schema.md, Whitespace handling",
            "unicode_escapes": "docs/json_schema.md, json_allow_general_unicode_escapes",
            "escaped_slash": "docs/json_schema.md, json_allowed_escapes",
            "raw_controls": "docs/optimizations.md, the regex of a JSON string's characters",
            "any_key_order": "docs/json_schema.md, Property order",
            "any_format": "docs/json_schema.md, Departures from JSON schema semantics",
            "overlapping_lexemes": "docs/syntax.md, Terminals vs rules",
        },
        "kernels": {"numpy": {"style": "numpy"}, "torch": {"style": "torch-compile"}},
    }


def load_tokenizer(tokenizer_json: str, size: int, eos: int, stop_ids: list[int] | None) -> Any:
    """The call that llguidance.hf.from_tokenizer makes."""
    told = stop_ids or [eos]
    return LLTokenizer(tokenizer_json, n_vocab=size, eos_token=told if told[1:] else told[0])


def token_bytes(tokenizer: Any, size: int) -> list[bytes]:
    return [tokenizer.decode_bytes([token]) for token in range(size)]


def compile_json_schema(tokenizer: Any, schema: str) -> Any:
    return tokenizer, LLMatcher.grammar_from_json_schema(schema)


def compile_styled_json(tokenizer: Any, styled: str) -> Any:
    options = json.loads(styled)
    for name in options.keys() - {"schema", "separators", "most_spaces"}:
        raise NotImplementedError(f"it has no option like `{name}`")
    own: dict[str, Any] = {}
    if "most_spaces" in options:
        own["whitespace_pattern"] = rf"[ \t\n\r]{{1,{options['most_spaces']}}}"
    if "separators" in options:
        own["item_separator"], own["key_separator"] = options["separators"]
        own["whitespace_flexible"] = False
    return compile_json_schema(tokenizer, json.dumps({"x-guidance": own, **options["schema"]}))


def compile_regex(tokenizer: Any, pattern: str) -> Any:
    return tokenizer, LLMatcher.grammar_from_regex(pattern)


def compile_choice(tokenizer: Any, options: str) -> Any:
    return tokenizer, grammar_from("choice", options)


def compile_ebnf(tokenizer: Any, grammar: str) -> Any:
    return tokenizer, grammar_from("gbnf", grammar)


def compile_lark(tokenizer: Any, grammar: str) -> Any:
    return tokenizer, grammar_from("lark", grammar)


def without_forcing(grammar: Any) -> Any:
    """The option exists only in Lark, so a JSON schema goes inside a grammar of one rule."""
    tokenizer, text = grammar
    if re.match(r'{ ?"grammars"', text):
        inner = json.loads(text)["grammars"][0]
        text = inner.get("lark_grammar") or f"start: %json {json.dumps(inner['json_schema'])}"
    return tokenizer, '%llguidance {"no_forcing": true}\n' + text


def compile_legacy_tags(tokenizer: Any, tags: str) -> Any:
    request = json.loads(tags)
    items = [
        StructTag(trigger=trigger, begin=tag["begin"], grammar=tag["schema"], end=tag["end"])
        for tag in request["structures"]
        for trigger in request["triggers"]
        if tag["begin"].startswith(trigger)
    ]
    # The triggers are text. By default, one like <f> would be read as a special token's name.
    return tokenizer, StructTag.to_grammar(items, assume_special=False)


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


def accept_batch(matcher: Any, tokens: list[int]) -> int:
    return int(checked(matcher, matcher.try_consume_tokens(tokens)))


def accept_all(matcher: Any, tokens: list[int]) -> bool:
    return bool(matcher.consume_tokens(tokens))


def accept_together(matchers: list[Any], tokens: list[int]) -> list[bool]:
    if not hasattr(LLExecutor, "consume_token_par"):
        raise NotImplementedError("this release has no consume_token_par")
    return list(LLExecutor(2).consume_token_par(list(zip(matchers, tokens))))


def validate(matcher: Any, tokens: list[int]) -> int:
    return int(checked(matcher, matcher.validate_tokens(tokens)))


def mask(matcher: Any, size: int) -> bytes:
    """What fill_next_token_bitmask does, without needing NumPy."""
    bitmask = array.array("i", [-1] * ((size + 31) // 32))
    matcher.unsafe_compute_mask_ptr(bitmask.buffer_info()[0], 4 * len(bitmask))
    return bytes(checked(matcher, bitmask))


def mask_otherwise(matcher: Any, size: int) -> list[bytes]:
    length, bias = 4 * ((size + 31) // 32), checked(matcher, matcher.compute_logit_bias())
    bits = sum(1 << token for token, value in enumerate(bias[:size]) if value)
    return [checked(matcher, matcher.compute_bitmask())[:length], bits.to_bytes(length, "little")]


def fill_rows(call: Any, work: list[Any], count: int, size: int) -> list[bytes]:
    """What the fill_next_token_bitmask_par functions do, without needing NumPy."""
    words = (size + 31) // 32
    bitmask = array.array("i", [-1] * (count * words))
    call(work, bitmask.buffer_info()[0], 4 * words, count)
    return [bytes(bitmask[row * words : (row + 1) * words]) for row in range(count)]


def mask_together(matchers: list[Any], size: int) -> list[bytes]:
    work = [(matcher, row) for row, matcher in enumerate(matchers)]
    return fill_rows(LLExecutor(2).unsafe_compute_mask_ptr, work, len(work), size)


def draft_masks(matcher: Any, tokens: list[int], parents: list[int], size: int) -> list[bytes]:
    if not hasattr(LLExecutor, "unsafe_compute_mask_ptr_with_draft_token"):
        raise NotImplementedError("this release has no masks for drafts")
    if not tokens or parents != list(range(-1, len(tokens) - 1)):
        raise NotImplementedError("its drafts are chains of one token or more")
    call = LLExecutor(1).unsafe_compute_mask_ptr_with_draft_token
    return list(checked(matcher, fill_rows(call, [(matcher, 0, tokens)], len(tokens) + 1, size)))


def apply_mask(logits: Any, bitmask: Any) -> None:
    kernel_torch()(logits, bitmask)


def kernel_numpy() -> Any:
    from llguidance.numpy import apply_token_bitmask_inplace

    return apply_token_bitmask_inplace


def kernel_torch() -> Any:
    from llguidance.torch import apply_token_bitmask_inplace

    return apply_token_bitmask_inplace


def rollback(matcher: Any, count: int) -> None:
    checked(matcher, matcher.rollback(count))


def reset(matcher: Any) -> None:
    checked(matcher, matcher.reset())


def fork(matcher: Any) -> Any:
    return matcher.deep_copy()


def forced_text(matcher: Any) -> bytes:
    return bytes(checked(matcher, matcher.compute_ff_bytes()))


def forced_tokens(matcher: Any) -> list[int]:
    return list(checked(matcher, matcher.compute_ff_tokens()))


def flags(matcher: Any) -> dict[str, bool]:
    names = ("is_stopped", "is_accepting", "is_error")
    return {name: bool(getattr(matcher, name)()) for name in names}


def report(matcher: Any) -> dict[str, Any]:
    said: dict[str, Any] = {"complete": bool(matcher.is_accepting())}
    if hasattr(matcher, "get_captures"):
        said["captures"] = matcher.get_captures()
    return dict(checked(matcher, said))
