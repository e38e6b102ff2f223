"""The gate: known findings pass, new ones fail, and fixed ones are called out."""

import json

import pytest
from msgspec.structs import replace
from support import BACKENDS, accept, assert_one_line, case_of, conformance, quick_run

from conformance import files
from conformance.case import Op
from conformance.dialect import STANDARD
from conformance.errors import UsageError
from conformance.gate.baseline import BaselineFile, Coverage, Entry
from conformance.results import Results, TargetInfo
from conformance.runner.options import Options
from conformance.runner.run import run

LEAK = case_of(accept('"'), Op("mask"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "baseline.json"


def gate(path, target, *more, suite="special"):
    return quick_run(path.parent, "--suite", suite, "--target", target, "--baseline", path, *more)


def write(path, *entries):
    files.save(path, BaselineFile(1, list(entries)))


def entry(target, clause="special.never-text", case=LEAK):
    return Entry(target=target, clause=clause, cause="an old label", reason="keep me", case=case)


def stored(path):
    return [(e["target"], e["cause"], e["reason"]) for e in json.loads(path.read_text())["entries"]]


def test_a_recorded_finding_no_longer_fails_whatever_the_seed(path):
    write(path)
    assert gate(path, "seeded:SpecialsAreText")[0].returncode == 1
    assert gate(path, "seeded:SpecialsAreText", "--update-baseline")[0].returncode == 0
    assert stored(path) == [("seeded:SpecialsAreText", "allowed: text-fits", "")]
    done, results = gate(path, "seeded:SpecialsAreText", "--seed=7")
    assert (done.returncode, [f["in_baseline"] for f in results["findings"]]) == (0, [True])
    assert results["cells"][0]["outcome"] == "fail"


def test_a_new_cause_under_a_known_clause_fails(path):
    wraps = case_of(Op("accept", tokens=(2**32 + ord('"'),)))
    write(path, entry("seeded:IdsWrapAround", "special.bad-id-refused", wraps))
    done, results = gate(path, "seeded:IdsWrapAround")
    assert done.returncode == 1
    assert any(not finding["in_baseline"] for finding in results["findings"])


def test_a_should_finding_does_not_fail(path):
    write(path)
    done, results = gate(path, "seeded:TailBitsSet")
    assert (done.returncode, [f["level"] for f in results["findings"]]) == (0, ["SHOULD"])


def test_updating_drops_what_is_fixed_and_keeps_notes_and_what_was_not_run(path):
    write(path, entry("seeded"), entry("seeded:SpecialsAreText"), entry("xgrammar"))
    done, results = gate(path, "seeded")
    assert [(each["target"], each["clause"]) for each in results["stale"]] == [
        ("seeded", "special.never-text")
    ]
    assert "Fixed in seeded" in done.stdout
    assert len(stored(path)) == 3

    gate(path, "seeded", "--target=seeded:SpecialsAreText", "--update-baseline")
    assert stored(path) == [
        ("seeded:SpecialsAreText", "allowed: text-fits", "keep me"),
        ("xgrammar", "an old label", "keep me"),
    ]


def test_an_entry_that_still_fails_is_reported_even_if_the_search_misses_it(path):
    needle = case_of(accept('"open sesame'), Op("mask"))
    write(path, entry("seeded:LeaksAfterAPassword", case=needle))
    done, results = gate(path, "seeded:LeaksAfterAPassword")
    assert (done.returncode, [f["found_by"] for f in results["findings"]]) == (0, ["baseline"])
    assert results["cells"][0]["outcome"] == "fail"


def test_an_entry_that_cannot_be_replayed_is_kept_and_called_out(path):
    write(path, entry("outlines-core", case=case_of(Op("forced_text"))))
    _, results = gate(path, "outlines-core", "--update-baseline")
    assert "no call for forced_text" in results["stale"][0]["obstacle"]
    assert ("outlines-core", "an old label", "keep me") in stored(path)


def test_an_update_follows_a_link_and_never_overwrites_an_edit(path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(BACKENDS))
    write(path, entry("xgrammar"))
    (link := path.with_name("link.json")).symlink_to(path)
    options = Options(["seeded"], path.parent, ["reasoning", "special"], [], "quick", 0, link, True)
    run(options, lambda *_: None)
    assert link.is_symlink()
    with pytest.raises(UsageError, match="changed during the run"):
        run(options, lambda *_: write(path, entry("xgrammar"), entry("llguidance")))
    assert len(stored(path)) == 2


def test_a_known_should_does_not_excuse_a_must(path):
    write(path, replace(entry("seeded:SpecialsAreText"), level="SHOULD"))
    assert gate(path, "seeded:SpecialsAreText")[0].returncode == 1


def test_an_entry_that_fails_otherwise_is_called_out(path):
    write(path, entry("seeded:SpecialsAreText"))
    done, results = gate(path, "seeded:SpecialsAreText", "--strict")
    assert (done.returncode, [each["now"] for each in results["stale"]]) == (
        1,
        ["allowed: text-fits"],
    )


def test_a_cause_that_comes_back_with_another_case_keeps_its_words(path):
    clean = entry("seeded:SpecialsAreText", case=case_of(Op("mask")))
    write(path, replace(clean, cause="allowed: text-fits"))
    gate(path, "seeded:SpecialsAreText", "--update-baseline")
    assert stored(path) == [("seeded:SpecialsAreText", "allowed: text-fits", "keep me")]


def test_lost_coverage_is_called_out_and_fails_a_strict_gate(path):
    gate(path, "seeded", "--update-baseline", suite="draft")
    assert gate(path, "seeded", "--strict", suite="draft")[0].returncode == 0
    path.write_text(path.read_text().replace('"seeded"', '"seeded:LacksValidate"'))
    done, results = gate(path, "seeded:LacksValidate", suite="draft")
    assert (done.returncode, [c["clause"] for c in results["lost"]]) == (
        0,
        ["draft.validate-is-pure"],
    )
    assert "Coverage lost on seeded:LacksValidate: draft.validate-is-pure" in done.stdout
    assert gate(path, "seeded:LacksValidate", "--strict", suite="draft")[0].returncode == 1
    gate(path, "seeded:LacksValidate", "--update-baseline", suite="draft")
    assert "validate-is-pure" not in path.read_text()


def test_a_kernel_that_is_gone_is_lost_coverage_but_not_to_a_shallower_run():
    target = TargetInfo("lib==2", "2", STANDARD, [], [])
    results = Results(1, True, "standard", 0, [target], [], [])
    coverage = {"lib": Coverage({"kernel": "standard"}, {"kernel.exact": ["kernel fast (cpu)"]})}
    baseline = BaselineFile(1, [], coverage)
    assert [cell.kernel for cell in baseline.lost(results, ["kernel"])] == ["fast"]
    assert list(baseline.lost(results, ["stop"])) == []
    results.depth = "quick"
    assert list(baseline.lost(results, ["kernel"])) == []


@pytest.mark.parametrize(
    ("target", "entries", "reason"),
    [
        ("seeded:TailBitsSet", [], "new SHOULD violations: 1"),
        ("seeded", [entry("seeded")], "stale baseline entries: 1"),
    ],
)
def test_a_strict_gate_also_fails_on_a_should_and_on_a_stale_entry(path, target, entries, reason):
    write(path, *entries)
    done, _ = gate(path, target, "--strict")
    assert (done.returncode, reason in done.stdout) == (1, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": 2, "entries": []}', "baseline.json has format 2"),
        ('{"format": 1, "entries": [', "baseline.json is not valid JSON"),
        ('{"format": 1, "entries": [{}]}', "baseline.json is not a baseline"),
    ],
)
def test_a_newer_or_damaged_baseline_is_refused_by_name_and_left_alone(path, text, message):
    path.write_text(text)
    done = conformance(
        "run", "--target=seeded", "--baseline", path, "--update-baseline", cwd=path.parent
    )
    assert_one_line(done, message)
    assert path.read_text() == text
