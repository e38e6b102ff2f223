"""A deep run of an instrumented build keeps cases, mutates them, and saves them for any run."""

import json
from random import Random
from types import SimpleNamespace

import msgspec
import pytest
from support import EOS, SMALL, assert_one_line, case_of, conformance, findings, quick_run

from conformance.core.constraint import Json, Regex
from conformance.core.constraint.pattern import Either, Repeat, Sequence, Text
from conformance.core.operations import MatcherCase, Op
from conformance.kinds.matcher.guide import Guide


def decoding(constraint, output):
    ops = (Op("decode", tokens=(*output.encode(), EOS)),)
    return MatcherCase(SMALL, (EOS,), "tokenizer", constraint, ops)


CASES = [
    decoding(Regex(Sequence((Text("a"), Repeat(Text("b"), 1, 2)))), "ab"),
    decoding(Json({"type": "array", "items": {"type": "null"}}), "[]"),
    decoding(Regex(Either((Text("c"), Text("d")))), "c"),
    decoding(Json({"type": "string", "maxLength": 3}), '""'),
]


def guide_after(*places):
    counts = iter(places)
    guide = Guide(SimpleNamespace(places_reached=lambda: next(counts)))
    for case in CASES:
        guide.consider(case)
    return guide


def test_only_a_case_that_reaches_new_code_is_kept():
    assert guide_after(5, 5, 6, 6).kept == [CASES[0], CASES[2]]
    assert list(guide_after(0, 0, 0, 0).mutants(10, Random(0))) == []


def test_mutants_mix_the_kept_cases():
    mutants = [each.case for each in guide_after(1, 2, 3, 4).mutants(400, Random(0))]
    constraints = [each.constraint for each in mutants]
    assert Json({"type": "array", "items": {"type": "string", "maxLength": 3}}) in constraints
    assert any("b" in each.text and "d" in each.text for each in constraints if type(each) is Regex)
    assert all(each.decodes for each in mutants)


def test_a_saved_case_finds_what_no_search_would(tmp_path):
    guide = guide_after(0, 0, 0, 0)
    guide.kept.append(decoding(Regex(Text("open sesame!")), "open sesame!"))
    guide.save(folder := tmp_path / "cases")
    target = "seeded:StuckAfterAPassword"
    chosen = f"--target={target}", "--suite=mask", f"--saved-cases={folder}"
    done, results = quick_run(tmp_path / "out", *chosen)
    assert (done.returncode, len(findings(results, target)) > 0) == (1, True)


@pytest.mark.parametrize(
    ("content", "message"),
    [("{", "a.json"), (json.dumps(msgspec.to_builtins(case_of())), "this one does not")],
)
def test_a_file_that_is_no_saved_case_is_named(tmp_path, content, message):
    (tmp_path / "a.json").write_text(content)
    chosen = "--target=seeded", f"--saved-cases={tmp_path}", f"--out={tmp_path / 'out'}"
    assert_one_line(conformance("run", *chosen), message)


def test_only_a_deep_run_makes_the_folder(tmp_path):
    done = conformance("run", "--target=seeded", f"--saved-cases={tmp_path / 'none'}")
    assert_one_line(done, "is not a folder of saved cases")
