"""The gate: known findings pass, new ones fail, and fixed ones are called out."""

import json
import shutil
import sys

import pytest
from msgspec.structs import replace
from support import (
    BACKENDS,
    accept,
    assert_one_line,
    case_of,
    conformance,
    execute,
    model,
    quick_run,
)

from conformance.core import files
from conformance.core.constraint import Json
from conformance.core.coverage import Coverage
from conformance.core.dialect import STANDARD
from conformance.core.errors import UsageError
from conformance.core.operations import Op
from conformance.core.results import ONE_STOP_ID, Cell, Keyword, Results, TargetInfo
from conformance.core.verdict import verdict
from conformance.runner.baseline import BaselineFile, Entry
from conformance.runner.options import Options
from conformance.runner.run import run

LEAK = case_of(accept('"'), Op("mask"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "baseline.json"


def gate(path, target, *more, suite="special"):
    return quick_run(path.parent, "--suite", suite, "--target", target, "--baseline", path, *more)


def write(path, *entries, covering=()):
    coverage = {name: Coverage({}, {}) for name in covering}
    files.save(path, BaselineFile(1, list(entries), coverage))


def entry(target, clause="special.never-text", case=LEAK):
    return Entry(target=target, clause=clause, cause="an old label", reason="keep me", case=case)


def stored(path):
    return [(e["target"], e["cause"], e["reason"]) for e in json.loads(path.read_text())["entries"]]


def test_with_no_build_to_replay_on_only_what_was_recorded_passes(path):
    write(path, covering=[target := "seeded:SpecialsAreText"])
    assert gate(path, target)[0].returncode == 2
    assert gate(path, target, "--update-baseline")[0].returncode == 0
    assert stored(path) == [(target, "allowed: text-fits", "")]
    done, results = gate(path, target, "--strict")
    assert (done.returncode, [f["in_baseline"] for f in results["findings"]]) == (0, [True])
    assert results["cells"][0]["outcome"] == "fail"

    done, _ = gate(path, target, "--seed=7")
    assert (done.returncode, "name one with --against" in done.stdout) == (2, True)
    assert gate(path, target, "--seed=7", f"--against={target}", "--strict")[0].returncode == 0


def test_a_label_alone_excuses_nothing(path):
    gate(path, "seeded:PaddingAllowed", "--update-baseline")
    path.write_text(path.read_text().replace(":PaddingAllowed", ":AllPaddingAllowed"))
    done, results = gate(path, "seeded:AllPaddingAllowed")
    assert (done.returncode, "undecided" in [f["standing"] for f in results["findings"]]) == (
        2,
        True,
    )


def test_the_name_of_another_adapter_is_never_taken_for_a_package(path):
    gate(path, "seeded", "--update-baseline")
    build = json.loads(path.read_text())["coverage"]["seeded"]["build"]
    assert build == {"version": "1.0", "on_index": False}


def test_a_should_finding_does_not_fail(path):
    write(path, covering=["seeded:TailBitsSet"])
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


def test_an_entry_stays_known_on_a_build_that_was_given_up_on(path):
    write(path, entry(target := "seeded:SpecialsAreTextAndStopsLoop"))
    options = f"--target={target}", "--against=seeded:SpecialsAreText", f"--baseline={path}"
    options += "--suite=stop", "--suite=special"
    _, results = quick_run(path.parent, *options, CONFORMANCE_DEADLINE="0.3")
    known = [each for each in results["findings"] if each["clause"] == "special.never-text"]
    assert [(each["found_by"], each["in_baseline"]) for each in known] == [("baseline", True)]


@pytest.mark.parametrize(("reason", "is_lost"), [(ONE_STOP_ID, True), ("of the one case", False)])
def test_a_case_that_happens_to_be_unsupported_loses_no_stop_ids(reason, is_lost):
    cell = Cell("x", "stop.every-id-ends", "generated", "unsupported", 0, 0, reason)
    target = TargetInfo("x", "1", STANDARD, [], [], against="x==1")
    results = Results(1, True, "quick", 0, [target], [cell], [])
    coverage = {"x": Coverage({}, {cell.clause: ["generated"]})}
    BaselineFile(1, [], coverage).note_losses(results, lambda _: ["stop"])
    assert results.lost == ([cell] if is_lost else [])


def test_a_known_should_does_not_excuse_a_must(path):
    write(path, replace(entry("seeded:SpecialsAreText"), level="SHOULD"))
    assert gate(path, "seeded:SpecialsAreText", "--against=seeded")[0].returncode == 1


def test_an_entry_that_fails_otherwise_is_called_out(path):
    write(path, entry("seeded:SpecialsAreText"))
    done, results = gate(
        path, "seeded:SpecialsAreText", "--against=seeded:SpecialsAreText", "--strict"
    )
    assert (done.returncode, [each["now"] for each in results["stale"]]) == (
        1,
        ["allowed: text-fits"],
    )


def test_a_cause_that_comes_back_with_another_case_keeps_its_words(path):
    clean = entry("seeded:SpecialsAreText", case=case_of(Op("mask")))
    write(path, replace(clean, cause="allowed: text-fits"))
    gate(path, "seeded:SpecialsAreText", "--update-baseline")
    assert stored(path) == [("seeded:SpecialsAreText", "allowed: text-fits", "keep me")]


def recorded_as(path, target, *more, suite):
    """The correct backend's baseline, under the name of a variant."""
    assert gate(path, "seeded", "--update-baseline", *more, suite=suite)[0].returncode == 0
    path.write_text(path.read_text().replace('"seeded"', f'"{target}"'))


def test_lost_coverage_fails_the_gate_until_it_is_accepted(path):
    recorded_as(path, target := "seeded:LacksValidate", suite="draft")
    path.write_text(path.read_text().replace('"quick"', '"deep"'))  # a shallower run sees it too
    done, results = gate(path, target, suite="draft")
    assert (done.returncode, [c["clause"] for c in results["lost"]]) == (
        1,
        ["draft.validate-is-pure"],
    )
    assert "Coverage lost on seeded:LacksValidate: draft.validate-is-pure" in done.stdout
    assert 'failures="1"' in (path.parent / "junit.xml").read_text()
    command = sys.executable, "-m", "pytest", "--pyargs", "conformance.suites", "-k", "test_draft"
    options = f"--conformance-target={target}", f"--conformance-baseline={path}"
    done = execute(*command, *options, "--conformance-depth=quick", cwd=path.parent)
    assert (done.returncode, done.stdout.count("Coverage lost")) == (1, 1)
    assert gate(path, target, "--update-baseline", suite="draft")[0].returncode == 0
    assert "validate-is-pure" not in path.read_text()
    assert gate(path, target, "--strict", suite="draft")[0].returncode == 0


def test_a_keyword_that_was_enforced_and_is_now_refused_is_a_regression(path, tmp_path):
    recorded_as(path, "seeded:RefusesReferences", suite="admit")
    old = shutil.copy(tmp_path / "results.json", tmp_path / "old.json")
    done, results = gate(path, "seeded:RefusesReferences", suite="admit")
    assert (done.returncode, [each["keyword"] for each in results["lost_keywords"]]) == (
        1,
        ["$ref"],
    )
    assert "$ref was enforced, and is now refused" in done.stdout
    compared = conformance("diff", old, tmp_path)
    assert (compared.returncode, "Lost: $ref was enforced" in compared.stdout) == (1, True)
    assert conformance("diff", tmp_path, old).returncode == 0


def test_a_baseline_made_with_a_model_needs_that_model(path, tmp_path):
    name = model(tmp_path / "model")
    recorded_as(path, "seeded", "--model", name, suite="special")
    assert gate(path, "seeded", "--model", f"{name}/", "--strict")[0].returncode == 0
    done, results = gate(path, "seeded")
    assert (done.returncode, {c["reason"] for c in results["lost"]}) == (
        1,
        {f"it needs --model {name}"},
    )
    arguments = "run", "--target=seeded", "--baseline", path, "--model=no-such/model"
    mistyped = conformance(*arguments, cwd=tmp_path, HF_HUB_OFFLINE="1")
    assert_one_line(mistyped, "no-such/model")


def test_a_baseline_with_nothing_for_a_target_gives_no_verdict(path):
    write(path, entry("seeded"))
    targets = "--target=seeded", "--target=seeded:Narrow"
    done = conformance("run", *targets, "--baseline", path, cwd=path.parent)
    assert_one_line(done, "baseline.json has nothing for seeded:Narrow")


def test_an_entry_that_is_now_refused_is_not_fixed_and_is_kept(path):
    schema = {"$ref": "#/$defs/a", "$defs": {"a": {"type": "string"}}}
    case = case_of(accept('"'), Op("mask"), constraint=Json(schema))
    write(path, entry(target := "seeded:RefusesReferences", case=case))
    done, results = gate(path, target, "--update-baseline")
    assert (done.returncode, [each["refused"] for each in results["stale"]]) == (0, [True])
    assert ("Now refused by" in done.stdout, "Fixed" in done.stdout) == (True, False)
    assert stored(path) == [(target, "an old label", "keep me")]


@pytest.mark.parametrize(
    ("cell", "depth", "status"),
    [
        (("unsupported", None), "quick", 1),
        (("not-run", "refused"), "quick", 1),
        (("not-run", None), "standard", 1),
        (("not-run", None), "quick", 0),  # which leaves some checks out
        (("timeout", "machine"), "standard", 2),
        (("not-run", "unreached"), "standard", 2),
    ],
)
def test_a_lost_pass_fails_unless_the_machine_or_chance_is_the_cause(cell, depth, status):
    cells = [
        Cell("lib", "mask.sound", "generated", "pass", 1, 0, None),
        Cell("lib", "mask.sound", "m", cell[0], 0, 0, "why", gap=cell[1]),
    ]
    results = Results(1, True, depth, 0, [TargetInfo("lib", "2", STANDARD, [], [])], cells, [])
    coverage = Coverage({"mask": "standard"}, {"mask.sound": ["generated", "m"]})
    results.lost = list(coverage.lost(results, "lib", ["mask"]))
    assert verdict(results).status == status


@pytest.mark.parametrize(("elsewhere", "status"), [("unsupported", 0), ("not-run", 2)])
def test_a_call_that_a_target_lacks_need_not_be_reached_on_each_vocabulary(elsewhere, status):
    cells = [
        Cell("lib", "mask.sound", "generated", "pass", 1, 0, None),
        Cell("lib", "state.masks-agree", "generated", elsewhere, 0, 0, "why"),
        Cell("lib", "state.masks-agree", "m", "not-run", 0, 0, "why", gap="unreached"),
    ]
    results = Results(1, True, "quick", 0, [TargetInfo("lib", "2", STANDARD, [], [])], cells, [])
    assert verdict(results).status == status


@pytest.mark.parametrize(("seed", "lost"), [(0, True), (1, False)])
def test_a_keyword_that_is_now_partly_refused_is_lost_on_the_same_cases(seed, lost):
    keywords = [Keyword("lib", "$ref", "enforced", compiled=1, refused=3, stopped=1, passed=0)]
    results = Results(1, True, "standard", seed, [], [], [], keywords=keywords)
    coverage = Coverage({"admit": "standard"}, {}, {"$ref": "enforced"}, seed=0)
    assert list(coverage.lost_keywords(results, "lib")) == keywords * lost


def test_a_kernel_that_is_gone_is_lost_coverage_if_kernels_were_tested():
    results = Results(1, True, "quick", 0, [TargetInfo("lib", "2", STANDARD, [], [])], [], [])
    coverage = Coverage({"kernel": "standard"}, {"kernel.exact": ["kernel fast (cpu)"]})
    assert [cell.kernel for cell in coverage.gone(results, "lib", ["kernel"])] == ["fast"]
    assert list(coverage.gone(results, "lib", ["stop"])) == []


@pytest.mark.parametrize(
    ("target", "entries", "reason"),
    [
        ("seeded:TailBitsSet", [], "new SHOULD violations: 1"),
        ("seeded", [entry("seeded")], "stale baseline entries: 1"),
    ],
)
def test_a_strict_gate_also_fails_on_a_should_and_on_a_stale_entry(path, target, entries, reason):
    write(path, *entries, covering=[target])
    done, _ = gate(path, target, "--against=seeded", "--strict")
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
