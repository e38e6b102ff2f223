"""Strategies for what is long or large: constants, counts, bounds and outputs."""

from collections.abc import Callable

from hypothesis import strategies as st

from ..core.constraint import Choice, Constraint, Grammar, Json, Regex, Structure, formats
from ..core.constraint.pattern import Chars, Either, Group, Pattern, Repeat, Sequence, Text
from . import content
from .keywords import Keywords

Constraints = st.SearchStrategy[Constraint]


def _texts(char: str) -> st.SearchStrategy[str]:
    """Backends cut long literals into pieces, and a cut can fall on either side of an escape."""
    words = content.many_words(100).map("".join)
    lengths = st.tuples(st.sampled_from([0, 3, 31, 70]), st.sampled_from([40, 70, 200]))
    return st.builds(lambda word, n: word[: n[0]] + char + word[-n[1] :], words, lengths)


_SYNTAXES: dict[str, Callable[[Pattern], Constraint]] = {
    "a regex": Regex,
    "EBNF": lambda pattern: Grammar((pattern,)),
    "Lark": lambda pattern: Grammar((pattern,), "lark"),
}


def _literals(char: str) -> dict[str, Constraints]:
    texts, null = _texts(char), {"type": "null"}
    kinds = list(_SYNTAXES.values())
    return {
        "const": texts.map(lambda text: Json({"const": text})),
        "enum": texts.map(lambda text: Json({"enum": [text, text[:-1] + "z"]})),
        "key": texts.map(
            lambda k: Json({"type": "object", "properties": {k: null}, "required": [k]})
        ),
        "rule": st.builds(lambda make, text: make(Text(text)), st.sampled_from(kinds), texts),
        "choice or tag": texts.map(lambda text: Choice((text, "a")))
        | texts.map(lambda text: Structure(formats.ConstString(text))),
    }


CONSTANTS = {
    f"{char!a} in a long {place}": each
    for char in 'a\n"é'
    for place, each in _literals(char).items()
}

# Wide and shallow, past any limit on nesting that a parser counts towards.
_MANY = 1200
WIDE: dict[str, Constraints] = {
    f"many groups in {name}": st.just(make(Sequence((Group(Text("a")),) * _MANY)))
    for name, make in _SYNTAXES.items()
}

# On either side of what a double, and an integer of 32 or 64 bits, can hold.
_huge = st.builds(
    lambda sign, power, off: sign * (2**power + off),
    st.sampled_from([1, -1]),
    st.sampled_from([53, 53, 62, 63, 64]),
    st.sampled_from([-1, 1, 3]),
)
_wrapping = st.sampled_from([2**31, 2**32, 2**32 + 1, 2**63 - 1])
_fine = st.sampled_from([0.1234567, 0.9999999, -0.0000004, 1e-7, 2.0000001, -1.9999996])
_BOUNDS = "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"
_OF_NULLS: Keywords = {"type": "array", "items": {"type": "null"}}
_COUNTED: dict[str, Keywords] = {
    "maxLength": {"type": "string"},
    "maxItems": _OF_NULLS,
    "maxProperties": {"type": "object", "additionalProperties": {"type": "null"}},
}


def _with(schema: Keywords, keyword: str, values: st.SearchStrategy[object]) -> Constraints:
    return values.map(lambda value: Json(schema | {keyword: value}))


_thousands = st.sampled_from([(998, 1000), (1023, 1025)])
NUMBERS: dict[str, Constraints] = {
    **{f"huge {name}": _with({"type": "integer"}, name, _huge) for name in _BOUNDS},
    **{f"fine {name}": _with({"type": "number"}, name, _fine) for name in _BOUNDS},
    **{f"wrapping {name}": _with(each, name, _wrapping) for name, each in _COUNTED.items()},
    "huge const": _with({}, "const", _huge),
    "huge range": _huge.map(lambda n: Json({"type": "integer", "minimum": n, "maximum": n + 2})),
    "long string": _thousands.map(
        lambda n: Json({"type": "string", "minLength": n[0], "maxLength": n[1]})
    ),
    "long array": _thousands.map(
        lambda n: Json({"type": "array", "items": {"const": 1}, "minItems": n[0], "maxItems": n[1]})
    ),
    "long repeat": _thousands.map(lambda n: Regex(Repeat(Chars(("ac",)), *n))),
}

LONG = 1500  # repeats, of a token or more each
_units: st.SearchStrategy[Pattern] = st.builds(
    Sequence,
    st.tuples(st.just(Either((Text("a"), Text("é")))), st.builds(Text, content.plain_words)),
)


def _repeated(unit: Pattern, least: int) -> list[Constraint]:
    run = Repeat(unit, least, None)
    tag = formats.Tag("<f>", formats.Or((formats.ConstString("a"), formats.ConstString("é"))), ";")
    return [
        Regex(run),
        Grammar((run,)),
        Json({"type": "array", "items": {"type": "integer"}, "minItems": least}),
        Json({"const": 'aé"' * least} if least else {"type": "string"}),
        Structure(formats.Repeat(tag, least // 2, None)),
    ]


def _pumped(index: int) -> st.SearchStrategy[tuple[Constraint, Constraint]]:
    return _units.map(lambda unit: (_repeated(unit, 0)[index], _repeated(unit, LONG)[index]))


# A constraint with no bound, and a narrower one that has only its long outputs.
OUTPUTS = {name: _pumped(n) for n, name in enumerate(["regex", "ebnf", "array", "string", "tags"])}
