"""Instances for a schema that comes without: valid ones, and a near miss for each keyword."""

import json
from collections.abc import Iterator
from random import Random
from typing import Any

from msgspec.structs import replace

from ..constraint import Schema
from ..constraint.schema import KEYWORDS, put, subschemas, without
from ..dialect import NARROWEST
from ..generate.outputs import draw_output
from ..reference import Reference
from ..reference.json import JsonLowering
from ..reference.terms import Terms

WALKS, MOST_KEYWORDS, MOST_REPEATS = 8, 60, 12

_OPEN = replace(NARROWEST, undeclared_keys=True, undeclared_items=True, untyped_values=True)


def instances(schema: Schema, reference: Reference) -> list[bytes]:
    """The walks leave free what the reference does not model, which gives near misses for that."""
    rng, words = Random(0), reference.vocabulary
    dialects = [NARROWEST, _OPEN] * (WALKS // 2)
    walks = (draw_output(reference, each, (words.eos,), rng, wide=True) for each in dialects)
    texts = [words.text(tokens[:-1]) for tokens in walks if tokens]
    shortest = reference.language(NARROWEST, wide=True)
    texts += [] if shortest is reference.terms.dead else [shortest.example]
    values = [_read(text) for text in texts]
    repeated = [each for value in reversed(values) for each in _with_a_repeat(value)][:MOST_REPEATS]
    misses = map(_read, _near_misses(schema))
    return list(dict.fromkeys([*texts, *map(compact, [*misses, *repeated])]))


def compact(value: Any) -> bytes:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")  # which is how JSON writes a lone surrogate


def _near_misses(schema: Schema) -> Iterator[bytes]:
    """For each keyword, the shortest value that it alone rules out. Types and keys come last."""
    places = [(path, each) for path, each in subschemas(schema) if isinstance(each, dict)]
    keywords = [(path, each, name) for path, each in places for name in each if name in KEYWORDS]
    keywords.sort(key=lambda found: found[2] in ("type", "properties", "required", "items", "$ref"))
    for path, holder, name in keywords[:MOST_KEYWORDS]:
        terms = Terms()
        lax = put(schema, path, without(holder, name))
        misses = JsonLowering(terms, lax, _OPEN, wide=False).failing(schema)
        yield from [] if misses is terms.dead else [misses.example]


def _read(text: bytes) -> Any:
    """The reference repeats a key that it has to invent, and here each gets a name of its own."""

    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for key, value in pairs:
            members[f"{key}{len(members)}" if key in members else key] = value
        return members

    return json.loads(text, object_pairs_hook=distinct)


def _with_a_repeat(value: Any) -> Iterator[Any]:
    """With the first item of one array twice."""
    if isinstance(value, list) and value:
        yield [value[0], *value]
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield from (put(value, (key,), each) for each in _with_a_repeat(value[key]))
