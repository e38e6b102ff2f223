"""Vocabularies: where one comes from, and what each of its ids means."""

from functools import cache, lru_cache

from .model import read_model
from .source import Generated, Model, Source, Token
from .tokens import Kind, Vocabulary

__all__ = ["BYTES", "Generated", "Kind", "Model", "Source", "Token", "Vocabulary", "load"]

BYTES = Generated("byte-level", (Token("<eos>", "special"),), bytes_at=0, padding=0, eos=256)

_read_model = cache(read_model)


def load(source: Source) -> Vocabulary:
    return _read_model(source.name) if isinstance(source, Model) else _build(source)


@lru_cache(maxsize=128)
def _build(source: Generated) -> Vocabulary:
    return Vocabulary(source.tokenizer(), source.size, source.eos, (source.eos,))
