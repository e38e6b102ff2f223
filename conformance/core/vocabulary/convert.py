"""SentencePiece, Tekken and GGUF vocabularies, in the form of a `tokenizer.json`."""

import base64
from pathlib import Path
from typing import Any

from ...worker.portable import (
    added_token,
    byte_alphabet,
    byte_fallback_tokenizer,
    byte_level_tokenizer,
)
from .tokens import MAX_SIZE, TokenKind

Pieces = list[tuple[str, TokenKind]]  # by id

# Older Tekken files do not list their control tokens.
_TEKKEN_CONTROLS = (
    *("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]"),
    *("[TOOL_RESULTS]", "[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]"),
    *("[IMG_END]", "[PREFIX]", "[MIDDLE]", "[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]"),
    "[TOOL_CONTENT]",
)


def tokenizer_of(tokens: Pieces, byte_level: bool) -> dict[str, Any]:
    """A `tokenizer.json` with no merges, since no text is ever encoded."""
    tokenizer = (byte_level_tokenizer if byte_level else byte_fallback_tokenizer)([], 0)
    table = {piece: token for token, (piece, _) in reversed(list(enumerate(tokens)))}
    tokenizer["model"]["vocab"] = dict(sorted(table.items(), key=lambda each: each[1]))
    tokenizer["added_tokens"] = [
        added_token(token, piece, kind == "special")
        for token, (piece, kind) in enumerate(tokens)
        if kind != "ordinary" and table[piece] == token
    ]
    return tokenizer


def from_sentencepiece(path: Path) -> tuple[dict[str, Any], int | None]:
    """The tokenizer, and its eos if it has one."""
    from sentencepiece import SentencePieceProcessor

    try:
        model = SentencePieceProcessor(model_file=str(path))
        size = model.get_piece_size()
    except (OSError, RuntimeError) as error:
        raise ValueError(f"{path.name} is not JSON, GGUF or a SentencePiece model") from error
    tokens: Pieces = []
    for token in range(size):
        special = model.is_control(token) or model.is_unknown(token)
        tokens.append((model.id_to_piece(token), "special" if special else "ordinary"))
    return tokenizer_of(tokens, byte_level=False), model.eos_id() if model.eos_id() >= 0 else None


def from_tekken(file: dict[str, Any]) -> tuple[dict[str, Any], int | None]:
    """The tokenizer and its eos. Control tokens come first, and the table may exceed the size."""
    size, controls = (file["config"][f"default_{n}"] for n in ("vocab_size", "num_special_tokens"))
    if not 0 <= controls < size <= MAX_SIZE:
        raise ValueError(f"its {size:,} ids, of which {controls:,} are special, are out of bounds")
    listed = {each["rank"]: each["token_str"] for each in file.get("special_tokens") or ()}
    named = listed or dict(enumerate(_TEKKEN_CONTROLS))
    names = [named.get(token, f"<SPECIAL_{token}>") for token in range(controls)]
    alphabet = byte_alphabet()
    tokens: Pieces = [(name, "special") for name in names]
    tokens += [
        ("".join(alphabet[byte] for byte in base64.b64decode(each["token_bytes"])), "ordinary")
        for each in file["vocab"][: size - controls]
    ]
    return tokenizer_of(tokens, byte_level=True), names.index("</s>") if "</s>" in names else None
