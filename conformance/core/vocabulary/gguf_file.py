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
        """Skip the tensors, so that a truncated file or an unknown quantisation still reads."""


def read_gguf(path: Path) -> tuple[dict[str, Any], int, list[tuple[str, Any]], str | None]:
    """The tokenizer, the vocabulary size, the stop ids by key, and the chat template."""
    try:
        fields = _Metadata(path).fields
        meta = {key: field.contents() for key, field in fields.items() if _is_wanted(key)}
    except (LookupError, ValueError, OverflowError) as error:
        raise ValueError(f"its GGUF metadata is damaged or cut short ({error})") from error
    style, pieces = meta.get("tokenizer.ggml.model"), meta.get("tokenizer.ggml.tokens")
    if not pieces:
        raise ValueError("it has no tokenizer; of a split model, name the first file")
    if style not in _BYTE_LEVEL:
        raise ValueError(f"its tokenizer is {style!r}, and not one of {', '.join(_BYTE_LEVEL)}")
    types = list(meta.get("tokenizer.ggml.token_type") or [gguf.TokenType.NORMAL] * len(pieces))
    while types and types[-1] == gguf.TokenType.UNUSED:  # padding
        types.pop()
    tokens: Pieces = [(p, _KINDS.get(t, "special")) for p, t in zip(pieces, types, strict=False)]
    tokenizer = tokenizer_of(tokens, _BYTE_LEVEL[style])
    return tokenizer, len(pieces), _stops(meta, pieces), meta.get("tokenizer.chat_template")


def _stops(meta: dict[str, Any], pieces: list[str]) -> list[tuple[str, Any]]:
    """The stop ids as llama.cpp works them out. `never_stops` overrules a metadata key too."""
    dropped = never_stops(set(pieces))
    dropped_ids = [token for token, piece in enumerate(pieces) if piece in dropped]
    stops = [(k, meta[k]) for k in _STOP_KEYS.values() if k in meta and meta[k] not in dropped_ids]
    keyed = (names for key, names in FIM_STOPS.items() if _STOP_KEYS[key] in meta)
    names = set(STOPS_BY_NAME).difference(dropped, *keyed)
    if by_name := [token for token, piece in enumerate(pieces) if piece in names]:
        stops.append(("llama.cpp, by the token's name", by_name))
    return stops


def _is_wanted(key: str) -> bool:
    return key.startswith("tokenizer.") and not key.endswith((".merges", ".scores"))
