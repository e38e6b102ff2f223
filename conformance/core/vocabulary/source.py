"""How a case names its vocabulary."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from ...worker.portable import byte_fallback_tokenizer, byte_level_tokenizer, in_shape, with_filler

Style = Literal["byte-level", "byte-fallback"]
Shape = Literal[
    "split-first", "prefix-space", "decoder-sequence", "prepend", "metaspace", "unigram",
    "nfc", "nfkc", "lowercase",
]  # fmt: skip
_LOSSY: tuple[Shape, ...] = "nfc", "nfkc", "lowercase"
SHAPES: dict[Style, tuple[Shape, ...]] = {
    "byte-level": ("split-first", "prefix-space", "decoder-sequence", *_LOSSY),
    "byte-fallback": ("prepend", "metaspace", "unigram", *_LOSSY),
}
BUILDERS = {"byte-level": byte_level_tokenizer, "byte-fallback": byte_fallback_tokenizer}
_BYTES = {style: set(build([], 0)["model"]["vocab"]) for style, build in BUILDERS.items()}


class Token(Struct, frozen=True, array_like=True):
    piece: str  # as the tokenizer's file spells it
    kind: Literal["ordinary", "added", "special"]


SPACE = Token("▁", "ordinary")


class Generated(
    Struct, frozen=True, tag="generated", omit_defaults=True, forbid_unknown_fields=True
):
    """`tokens`, with all 256 bytes inserted at id `bytes_at`, then `filler`, then unused ids."""

    style: Style
    tokens: tuple[Token, ...]
    bytes_at: int
    padding: Annotated[int, Meta(ge=0, le=1 << 20)]
    eos: int
    filler: Annotated[int, Meta(ge=0, le=1 << 18)] = 0  # how many made-up words
    shapes: tuple[Shape, ...] = ()  # of its tokenizer.json

    def __post_init__(self) -> None:
        if self.filler and (self.style != "byte-level" or self.filler < 1024):
            raise ValueError("only a byte-level vocabulary has `filler`, of 1,024 words or more")
        if not {*self.shapes} <= {*SHAPES[self.style]}:
            raise ValueError(f"a {self.style} tokenizer has no such shape")
        if {"prepend", "metaspace"} & {*self.shapes} and SPACE not in self.tokens:
            raise ValueError("a tokenizer of this shape needs the token ▁")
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
        return 256 + len(self.tokens) + self.filler + self.padding

    def id_at(self, index: int) -> int:
        return index if index < self.bytes_at else index + 256

    def pairs(self) -> list[tuple[str, str]]:
        return [(token.piece, token.kind) for token in self.tokens]

    def tokenizer(self) -> dict[str, Any]:
        plain = BUILDERS[self.style](with_filler(self.pairs(), self.filler), self.bytes_at)
        return in_shape(plain, list(self.shapes))


class Model(Struct, frozen=True, tag="model", forbid_unknown_fields=True):
    name: str  # a hub id or a folder


Source = Generated | Model


def is_large(source: Source) -> bool:
    """Whether it is slow to load and to compile for."""
    return isinstance(source, Model) or bool(source.filler)
