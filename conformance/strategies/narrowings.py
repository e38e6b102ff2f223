"""For each field of a dialect, a constraint and valid outputs that need just that freedom."""

from ..core.constraint import Constraint, Grammar, Json
from ..core.constraint.pattern import Either, Sequence, Text

_NULL = {"type": "null"}
_PAIR = Json({"type": "object", "properties": {"a": _NULL, "b": _NULL}})
_STRING = Json({"type": "string"})
_LEXEMES = Sequence((Either((Text("a"), Text("ab"))), Text("bc")))

PROBES: dict[str, tuple[Constraint, list[str]]] = {
    "whitespace": (_PAIR, ["{  }", "{\t}", "{\n}", "{\r}"]),
    "outer_whitespace": (Json(_NULL), [" null", "null\n"]),
    "unicode_escapes": (_STRING, [r'"\u00e9"']),
    "control_escapes": (_STRING, [r'"\u0001"']),
    "escaped_slash": (_STRING, [r'"\/"']),
    "raw_controls": (_STRING, ['"\x7f"', '"\x80"']),
    "respelled_literals": (Json({"enum": [[1, 2], "a/"]}), ["[1, 2]", r'"\u0061/"', r'"a\/"']),
    "number_forms": (Json({"type": "integer"}), ["1.0", "-0", "1e1"]),
    "exponents": (Json({"type": "number"}), ["1e1", "1E+1"]),
    "fraction_digits": (Json({"type": "number", "maximum": 1000}), ["1.123456789012345"]),
    "any_key_order": (_PAIR, ['{"b":null,"a":null}']),
    "undeclared_keys": (_PAIR, ['{"a":null,"c":1}']),
    "undeclared_items": (Json({"type": "array", "prefixItems": [_NULL]}), ["[null,1]"]),
    "untyped_values": (Json({"properties": {"a": _NULL}}), ["1"]),
    "unanchored_patterns": (Json({"type": "string", "pattern": "a"}), ['"ba"', '"ab"']),
    "any_format": (Json({"type": "string", "format": "date"}), ['"a"']),
    "overlapping_lexemes": (Grammar((_LEXEMES,), "lark"), ["abc"]),
}
