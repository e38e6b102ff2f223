"""What a GGUF file's metadata says of its tokens."""

from pathlib import Path
from typing import Any

import gguf

from .convert import Pieces, tokenizer_of
from .markers import FIM_STOPS, STOPS_BY_NAME, never_stops
from .tokens import TokenKind

_STOP_KEYS = {name: f"tokenizer.ggml.{name}_token_id" for name in ("eos", "eot", "eom", *FIM_STOPS)}
_BYTE_LEVEL = {"gpt2": True, "llama": False, "t5": False, "gemma4": False}
_KINDS: dict[int, TokenKind] = {
    gguf.TokenType.NORMAL: "ordinary",
    gguf.TokenType.BYTE: "ordinary",
    gguf.TokenType.USER_DEFINED: "added",
}


class _Metadata(gguf.GGUFReader):
    def _build_tensors(self, *_: Any) -> None:
        """So the start of a file is enough, and so is one of a quantisation too new to know."""


def read_gguf(path: Path) -> tuple[dict[str, Any], int, list[tuple[str, Any]], str | None]:
    """Its tokenizer, its width, what each key says of stop ids, and its chat template."""
    try:
        fields = _Metadata(path).fields
        said = {key: field.contents() for key, field in fields.items() if _is_wanted(key)}
    except (LookupError, ValueError, OverflowError) as error:
        raise ValueError(f"its GGUF metadata is damaged or cut short ({error})") from error
    style, pieces = said.get("tokenizer.ggml.model"), said.get("tokenizer.ggml.tokens")
    if not pieces:
        raise ValueError("it has no tokenizer; of a split model, name the first file")
    if style not in _BYTE_LEVEL:
        raise ValueError(f"its tokenizer is {style!r}, and not one of {', '.join(_BYTE_LEVEL)}")
    types = list(said.get("tokenizer.ggml.token_type") or [gguf.TokenType.NORMAL] * len(pieces))
    while types and types[-1] == gguf.TokenType.UNUSED:  # padding
        types.pop()
    tokens: Pieces = [(p, _KINDS.get(t, "special")) for p, t in zip(pieces, types, strict=False)]
    tokenizer = tokenizer_of(tokens, _BYTE_LEVEL[style])
    return tokenizer, len(pieces), _stops(said, pieces), said.get("tokenizer.chat_template")


def _stops(said: dict[str, Any], pieces: list[str]) -> list[tuple[str, Any]]:
    """As llama.cpp works them out. Its exceptions hold against a key too."""
    dropped = never_stops(set(pieces))
    dropped_ids = [token for token, piece in enumerate(pieces) if piece in dropped]
    stops = [(k, said[k]) for k in _STOP_KEYS.values() if k in said and said[k] not in dropped_ids]
    keyed = (names for key, names in FIM_STOPS.items() if _STOP_KEYS[key] in said)
    names = set(STOPS_BY_NAME).difference(dropped, *keyed)
    if by_name := [token for token, piece in enumerate(pieces) if piece in names]:
        stops.append(("llama.cpp, by the token's name", by_name))
    return stops


def _is_wanted(key: str) -> bool:
    return key.startswith("tokenizer.") and not key.endswith((".merges", ".scores"))
