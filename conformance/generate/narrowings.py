"""For each field of a dialect, constraints on which it makes a difference."""

from hypothesis import strategies as st

from ..constraint import Constraint, Grammar, Json, Schema
from ..constraint.pattern import Either, Sequence, Text


def _any_of(*schemas: Schema) -> st.SearchStrategy[Constraint]:
    return st.sampled_from([Json(schema) for schema in schemas])


_PAIR = {"type": "object", "properties": {"a": {"type": "null"}, "b": {"type": "null"}}}
_STRING = _any_of({"type": "string"})

PROBES: dict[str, st.SearchStrategy[Constraint]] = {
    "whitespace": _any_of(_PAIR),
    "outer_whitespace": _any_of({"type": "null"}),
    "unicode_escapes": _STRING,
    "control_escapes": _STRING,
    "escaped_slash": _STRING,
    "raw_controls": _STRING,
    "respelled_literals": _any_of({"const": [1, 2]}),
    "number_forms": _any_of({"type": "integer"}),
    "exponents": _any_of({"type": "number"}),
    "fraction_digits": _any_of({"type": "number", "minimum": 0, "maximum": 1}),
    "any_key_order": _any_of({**_PAIR, "required": ["a", "b"]}),
    "undeclared_keys": _any_of(_PAIR),
    "undeclared_items": _any_of({"type": "array", "prefixItems": [{"type": "null"}]}),
    "untyped_values": _any_of({"properties": {"a": {"type": "null"}}}),
    "unanchored_patterns": _any_of({"type": "string", "pattern": "a"}),
    "any_format": _any_of({"type": "string", "format": "date"}),
    "overlapping_lexemes": st.just(
        Grammar((Sequence((Either((Text("a"), Text("ab"))), Text("bc"))),), "lark")
    ),
}
