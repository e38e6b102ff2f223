"""The reference against the independent validators, and against answers worked out by hand."""

from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SMALL, STRING

from conformance.core import vocabulary
from conformance.core.constraint import Json, Regex, Tag, Tags
from conformance.core.constraint.pattern import Chars, Dot, Either, Repeat, Sequence, Text, source
from conformance.core.dialect import NARROWEST, Dialect
from conformance.oracle.reference import Reference
from conformance.oracle.reference.characters import unicode_escape, utf8
from conformance.oracle.reference.terms import Terms
from conformance.oracle.validators import is_valid
from conformance.strategies.constraints import any_constraint
from conformance.strategies.vocabularies import pool
from conformance.strategies.walk import Walker

seeds = st.integers(0, 2**32)


def walked(constraint, seed):
    rng = Random(seed)
    entry = rng.choice(pool(0))
    reference = Reference(constraint, vocabulary.load(entry.source))
    walker = Walker(reference, entry.stop_ids, rng)
    walk = walker.into_tag if walker.start.awaiting else walker.completion
    return walker.start, reference.vocabulary.text(walk(walker.start)), rng


def at(constraint, text, dialect=NARROWEST):
    return Reference(constraint, vocabulary.load(SMALL)).start(dialect).after(text)


@settings(max_examples=200)
@given(any_constraint(), seeds)
def test_walks_end_in_output_that_the_independent_validator_accepts(constraint, seed):
    start, output, _ = walked(constraint, seed)
    assert start.after(output).complete
    assert not start.after(output).incomplete
    assert is_valid(constraint, output)


@settings(max_examples=200)
@given(any_constraint(), seeds)
def test_near_misses_lie_on_the_right_side(constraint, seed):
    start, output, rng = walked(constraint, seed)
    for _ in range(20):
        cut = rng.randint(0, len(output))
        patch = rng.choice([b"", bytes([rng.choice(b' ",:.0e\\{}[]<f\n\x80')]), output[:cut][-3:]])
        mutant = output[:cut] + patch + output[cut + rng.randint(0, 2) :]
        valid, position = is_valid(constraint, mutant), start.after(mutant)
        assert not (valid and position.incomplete)
        assert not (position.complete and valid is False)
        if position.promised:
            assert is_valid(constraint, mutant + position.must.example) is not False


@settings(max_examples=40)
@given(any_constraint(), seeds)
def test_masks_match_token_by_token_stepping(constraint, seed):
    start, output, rng = walked(constraint, seed)
    position = start.after(output[: rng.randint(0, len(output))])
    texts = start.reference.vocabulary.texts
    assert position.may_mask.tolist() == [bool(t) and not position.after(t).illegal for t in texts]
    assert position.must_mask.tolist() == [bool(t) and position.after(t).promised for t in texts]
    assert not (position.must_mask & ~position.may_mask).any()


EDGES = [0, 0x7F, 0x80, 0x7FF, 0x800, 0xD7FF, 0xE000, 0xFFFF, 0x10000, 0x10FFFF]
code_points = st.sampled_from(EDGES) | st.characters(codec="utf-8").map(ord)


@given(code_points, code_points, st.lists(code_points))
def test_character_ranges_are_spelled_exactly(one, other, probes):
    terms, (lo, hi) = Terms(), sorted([one, other])
    raw, escaped = utf8(terms, [(lo, hi)]), unicode_escape(terms, [(lo, hi)])
    for point in {*probes, *EDGES, lo, hi, max(lo - 1, 0), min(hi + 1, 0x10FFFF)} - {
        0xD800,
        0xDFFF,
    }:
        units = chr(point).encode("utf-16-be").hex(" ", 2).split()
        escape = "".join(f"\\u{unit}" for unit in units).encode()
        assert terms.step(raw, chr(point).encode()).accepts == (lo <= point <= hi)
        assert terms.step(escaped, escape).accepts == (lo <= point <= hi)


