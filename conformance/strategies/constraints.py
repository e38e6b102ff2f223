"""Strategies for constraints."""

from itertools import permutations
from typing import Any

from hypothesis import strategies as st

from ..core.constraint import Constraint, Json, Regex, Schema, Structure, Tag, Tags, formats
from ..core.constraint.pattern import Chars, Dot, Either, Pattern, Repeat, Sequence, Text
from ..core.constraint.schema import without
from .markup import MARKUP_ALPHABET, TAG_STYLES

_words = st.text("ab", min_size=1, max_size=2) | st.sampled_from(["name", "id", "x y", "é", "日本"])
_constants = st.one_of(
    _words,
    st.text('abé"\\\n<>', max_size=3),
    st.integers(-12, 120),
    st.sampled_from([None, True, False]),
)
_scalars = st.sampled_from(["string", "string", "integer", "boolean", "null"]).map(
    lambda kind: {"type": kind}
) | st.lists(_constants, min_size=1, max_size=4, unique=True).map(lambda enum: {"enum": enum})


@st.composite
def _arrays(draw: st.DrawFn, items: st.SearchStrategy[Schema]) -> Schema:
    schema: dict[str, Any] = {"type": "array", "items": draw(items)}
    least = draw(st.integers(0, 2))
    if least:
        schema["minItems"] = least
    if draw(st.booleans()):
        schema["maxItems"] = max(least, 1) + draw(st.integers(0, 2))
    return schema


@st.composite
def _objects(draw: st.DrawFn, values: st.SearchStrategy[Schema], least: int = 1) -> dict[str, Any]:
    keys = draw(st.lists(_words, min_size=least, max_size=3, unique=True))
    schema: dict[str, Any] = {"type": "object", "properties": {key: draw(values) for key in keys}}
    if required := [key for key in keys if draw(st.booleans())]:
        schema["required"] = required
    if draw(st.booleans()):
        schema["additionalProperties"] = False
    return schema


def _schemas(depth: int) -> st.SearchStrategy[Schema]:
    if not depth:
        return _scalars
    inner = _schemas(depth - 1)
    return st.one_of(_scalars, _objects(inner), _arrays(inner))


def json_schemas() -> st.SearchStrategy[Constraint]:
    return st.builds(Json, _schemas(1) | _schemas(2))


def branching_schemas() -> st.SearchStrategy[Constraint]:
    """Objects whose members are all alike, so that different outputs reach similar states."""
    # A number has no closing mark, so inside one the mask depends on what may follow it.
    values = st.sampled_from([{"type": "integer"}, {"type": "number"}]) | _scalars
    objects = values.flatmap(lambda value: _objects(st.just(value), least=2))
    unforced = objects.map(lambda each: without(each, "required") | {"additionalProperties": False})
    return st.builds(Json, objects | unforced)


def json_strings() -> st.SearchStrategy[Constraint]:
    """Schemas that cannot be met without an open string."""
    string = st.just({"type": "string"})
    member = st.builds(
        lambda key, value: {"type": "object", "properties": {key: value}, "required": [key]},
        _words,
        string,
    )
    listed = st.builds(
        lambda item: {"type": "array", "items": item, "minItems": 1}, string | member
    )
    return st.builds(Json, string | member | listed)


def closed_strings(least: st.SearchStrategy[int] | None = None) -> st.SearchStrategy[Constraint]:
    """One string in a closed object, which is all that the strictest servers take."""

    def schema(key: str, length: int) -> Constraint:
        string = {"type": "string", **({"minLength": length} if length else {})}
        members = {"properties": {key: string}, "required": [key]}
        return Json({"type": "object", **members, "additionalProperties": False})

    return st.builds(schema, _words, st.just(0) if least is None else least)


_ranges = st.sampled_from(["az", "AZ", "09", "ac", " ~", "<>", "||", '""', "  ", "\n\n", "αω"])
_atoms = st.one_of(
    st.builds(Text, st.text("abc7.<é\n", min_size=1, max_size=3)),
    st.just(Dot()),
    st.builds(
        Chars, st.lists(_ranges, min_size=1, max_size=3, unique=True).map(tuple), st.booleans()
    ),
)


@st.composite
def _repeats(draw: st.DrawFn, parts: st.SearchStrategy[Pattern]) -> Pattern:
    least = draw(st.integers(0, 3))
    return Repeat(draw(parts), least, draw(st.none() | st.integers(max(least, 1), least + 3)))


def _patterns(depth: int) -> st.SearchStrategy[Pattern]:
    if not depth:
        return _atoms | _repeats(_atoms)
    parts = st.lists(_patterns(depth - 1), min_size=2, max_size=3).map(tuple)
    groups = st.builds(Either, st.lists(_atoms, min_size=2, max_size=2).map(tuple))
    return st.one_of(
        _patterns(0), st.builds(Sequence, parts), st.builds(Either, parts), _repeats(groups)
    )


def regexes() -> st.SearchStrategy[Constraint]:
    return st.builds(Regex, _patterns(1) | _patterns(2))


def documents() -> st.SearchStrategy[Constraint]:
    """Constraints that apply from the first byte, unlike tags that wait for a trigger."""
    return st.one_of(json_schemas(), json_schemas(), regexes(), regexes(), json_strings())


# Words over a tiny alphabet overlap themselves and each other in every way.
_styles = st.sampled_from(TAG_STYLES) | st.tuples(
    st.text(MARKUP_ALPHABET, min_size=1, max_size=4),
    st.text(MARKUP_ALPHABET, max_size=2),
    st.sampled_from(["</f>", "<", ">", "<f", ";"]),
)


@st.composite
def lazy_tags(draw: st.DrawFn, options: bool = True) -> Constraint:
    styles = draw(st.lists(_styles, min_size=1, max_size=2))
    if any(one[0] in other[0] for one, other in permutations(styles, 2)):
        del styles[1:]
    tags = []
    for trigger, opening, end in styles:
        for name in ["a", "f"] if draw(st.integers(0, 3)) == 3 else [""]:
            tags.append(Tag(trigger + name + opening, draw(_schemas(1)), end))
    triggers = tuple(style[0] for style in styles)
    if not draw(st.booleans()):  # the simplest example comes first, and more targets take this one
        return Tags(triggers, tuple(tags), "legacy")
    at_least_one, stop_after_first = (options and draw(st.integers(0, 3)) == 3 for _ in range(2))
    return Tags(triggers, tuple(tags), "format", at_least_one, stop_after_first)


@st.composite
def single_tags(draw: st.DrawFn, alphabet: str) -> Constraint:
    """Free text until a trigger, then one tag and the end. No character comes twice in the tag."""
    marks = "".join(draw(st.permutations(alphabet)))
    cut, length = draw(st.integers(1, 4)), draw(st.integers(1, 2))
    content = Regex(Repeat(Chars((draw(st.sampled_from(["09", "AF"])),)), length, length))
    tag = formats.Tag(marks[: cut + draw(st.integers(0, 1))], content, marks[-2:])
    return Structure(formats.TriggeredTags((marks[:cut],), (tag,), stop_after_first=True))


def any_constraint() -> st.SearchStrategy[Constraint]:
    return st.one_of(json_schemas(), regexes(), lazy_tags())
