"""Strategies for structural tags in the `format` shape. `Token(n)` is the nth control token."""

from typing import get_args

from hypothesis import strategies as st

from ..core.constraint import Constraint, Json, Regex, Structure, formats
from ..core.constraint.formats import AnyText, ConstString, Format, Sequence, Tag
from ..core.constraint.pattern import Chars, Repeat, Token
from . import content
from .markup import MARKUP_ALPHABET, TAG_STYLES
from .patterns import grammars, regexes

Formats = st.SearchStrategy[Format]

_ARGUMENTS = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
_DIGITS = Regex(Repeat(Chars(("09",)), 1, None))

_marks = st.text(MARKUP_ALPHABET, min_size=1, max_size=3) | st.sampled_from(
    [end for *_, end in TAG_STYLES]
)
_excludes = st.lists(
    st.sampled_from(["ab", "aa", "é", "<a"]), min_size=1, max_size=2, unique=True
).map(tuple)
_maybe_excludes = st.just(()) | _excludes
_counts = st.integers(0, 3)
CONSTANTS: Formats = st.builds(ConstString, content.words)
_json: Formats = st.sampled_from(
    [Json({"type": "boolean"}), Json({"type": "string"}), Json(_ARGUMENTS)]
)
_bounded = st.one_of(CONSTANTS, _json, st.just(_DIGITS))
_types = st.dictionaries(
    st.sampled_from(["a", "id"]), st.sampled_from(["string", "integer", "boolean"]), min_size=1
).map(lambda types: tuple(sorted(types.items())))


def _tags(contents: Formats, begin: str | Token | None = None) -> st.SearchStrategy[Tag]:
    ends = _marks | st.lists(_marks, min_size=2, max_size=2, unique=True).map(tuple)
    if isinstance(begin, Token):
        return st.builds(Tag, st.just(begin), contents, ends | st.just(Token(1)))
    begins = st.sampled_from([begin, f"{begin}a>"]) if begin else _marks
    return st.builds(Tag, begins, contents, ends)


def by_type(inner: Formats) -> dict[str, Formats]:
    several, flags = st.lists(inner, min_size=2, max_size=3).map(tuple), st.booleans()
    contents = inner | st.just(AnyText())
    triggers = st.sampled_from(["<f", "<<", "[T]", "«"])
    excluded = st.sampled_from([(), (Token(1),)])

    def repeats(least: int, most: int | None) -> Formats:
        return st.builds(formats.Repeat, inner, st.just(least), st.just(most), st.just(True))

    def triggered(trigger: str) -> Formats:
        tags = st.lists(_tags(contents, trigger), min_size=1, max_size=2).map(tuple)
        return st.builds(
            formats.TriggeredTags, st.just((trigger,)), tags, flags, flags, _maybe_excludes
        )

    return {
        "const_string": CONSTANTS,
        "json_schema": _json,
        "regex": regexes(),
        "grammar": grammars(tokens=False),
        "any_text": st.builds(
            AnyText, _maybe_excludes, st.none() | _counts, st.none() | st.none() | _counts
        ),
        "token": st.just(Token(0)),
        "exclude_token": st.builds(formats.ExcludeToken, excluded),
        "any_tokens": st.builds(formats.AnyTokens, excluded, st.none() | _counts),
        "sequence": st.builds(Sequence, several),
        "or": st.builds(formats.Or, several),
        "optional": repeats(0, 1),
        "plus": repeats(1, None),
        "star": repeats(0, None),
        "repeat": st.builds(
            formats.Repeat, inner, st.integers(0, 2), st.none() | st.integers(2, 3)
        ),
        "tag": _tags(contents) | _tags(contents, Token(0)),
        "tags_with_separator": st.builds(
            formats.TagsWithSeparator,
            st.lists(_tags(contents), min_size=1, max_size=2).map(tuple),
            st.sampled_from([",", "", "\n"]),
            flags,
            flags,
        ),
        "triggered_tags": triggers.flatmap(triggered),
        "token_triggered_tags": st.builds(
            formats.TokenTriggeredTags, st.tuples(_tags(inner, Token(0))), excluded, flags, flags
        ),
        "dispatch": st.builds(
            formats.Dispatch, st.tuples(st.tuples(triggers, inner)), flags, _maybe_excludes
        ),
        "token_dispatch": st.builds(
            formats.TokenDispatch, st.tuples(st.tuples(st.just(Token(0)), inner)), flags, excluded
        ),
    }


ALONE = by_type(_bounded)
STYLES: dict[str, Formats] = {
    style: st.builds(formats.Parameters, st.just(style), _types)
    for style in get_args(formats.Style)
}
_LIMITED: dict[str, Formats] = {
    "max_chars": st.builds(AnyText, max_chars=st.integers(1, 2)),
    "max_tokens": st.builds(AnyText, max_tokens=st.integers(1, 2)),
}
_HOLDERS = (
    *("sequence", "or", "optional", "plus", "star", "repeat", "dispatch", "token_dispatch"),
    *("tag", "tags_with_separator", "triggered_tags", "token_triggered_tags"),
)


def _around(inner: Formats) -> dict[str, Formats]:
    holders = {name: each for name, each in by_type(inner).items() if name in _HOLDERS}
    # Most control tokens' text ends in `>` too, which a backend may mistake for the tag's end.
    return holders | {"tag that a token begins": inner.map(lambda each: Tag(Token(0), each, ">"))}


NESTED: dict[str, st.SearchStrategy[Constraint]] = {
    f"{name} in {holder}": st.builds(Structure, around)
    for name, inner in (ALONE | _LIMITED).items()
    for holder, around in _around(inner).items()
}


def structures() -> st.SearchStrategy[Constraint]:
    """Formats inside one another."""
    return st.builds(Structure, st.one_of(*by_type(st.one_of(*ALONE.values())).values()))


@st.composite
def model_shapes(draw: st.DrawFn) -> Constraint:
    """Tags like real models': reasoning, then tool calls alone, in a section or in turns."""
    arguments = draw(st.just(Json(_ARGUMENTS)) | st.one_of(*STYLES.values()))
    indexed = Sequence((_DIGITS, ConstString("<|sep|>"), arguments))
    trigger, opening, end = draw(st.sampled_from(TAG_STYLES))
    body = draw(st.sampled_from([arguments, indexed]))
    calls = tuple(Tag(f"{trigger}{name}{opening}", body, end) for name in ("f", "fg"))
    thinking = ("<think>", "</think>")
    options = draw(st.tuples(st.booleans(), st.booleans()))
    listed = formats.TagsWithSeparator(calls, draw(st.sampled_from(["", "\n"])), at_least_one=True)
    final = Tag("<|channel|>final<|message|>", AnyText(), ("<|end|>", "<|return|>"))
    answers: list[Format] = [
        formats.TriggeredTags((trigger,), calls, *options, thinking),
        formats.TriggeredTags(
            ("<calls>",), (Tag("<calls>\n", listed, "</calls>"),), *options, thinking
        ),
        formats.TagsWithSeparator((*calls, final), "<|start|>assistant"),
        calls[0],
    ]
    answer = draw(st.sampled_from(answers))
    begin = draw(st.sampled_from(["", "<think>"]))
    reasoning = Tag(begin, AnyText(draw(st.sampled_from([(), thinking]))), "</think>")
    gap = [ConstString("\n\n")] if draw(st.booleans()) else []
    return Structure(draw(st.sampled_from([Sequence((reasoning, *gap, answer)), answer])))
