"""Pairs of loads that differ in one thing: a bound, a count, depth, length or kind of character."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, get_args

from ..core.constraint import Constraint, Grammar, Json, Regex, Structure, Tag, Tags, formats
from ..core.constraint.markup import opening_of_a_string
from ..core.constraint.pattern import Chars, Either, Pattern, Repeat, Rule, Sequence, Text

Output = tuple[tuple[str, int], ...]

GROWTH = 16
SHORT, LONG = 128, 2048  # bytes of output
FAR = 5000  # a bound that no output here comes near


class Growth(NamedTuple):
    varies: str
    small: tuple[Constraint, Output]
    large: tuple[Constraint, Output]


_STRING, _NULL = {"type": "string"}, {"type": "null"}
_LETTER = Chars((";;",), negated=True)
_MARKUP = "a model's markup"
_RUN = Repeat(_LETTER, 0, None)


def _words(count: int) -> list[str]:
    return [f"{7919 * n % 100_003:x}" for n in range(1, count + 1)]


def _ended(pattern: Pattern) -> Pattern:
    return Sequence((pattern, Text(";")))


def _array(**more: Any) -> Constraint:
    return Json({"type": "array", "items": {"type": "integer"}, **more})


def _object(count: int, required: bool = False) -> Constraint:
    keys = ["a", *_words(count)]
    schema = {"type": "object", "properties": dict.fromkeys(keys, _STRING)}
    return Json(schema | {"required": keys if required else [], "additionalProperties": False})


def _tools(count: int) -> Constraint:
    tags = (Tag(f"<f={name}>", {"type": "boolean"}, "</f>") for name in _words(count))
    return Tags(("<f=",), tuple(tags))


def _nested(depth: int) -> Constraint:
    schema: dict[str, Any] = _NULL
    for _ in range(depth):
        schema = {"type": "array", "items": schema}
    return Json(schema)


def _bracketed(depth: int) -> Constraint:
    pattern: Pattern = Text("a")
    for _ in range(depth):
        pattern = Repeat(Sequence((Text("("), pattern, Text(")"))), 0, 1)
    return Grammar((pattern,))


# Each with no bound if it is given None, and with the start of an output and what that repeats.
_BOUNDED: dict[str, tuple[Callable[[int | None], Constraint], str, str]] = {
    "`maxLength`": (lambda n: Json(_STRING | {"maxLength": n} if n else _STRING), '"', "a"),
    "`maxItems`": (lambda n: _array(maxItems=n) if n else _array(), "[", "1,"),
    "a count in a regex": (lambda n: Regex(_ended(Repeat(_LETTER, 0, n))), "", "a"),
    "a count in EBNF": (lambda n: Grammar((_ended(Repeat(_LETTER, 0, n)),)), "", "a"),
    "`max_chars`": (lambda n: Structure(formats.AnyText(max_chars=n)), "", "a"),
}


def bounds() -> list[Growth]:
    return [
        Growth(name, *((make(n), ((start, 1), (unit, SHORT))) for n in (None, FAR)))
        for name, (make, start, unit) in _BOUNDED.items()
    ]


def _open_texts() -> Iterator[tuple[str, Constraint, str]]:
    """Places in which an output can go on with nearly any character, and the way into each."""
    yield "a JSON string", Json(_STRING), '"'
    yield "a regex", Regex(_ended(_RUN)), ""
    yield "free text", _tools(2), ""
    for style in get_args(formats.Style):
        markup = formats.Parameters(style, (("a", "string"),))
        yield _MARKUP, Structure(markup), opening_of_a_string(style, "a")


def characters() -> list[Growth]:
    """A run of something other than letters, which a grammar may have several ways to read."""
    others = {"spaces": " ", "half a marker": "<", "characters past ASCII": "é"}
    return [
        Growth(
            f"{name} in {place}",
            (constraint, ((start, 1), ("a", 4 * SHORT))),
            (constraint, ((start, 1), (char, 4 * SHORT // len(char.encode())))),
        )
        for place, constraint, start in _open_texts()
        for name, char in others.items()
        if char == " " or place != _MARKUP  # the styles share their free text
    ]


def lengths() -> list[Growth]:
    right, left = (Sequence(row) for row in ((_LETTER, Rule(0)), (Rule(0), _LETTER)))
    places = [(name, each, start, "a") for name, each, start in _open_texts() if name != _MARKUP]
    places += [
        ("an array", _array(), "[", "1,"),
        ("white space", _array(), "[", " "),
        ("right recursion", Grammar((Either((right, Text(";"))),)), "", "a"),
        ("left recursion", Grammar((Either((left, Text(";"))),)), ";", "a"),
        ("nested brackets", Json({}), "", "["),
    ]
    return [
        Growth(
            f"the length of {name}",
            *((constraint, ((start, 1), (unit, n // len(unit)))) for n in (SHORT, LONG)),
        )
        for name, constraint, start, unit in places
    ]


def siblings() -> list[Growth]:
    """Steps in one part of a constraint, beside few other parts and beside many."""
    places = {"keys": (_object, '{"a":"'), "tools": (_tools, "")}
    return [
        Growth(f"the number of {name}", *((make(n), ((start, 1), ("a", SHORT))) for n in (4, 64)))
        for name, (make, start) in places.items()
    ]


# Each with a small size.
_SIZED: dict[str, tuple[Callable[[int], Constraint], int]] = {
    **{name: (make, 64) for name, (make, _, _) in _BOUNDED.items()},
    "`minLength`": (lambda n: Json(_STRING | {"minLength": n}), 32),
    "the digits of a bound": (lambda n: Json({"type": "integer", "maximum": int("7" * n)}), 1),
    "the size of an `enum`": (lambda n: Json({"enum": _words(n)}), 10),
    "the length of a constant": (lambda n: Json({"const": "".join(_words(n))}), 16),
    "the number of alternatives": (lambda n: Regex(Either(tuple(map(Text, _words(n))))), 64),
    "the number of optional keys": (_object, 8),
    "the number of required keys": (lambda n: _object(n, required=True), 8),
    "the number of tools": (_tools, 4),
    "the depth of a schema": (_nested, 3),
    "the depth of a grammar": (_bracketed, 3),
}


def sizes() -> list[Growth]:
    return [
        Growth(name, (make(small), ()), (make(GROWTH * small), ()))
        for name, (make, small) in _SIZED.items()
    ]
