"""The bytes and kind of each id, worked out from `tokenizer.json` with no backend's help."""

import json
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ...worker.portable import byte_alphabet

TokenKind = Literal["ordinary", "added", "special", "padding", "invalid"]
Tokens = tuple[int, ...]
Mask = NDArray[np.bool_]

MAX_SIZE = 1 << 22

_BYTE_OF = {char: byte for byte, char in enumerate(byte_alphabet())}


class Vocabulary:
    def __init__(
        self, tokenizer: dict[str, Any], size: int, eos: int, stop_ids: tuple[int, ...]
    ) -> None:
        self.tokenizer_json = json.dumps(tokenizer)
        self.eos = eos
        self.stop_ids = stop_ids  # every id that the model's files name, `eos` first

        base = base_pieces(tokenizer)
        added = {token["id"]: token for token in tokenizer["added_tokens"]}
        self.size = max(size, max([*base.values(), *added]) + 1)
        self.base_ids = frozenset(base.values())  # in the model's own table, added or not
        self.texts = [b""] * self.size
        self._kinds: list[TokenKind] = ["padding"] * self.size

        decode = _decoder(tokenizer.get("decoder") or {})
        for piece, token in base.items():
            self.texts[token], self._kinds[token] = decode(piece), "ordinary"
        for token, entry in added.items():
            special = entry["special"] or token == eos
            self.texts[token] = entry["content"].encode() if special else decode(entry["content"])
            self._kinds[token] = "special" if special else "added"

        self._ids: dict[TokenKind, list[int]] = {}
        for token, kind in enumerate(self._kinds):
            self._ids.setdefault(kind, []).append(token)

    def kind(self, token: int) -> TokenKind:
        return self._kinds[token] if 0 <= token < self.size else "invalid"

    def ids(self, kind: TokenKind) -> list[int]:
        return self._ids.get(kind, [])

    def is_text(self, token: int) -> bool:
        return self.kind(token) in ("ordinary", "added") and bool(self.texts[token])

    def text(self, tokens: Iterable[int]) -> bytes:
        return b"".join(self.texts[token] for token in tokens if 0 <= token < self.size)

    @cached_property
    def spellings(self) -> dict[bytes, list[int]]:
        """The ordinary ids that have each text."""
        spellings: dict[bytes, list[int]] = {}
        for token in self.ids("ordinary"):
            spellings.setdefault(self.texts[token], []).append(token)
        return spellings

    def spell(self, text: bytes, avoiding: tuple[int, ...]) -> tuple[int, ...] | None:
        """`text` one byte to a token, if this vocabulary can do that."""
        options = [
            [token for token in self.spellings.get(bytes([byte]), []) if token not in avoiding]
            for byte in text
        ]
        return tuple(ids[0] for ids in options) if all(options) else None

    def spell_greedily(self, text: bytes, avoiding: tuple[int, ...]) -> tuple[int, ...] | None:
        """`text` with the longest token at each point, if this vocabulary can do that."""
        tokens, start = [], 0
        while start < len(text):
            pieces = (text[start : start + n] for n in range(self._longest, 0, -1))
            ids = (token for piece in pieces for token in self.spellings.get(piece, ()))
            if (token := next((each for each in ids if each not in avoiding), None)) is None:
                return None
            tokens.append(token)
            start += len(self.texts[token])
        return tuple(tokens)

    @cached_property
    def _longest(self) -> int:
        return min(max(map(len, self.spellings)), 32)

    @cached_property
    def ordinary(self) -> Mask:
        return np.array([self.kind(t) == "ordinary" and self.is_text(t) for t in range(self.size)])

    @cached_property
    def ordinary_ascii(self) -> Mask:
        printable = re.compile(rb"[ -~]+")
        plain: Mask = np.array([bool(printable.fullmatch(text)) for text in self.texts])
        return self.ordinary & plain

    @cached_property
    def single_bytes(self) -> Mask:
        return np.array([len(text) == 1 for text in self.texts])

    @cached_property
    def visible(self) -> Mask:
        return np.array([not text.isspace() for text in self.texts])

    def show(self, *tokens: int) -> str:
        """Tokens for display: `'a' (97)`. A sequence omits ordinary ids: `'a' '</s>' (2)`."""

        def one(token: int) -> str:
            if not self.text([token]):
                return f"id {token}"
            plain = len(tokens) > 1 and self.kind(token) == "ordinary"
            return readable(self.texts[token]) + ("" if plain else f" ({token})")

        return " ".join(map(one, tokens))


def is_utf8(text: bytes) -> bool:
    return text.decode(errors="ignore").encode() == text


def readable(text: bytes) -> str:
    """A quoted form that hides nothing and is safe to print."""
    try:
        return repr(text.decode())
    except UnicodeDecodeError:
        return repr(text)


def base_pieces(tokenizer: dict[str, Any]) -> dict[str, int]:
    table = tokenizer["model"]["vocab"]
    if isinstance(table, list):  # Unigram lists pieces with their scores
        return {piece: token for token, (piece, _) in enumerate(table)}
    return dict(table)


def _decoder(config: dict[str, Any]) -> Callable[[str], bytes]:
    steps = {step.get("type") for step in config.get("decoders", [config])}
    if "ByteLevel" in steps:
        return _byte_level
    if "ByteFallback" in steps:
        return _byte_fallback
    if "Metaspace" in steps:
        return _metaspace
    raise ValueError("only byte-level and SentencePiece-style decoders give each token fixed bytes")


def _byte_level(piece: str) -> bytes:
    if all(char in _BYTE_OF for char in piece):
        return bytes(_BYTE_OF[char] for char in piece)
    return piece.encode()


def _byte_fallback(piece: str) -> bytes:
    byte = re.fullmatch("<0x([0-9A-Fa-f]{2})>", piece)
    return bytes.fromhex(byte[1]) if byte else _metaspace(piece)


def _metaspace(piece: str) -> bytes:
    return piece.replace("▁", " ").encode()
