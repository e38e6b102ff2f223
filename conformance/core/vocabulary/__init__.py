"""Vocabularies: where one comes from, and what each of its ids means."""

from functools import cache, lru_cache

from ..errors import UsageError
from .location import Location
from .model import read_model
from .source import Generated, Model, Source, Token, is_large
from .tokens import TokenKind, Vocabulary

__all__ = ["Generated", "Model", "Source", "Token", "TokenKind", "Vocabulary", "is_large"]

BYTES = Generated("byte-level", (Token("<eos>", "special"),), bytes_at=0, padding=0, eos=256)

described = cache(read_model)


def load(source: Source) -> Vocabulary:
    return described(source.name).vocabulary if isinstance(source, Model) else _build(source)


def check_scriptable(name: str) -> None:
    if described(name).format != "tokenizer.json" or Location(name).file:
        raise UsageError(
            f"model {name!r} has to be a hub id or a folder with a tokenizer.json, "
            "since that is what a finding's script loads"
        )


@lru_cache(maxsize=128)
def _build(source: Generated) -> Vocabulary:
    return Vocabulary(source.tokenizer(), source.size, source.eos, (source.eos,))
