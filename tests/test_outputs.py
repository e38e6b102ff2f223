"""The `mask` and `admit` families: their causes, the keyword table and agreement."""

import pytest
from msgspec.structs import replace
from support import EOS, SMALL, quick_run, reduced

from conformance.core import vocabulary
from conformance.core.constraint import Json, Regex, Structure
from conformance.core.constraint.formats import AnyTokens, Tag
from conformance.core.constraint.pattern import Chars, Repeat, Text
from conformance.core.dialect import NARROWEST
from conformance.core.operations import MatcherCase, Op
from conformance.kinds.matcher.agreement import Comparison, Side
from conformance.kinds.matcher.check import check_case
from conformance.kinds.matcher.judge import output_causes
from conformance.kinds.matcher.sweep import MaskSweep
from conformance.oracle.reference import Reference

NULL = {"type": "null"}
PAIR = Json({"type": "object", "properties": {"a": NULL, "b": NULL}})


def decoding(constraint, *texts):
    ops = tuple(Op("decode", tokens=(*text.encode(), EOS)) for text in texts)
    return MatcherCase(SMALL, (EOS,), "tokenizer", constraint, ops)


def sweep(target, case):
    return MaskSweep(target, case, Reference(case.constraint, vocabulary.load(SMALL)))


def compared(one, other, case):
    comparison = Comparison()
    comparison.add(
        *(Side(sweep(t, case), lambda c, _, t=t: check_case(t, c)) for t in (one, other))
    )
    return comparison


def test_a_wrong_bit_off_the_walk_becomes_a_whole_output(start):
    target, case = start("seeded:RepeatsOnceMore"), decoding(Regex(Repeat(Text("a"), 1, 2)), "aa")
    assert check_case(target, case).violations == []
    violations = check_case(target, sweep(target, case).extended()).violations
    assert {(each.clause, each.claim.output) for each in violations} == {("mask.sound", b"aaa")}


def test_an_ignored_keyword_is_shrunk_out_of_its_surroundings(start):
    target = start("seeded:IgnoresMaxItems")
    schema = {"type": "array", "items": {"type": "string", "minLength": 2}, "maxItems": 2}
    noisy = decoding(Json({"title": "t", **schema}), '["abc", "de","f\\n"]')
    case, violation = reduced(target, noisy)
    assert (violation.clause, violation.cause) == (
        "admit.enforced-or-refused",
        "invalid-output: maxItems",
    )
    assert case.constraint in [Json({"type": "array", "maxItems": most}) for most in (0, 1)]


@pytest.mark.parametrize(("dialect", "clauses"), [(None, []), ("any_key_order", ["mask.complete"])])
def test_a_refusal_is_a_violation_only_within_the_dialect(start, dialect, clauses):
    target = start("seeded:Narrow")
    if dialect:
        target.profile = replace(target.profile, dialect=replace(NARROWEST, **{dialect: True}))
    case = decoding(PAIR, '{"b":null,"a":null}')
    assert [each.clause for each in check_case(target, case).violations] == clauses


def test_what_the_contract_leaves_open_is_no_witness(start):
    target = start("seeded")
    result = check_case(target, decoding(PAIR, '{"a":null,"a":null}', '{"\\ud800":0}'))
    assert result.violations == []


def test_a_keyword_behind_a_dynamic_reference_is_not_the_cause():
    schema = {"$defs": {"x": NULL | {"$dynamicAnchor": "y"}}, "items": {"$dynamicRef": "#y"}}
    (breach,) = output_causes.breaches(Json({"type": "array", **schema}), b"[1]")
    assert output_causes.essence(breach.traits, "items") == {"dynamic-ref"}


def test_an_ignored_applicator_does_not_stand_for_a_broken_sibling():
    schema = {"type": "object", "propertyNames": {"enum": ["a"]}, "additionalProperties": NULL}
    (key,), (value,) = (
        output_causes.breaches(Json(schema), o) for o in (b'{"b":null}', b'{"a":1}')
    )
    cause = output_causes.essence(key.traits, "propertyNames")
    assert cause <= key.traits
    assert not cause <= value.traits


def test_a_fault_that_needs_an_operator_in_a_class_does_not_stand_for_every_class():
    caret, wide = (
        output_causes.of_token(Regex(Chars((span,))), b"", b"b") for span in ("^b", "bé")
    )
    assert output_causes.essence(caret) - wide == {"operator-in-class"}


@pytest.mark.parametrize(("text", "traits"), [(b"<a", set()), (b"<a>", {"two-readings"})])
def test_a_token_that_fits_whole_and_as_text_is_a_trait(start, text, traits):
    context = sweep(start("seeded"), decoding(Structure(Tag("<", AnyTokens(), ">")))).context
    assert context.at(tuple(text)).output == text
    assert output_causes.of_readings(context, tuple(text)) == traits


def test_each_differing_bit_is_put_down_to_a_named_field(start):
    comparison = compared(
        start("seeded"), start("seeded:Narrow"), decoding(Json({"type": "integer"}), "7")
    )
    # Four kinds of white space before and after, and `.`, `e` and `E`.
    assert comparison.dialect == {"outer_whitespace": 8, "number_forms": 1, "exponents": 2}
    assert (comparison.states, comparison.violations, comparison.unexplained) == (2, 0, 0)


def test_a_differing_bit_is_a_violation_only_with_a_witness(start):
    correct, faulty = start("seeded"), start("seeded:RepeatsOnceMore")
    case = decoding(Regex(Repeat(Text("a"), 1, 2)), "aa")
    comparison = compared(correct, faulty, case)
    assert (comparison.violations, comparison.dialect.total(), comparison.unexplained) == (1, 0, 0)

    unconfirmed = Comparison()
    unconfirmed.add(
        *(Side(sweep(t, case), lambda c, _: check_case(correct, c)) for t in (correct, faulty))
    )
    assert (unconfirmed.violations, unconfirmed.unexplained) == (0, 1)
    assert unconfirmed.example == "'a' (97) after 'aa', under a{1,2}"


def test_the_keyword_table_tells_enforced_from_refused_and_ignored(tmp_path):
    done, results = quick_run(tmp_path, "--suite=admit", "--target=seeded:IgnoresMaxItems")
    table = {each["keyword"]: each["support"] for each in results["keywords"]}
    shown = [table[name] for name in ("maxItems", "minItems", "uniqueItems", "format: date")]
    assert shown == ["ignored", "enforced", "refused", "ignored"]
    assert [finding["cause"] for finding in results["findings"]] == ["invalid-output: maxItems"]
    assert "| maxItems | ignored |" in (tmp_path / "matrix.md").read_text()
    assert done.returncode == 1
