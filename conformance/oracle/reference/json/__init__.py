"""JSON Schemas as terms: the schema becomes shapes, and each shape the text that can spell it."""

import re
from collections.abc import Iterator

from ....core.constraint import Schema
from ....core.dialect import Dialect
from ..terms import Term, Terms
from .arrays import lower_array
from .document import Document
from .numbers import lower_number
from .objects import ObjectLowering
from .shapes import Claims, Shape, Shapes
from .strings import lower_string
from .text import JsonText

TYPES = ("null", "boolean", "number", "string", "array", "object")

# A constant's number that backends print in different ways: `1.0` as `1`, `1e+20` in full.
_RESPELLED = re.compile(r"\d(\.0\b|e)|\d{16}")


class JsonLowering:
    """`dialect` decides the spellings, and `wide` which way an unmodelled keyword errs."""

    def __init__(self, terms: Terms, schema: Schema, dialect: Dialect, wide: bool) -> None:
        self._terms = terms
        self._text = JsonText(terms, dialect)
        self._document = Document(schema)
        self._shapes = {kind: Shapes(kind, self._document, dialect, wide) for kind in TYPES}

    def document(self) -> Term:
        space = self._text.space if self._text.dialect.outer_whitespace else self._terms.empty
        return self._terms.seq(space, self._value(((self._document.root, True),)), space)

    def _value(self, claims: Claims) -> Term:
        claims = tuple(dict.fromkeys(claims))

        def options() -> Iterator[Term]:
            for kind in TYPES:
                for shape in self._shapes[kind].of(claims):
                    yield self._as_written(kind, shape)

        return self._terms.choice((self, claims), options)

    def _as_written(self, kind: str, shape: Shape) -> Term:
        terms = self._terms
        term = self._lower(kind, shape._replace(constants=()))
        if not shape.constants or self._text.dialect.respelled_literals:
            return term
        written = shape.constants[0]
        has_one_spelling = kind == "string" or not _RESPELLED.search(written)
        agreed = has_one_spelling and len(set(shape.constants)) == 1
        fits = agreed and terms.step(term, written.encode()).accepts
        return terms.literal(written.encode()) if fits else terms.dead

    def _lower(self, kind: str, shape: Shape) -> Term:
        match kind:
            case "number":
                return lower_number(self._terms, shape, self._text.dialect)
            case "string":
                return lower_string(self._text, shape)
            case "array":
                return lower_array(self._text, shape, self._value)
            case "object":
                keys = self._shapes["string"].of(shape.names)
                return ObjectLowering(self._text, shape, self._value, keys).lower()
        literals: dict[bool | None, bytes]
        literals = {None: b"null"} if kind == "null" else {True: b"true", False: b"false"}
        allowed = (v for v in literals if all((other == v) == eq for other, eq in shape.equal))
        return self._terms.alt(*(self._terms.literal(literals[value]) for value in allowed))
