"""The gate: known findings pass, new ones fail, and fixed ones are called out."""

import json

import pytest
from support import accept, case_of, quick_run

from conformance import files
from conformance.baseline import Baseline, BaselineFile, Entry
from conformance.case import Op
from conformance.errors import UsageError

LEAK = case_of(accept('"'), Op("mask"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "baseline.json"


def gate(path, target, *more, suite="special"):
    return quick_run(path.parent, "--suite", suite, "--target", target, "--baseline", path, *more)


def write(path, *entries):
    files.save(path, BaselineFile(1, list(entries)))


def entry(target, clause="special.never-text", case=LEAK):
    return Entry(target=target, clause=clause, cause="an old label", note="keep me", case=case)


def stored(path):
    return [(e["target"], e["cause"], e["note"]) for e in json.loads(path.read_text())["entries"]]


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
    assert [(each["target"], each["clause"]) for each in results["fixed"]] == [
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
    assert "was not replayed" in results["targets"][0]["notes"][0]
    assert ("outlines-core", "an old label", "keep me") in stored(path)


def test_an_update_follows_a_link_and_never_overwrites_an_edit(path):
    write(path, entry("xgrammar"))
    (link := path.with_name("link.json")).symlink_to(path)
    baseline = Baseline.load(link)
    baseline.update(link, [])
    assert link.is_symlink()
    write(path, entry("xgrammar"), entry("llguidance"))
    with pytest.raises(UsageError, match="changed during the run"):
        baseline.update(link, [])
    assert len(stored(path)) == 2
