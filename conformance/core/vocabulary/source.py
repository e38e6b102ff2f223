"""How a case names its vocabulary."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from ...worker.portable import byte_fallback_tokenizer, byte_level_tokenizer

Style = Literal["byte-level", "byte-fallback"]
BUILDERS = {"byte-level": byte_level_tokenizer, "byte-fallback": byte_fallback_tokenizer}
_BYTES = {style: set(build([], 0)["model"]["vocab"]) for style, build in BUILDERS.items()}


class Token(Struct, frozen=True, array_like=True):
    piece: str  # as the tokenizer's file spells it
    kind: Literal["ordinary", "added", "special"]


class Generated(Struct, frozen=True, tag="generated", forbid_unknown_fields=True):
    """`tokens`, with all 256 bytes inserted at id `bytes_at`, then `padding` unused ids."""

    style: Style
    tokens: tuple[Token, ...]
    bytes_at: int
    padding: Annotated[int, Meta(ge=0, le=1 << 20)]
    eos: int

    def __post_init__(self) -> None:
        if not 0 <= self.bytes_at <= len(self.tokens):
            raise ValueError("`bytes_at` lies outside `tokens`")
        if self.eos not in map(self.id_at, range(len(self.tokens))):
            raise ValueError("`eos` is not the id of one of `tokens`")
        if len({token.piece for token in self.tokens}) < len(self.tokens):
            raise ValueError("a token is listed twice")
        if _BYTES[self.style].intersection(token.piece for token in self.tokens):
            raise ValueError("a token is already one of the 256 bytes")

    @property
    def size(self) -> int:
        return 256 + len(self.tokens) + self.padding

    def id_at(self, index: int) -> int:
        return index if index < self.bytes_at else index + 256

    def pairs(self) -> list[tuple[str, str]]:
        return [(token.piece, token.kind) for token in self.tokens]

    def tokenizer(self) -> dict[str, Any]:
        return BUILDERS[self.style](self.pairs(), self.bytes_at)


class Model(Struct, frozen=True, tag="model", forbid_unknown_fields=True):
    name: str  # a hub id or a folder


Source = Generated | Model
