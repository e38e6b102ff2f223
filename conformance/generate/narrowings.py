"""For each field of a dialect, a constraint on which it makes a difference."""

from typing import Any

from ..constraint import Constraint, Grammar, Json
from ..constraint.pattern import Either, Sequence, Text

_NULL = {"type": "null"}
_PAIR: dict[str, Any] = {"type": "object", "properties": {"a": _NULL, "b": _NULL}}
_STRING = Json({"type": "string"})

PROBES: dict[str, Constraint] = {
    "whitespace": Json(_PAIR),
    "outer_whitespace": Json(_NULL),
    "unicode_escapes": _STRING,
    "control_escapes": _STRING,
    "escaped_slash": _STRING,
    "raw_controls": _STRING,
    "respelled_literals": Json({"const": [1, 2]}),
    "number_forms": Json({"type": "integer"}),
    "exponents": Json({"type": "number"}),
    "fraction_digits": Json({"type": "number", "minimum": 0, "maximum": 1}),
    "any_key_order": Json({**_PAIR, "required": ["a", "b"]}),
    "undeclared_keys": Json(_PAIR),
    "undeclared_items": Json({"type": "array", "prefixItems": [_NULL]}),
    "untyped_values": Json({"properties": {"a": _NULL}}),
    "unanchored_patterns": Json({"type": "string", "pattern": "a"}),
    "any_format": Json({"type": "string", "format": "date"}),
    "overlapping_lexemes": Grammar(
        (Sequence((Either((Text("a"), Text("ab"))), Text("bc"))),), "lark"
    ),
}