OBJECT = Json(
    {
        "type": "object",
        "properties": {"a": {"type": "integer"}, "b": {"enum": ["x", None]}},
        "required": ["b"],
    }
)
PAIR = Json({"type": "array", "items": {"type": "null"}, "minItems": 1, "maxItems": 2})
TAGS = Tags(("aab",), (Tag("aab>", {"type": "null"}, ";"),))


@pytest.mark.parametrize(
    ("constraint", "text", "side"),
    [
        (OBJECT, b'{"a":-1,"b":null}', "every dialect"),
        (OBJECT, b' { "b" : "\\u0078", "a": 1.0 } ', "the standard"),
        (OBJECT, b'{"b":null,"c":[{"d":1e3}]}', "the standard"),
        (OBJECT, b'{"b":null,"b":7}', "may"),
        (OBJECT, b'{"\\u0061":"', "neither"),
        (OBJECT, b'{"a":1}', "neither"),
        (OBJECT, b'{"a":01', "neither"),
        (PAIR, b"[null,null]", "every dialect"),
        (PAIR, b"[]", "neither"),
        (PAIR, b"[null,null,", "neither"),
        (STRING, b'"\\ud800"', "may"),
        (STRING, b'"\xed\xa0', "neither"),
        (STRING, b'"\xc0', "neither"),
        (STRING, b'"\n', "neither"),
        (Regex(Dot()), b"\n", "may"),
        (TAGS, b"aaab>null;aa", "every dialect"),
        (TAGS, b"\xff", "may"),
        (TAGS, b"aaab?", "neither"),
        (TAGS, b"aab>null;aab?", "neither"),
    ],
)
def test_which_side_an_output_is_on(constraint, text, side):
    narrow, full = at(constraint, text), at(constraint, text, Dialect())
    sides = {
        "every dialect": narrow.complete,
        "the standard": full.complete,
        "may": not full.incomplete,
        "neither": full.illegal,
    }
    assert next(name for name, on_it in sides.items() if on_it) == side


def test_a_walk_leaves_a_loop_whose_only_exit_is_unprintable():
    sevens = Regex(Sequence((Repeat(Text("7"), 1, None), Text("\n"))))
    assert all(is_valid(sevens, walked(sevens, seed)[1]) for seed in range(20))


def test_complete_and_awaiting_are_different_states():
    once = Tags(TAGS.triggers, TAGS.tags, "format", stop_after_first=True)
    required = Tags(TAGS.triggers, TAGS.tags, "format", at_least_one=True)
    positions = at(TAGS, b"aa"), at(TAGS, b"aab"), at(once, b"aab>null;"), at(required, b"")
    assert [(each.complete, each.awaiting) for each in positions] == [
        (True, True),
        (False, False),
        (True, False),
        (False, True),
    ]


def test_dialects_that_share_a_reference_stay_apart():
    reference = Reference(TAGS, vocabulary.load(SMALL))
    promised = [reference.start(d).after(b"aab> ").promised for d in (Dialect(), NARROWEST)]
    assert promised == [True, False]


def test_only_literals_spell_a_token():
    either = at(Regex(Either((Text("<s>"), Repeat(Dot(), 1, None)))), b"")
    assert either.spells(b"<s>")
    assert not either.spells(b"<t>")


def test_patterns_print_with_the_grouping_and_escapes_they_need():
    group = Either((Text("a."), Chars(("az", "]]", "\n\n"), negated=True)))
    pattern = Sequence((group, Repeat(Text("ab"), 2, None), Repeat(Dot(), 0, 1)))
    assert source(pattern) == r"(a\.|[^a-z\]\n])(ab){2,}.?"


@pytest.mark.parametrize(
    ("output", "valid"),
    [
        (b'{"a":1.5e1,"b":null}', True),
        (b'{"a":1.0000000000000000000000000000000001,"b":null}', False),
        (b'{"b":null,"c":NaN}', False),
        (b'{"b":1,"b":null}', None),
    ],
)
def test_the_independent_validator_is_exact_and_strict(output, valid):
    assert is_valid(OBJECT, output) is valid
