"""How outputs are written: as compact JSON, or with the separators that a schema asks for."""

import json
import re
from typing import Any, NamedTuple

from conformance.core.constraint import Schema, ecma
from conformance.oracle.reference.regex import RegexLowering
from conformance.oracle.reference.terms import Terms

OPTIONS = "x-guidance"  # where llguidance reads a schema's options

# A string, which may be cut short, or else what lies between values.
_PIECE = re.compile(rb'"(?:\\.?|[^"\\])*"?|[,:]|[ \t\n\r]+', re.DOTALL)


class Spelling(NamedTuple):
    comma: bytes = b","
    colon: bytes = b":"

    def write(self, text: bytes) -> bytes:
        """JSON, or the start of it, in this spelling."""
        separators = {b",": self.comma, b":": self.colon}
        return _PIECE.sub(lambda piece: separators.get(piece[0], piece[0].lstrip()), text)


COMPACT = Spelling()


def asked_for(schema: Schema) -> Spelling:
    options = schema.get(OPTIONS) if isinstance(schema, dict) else None
    if not isinstance(options, dict):
        return COMPACT
    return Spelling(
        _shortest(options.get("item_separator"), b","),
        _shortest(options.get("key_separator"), b":"),
    )


def compact(value: Any) -> bytes:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")  # which is how JSON writes a lone surrogate


def _shortest(pattern: object, mark: bytes) -> bytes:
    branches = ecma.read(pattern) if isinstance(pattern, str) else None
    text = RegexLowering(Terms(), False).lower(branches[0].pattern).example if branches else mark
    return text if text.strip() == mark else mark
