"""Conformance adapter for lm-format-enforcer."""

from __future__ import annotations

import json
from importlib.metadata import version
from typing import Any

import lmformatenforcer as lmfe
from tokenizers import Tokenizer


def describe() -> dict[str, Any]:
    return {
        "version": version("lm-format-enforcer"),
        "stop_routes": {"tokenizer": "TokenEnforcerTokenizerData(..., eos_token_id=[...])"},
        # Deliberate in jsonschemaparser.py. The README mentions none, so none is `documented`.
        "dialect": {
            "undeclared_keys": False,
            "unanchored_patterns": False,
            "respelled_literals": False,
        },
        # interegular takes seconds over a long alternation.
        "costly": ["large"],
    }


def load_tokenizer(tokenizer_json: str, size: int, eos: int, stop_ids: list[int] | None) -> Any:
    """The caller lists the text tokens, as each of the backend's own integrations does."""
    tokenizer = Tokenizer.from_str(tokenizer_json)
    special = {
        token for token, each in tokenizer.get_added_tokens_decoder().items() if each.special
    }
    digit = tokenizer.encode("0", add_special_tokens=False).ids[-1]
    listed = []
    for token in sorted(set(tokenizer.get_vocab().values()) - special):
        # Decoded alone, a token that starts a word may lose its space.
        text = tokenizer.decode([digit, token])[1:]
        listed.append((token, text, text != tokenizer.decode([token])))

    def decode(tokens: list[int]) -> str:
        return str(tokenizer.decode(tokens)).rstrip("\ufffd")

    return lmfe.TokenEnforcerTokenizerData(listed, decode, stop_ids or eos, False, size)


def compile_json_schema(tokenizer: Any, text: str) -> Any:
    return tokenizer, lmfe.JsonSchemaParser(json.loads(text))


def compile_any_json(tokenizer: Any, text: str) -> Any:
    return tokenizer, lmfe.JsonSchemaParser(None)


def compile_regex(tokenizer: Any, text: str) -> Any:
    return tokenizer, lmfe.RegexParser(text)


def compile_choice(tokenizer: Any, text: str) -> Any:
    return tokenizer, lmfe.UnionParser([lmfe.StringParser(item) for item in json.loads(text)])


def new_matcher(grammar: Any, stop_ids: list[int] | None) -> Any:
    # The caller owns the token sequence, and passes all of it on each call.
    return lmfe.TokenEnforcer(*grammar), []


def accept(matcher: Any, token: int) -> bool:
    # The backend has no accept call. A token counts as accepted if get_allowed_tokens lists it,
    # and is then added to the sequence. So mask and accept cannot disagree.
    enforcer, tokens = matcher
    if not enforcer.get_allowed_tokens(tokens).is_token_allowed(token):
        return False
    tokens.append(token)
    return True


def mask(matcher: Any, size: int) -> bytes:
    enforcer, tokens = matcher
    bits = sum(1 << token for token in set(enforcer.get_allowed_tokens(tokens).allowed_tokens))
    return bits.to_bytes(4 * -(-size // 32), "little")


def fork(matcher: Any) -> Any:
    # As in beam search, where one enforcer serves every sequence.
    enforcer, tokens = matcher
    return enforcer, list(tokens)
