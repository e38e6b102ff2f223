"""Where the contract draws its lines, and what the harness does when it cannot be sure."""

import dataclasses

import pytest
from msgspec.structs import replace
from support import CONTROL, EOS, WORD, accept, case_of, reduced

from conformance.core.constraint import Regex, Tag, Tags
from conformance.core.constraint.pattern import Dot, Repeat, Text
from conformance.core.errors import HarnessError
from conformance.core.operations import Op
from conformance.core.violation import DeadPrefix, Valid
from conformance.kinds.matcher.check import check_case
from conformance.kinds.matcher.witness import confirm

MASK = Op("mask")
ANYTHING = Regex(Repeat(Dot(), 1, None))
LAZY = Tags(("<f",), (Tag("<f>", {"type": "string"}, "</f>"),))


def violated(target, case):
    return sorted({(each.clause, each.cause) for each in check_case(target, case).violations})


def test_a_stop_id_is_exempt_only_where_the_constraint_ends_with_its_text(start):
    target = start("seeded:OrdinaryStopIsText")

    def with_word_as_stop(constraint):
        return violated(target, case_of(MASK, constraint=constraint, stop_ids=(EOS, WORD)))

    assert with_word_as_stop(Regex(Text("END"))) == []
    assert with_word_as_stop(Regex(Text("END!"))) == [
        ("stop.masked-until-complete", "allowed: not-special, text-fits")
    ]
    assert with_word_as_stop(ANYTHING) == [
        ("stop.masked-until-complete", "allowed: not-special, text-completes, text-fits")
    ]


def test_a_special_token_is_exempt_where_it_is_spelled_or_the_text_is_free(start):
    target = start("seeded:SpecialsAreText")
    assert violated(target, case_of(MASK, constraint=Regex(Text("<ctl>!")))) == []
    assert violated(target, case_of(MASK, constraint=LAZY)) == []
    assert violated(target, case_of(accept('<f>"'), MASK, constraint=LAZY)) == [
        ("special.never-text", "allowed: text-fits")
    ]


def test_a_library_answers_only_for_the_stop_ids_it_was_told(start):
    case = case_of(accept('"'), MASK, stop_ids=(EOS, WORD, CONTROL), told="default")
    assert violated(start("seeded:UntoldSpecialsAreText"), case) == [
        ("stop.default-loading", "allowed: text-fits")
    ]


def test_nothing_after_a_missed_trigger_is_blamed_on_another_clause(start):
    case = case_of(accept('<f>"a'), MASK, constraint=LAZY)
    assert violated(start("seeded:MissesSplitTrigger"), case) == [
        ("trigger.enforced-after", "unconstrained")
    ]


def test_a_slip_within_a_tags_json_is_not_blamed_on_the_trigger(start):
    case = case_of(accept('<f>"\\'), MASK, constraint=LAZY)
    assert violated(start("seeded:SlipsInsideStrings"), case) == []


def test_two_errors_are_no_evidence(start):
    assert (
        "state.mask-is-pure"
        not in check_case(start("seeded:MaskRaises"), case_of(Op("flags"), MASK)).held
    )


def test_rollback_beyond_a_declared_window_is_unspecified(start):
    target = start("seeded:ReloadLosesHistory")
    case = case_of(accept('"abc'), Op("reload"), Op("rollback", count=3), MASK)
    assert violated(target, case) == [("state.round-trips", "differs: error, reloaded, rollback")]
    target.profile = replace(target.profile, rollback_window=2)
    assert violated(target, case) == []


def test_a_clause_is_not_held_by_a_case_that_never_reaches_it(start):
    held = check_case(start("seeded"), case_of(accept('"a'), MASK)).held
    assert "stop.masked-until-complete" in held
    assert not held & {"stop.allowed-when-complete", "state.rollback-restores"}


def test_without_a_kernel_the_mask_is_still_judged(start):
    case = case_of(accept('"'), Op("sample", tokens=(CONTROL,)))
    assert violated(start("seeded:SpecialsAreText", sampling=False), case) == [
        ("special.never-text", "allowed: text-fits")
    ]


def test_shrinking_leaves_only_what_the_fault_needs(start):
    target = start("seeded:RollbackIgnoresStop")
    noisy = case_of(
        accept('"hello'),
        MASK,
        Op("validate", tokens=(97, 98)),
        Op("fork", 1, others=(0,)),
        accept(' world"', EOS),
        Op("rollback", count=1),
        MASK,
    )
    case, violation = reduced(target, noisy)
    assert violation.cause == "differs: over-stop, rollback"
    assert [(op.op, len(op.tokens)) for op in case.ops] == [
        ("new", 0),
        ("accept", 3),
        ("rollback", 0),
        ("mask", 0),
    ]
    assert [token.piece for token in case.vocabulary.tokens] == ["<eos>"]


@pytest.mark.parametrize("claim", [Valid(b'"open'), DeadPrefix((ord('"'),))])
def test_a_claim_that_the_independent_validator_rejects_is_a_harness_error(start, claim):
    case = case_of(accept('"'), MASK)
    violation = check_case(start("seeded:SpecialsAreText"), case).violations[0]
    with pytest.raises(HarnessError, match="independent validator"):
        confirm(start("seeded"), case, dataclasses.replace(violation, claim=claim))
