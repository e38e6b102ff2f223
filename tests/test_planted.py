"""The gate on the real llguidance, wrapped with the changes in `tests/regressions/`."""

import json
import sys

import pytest
from support import ROOT, conformance, execute

from conformance.targets.spec import installed_version

RELEASE = f"llguidance=={installed_version('llguidance')}"
# Families are independent, so what fails one of them fails a whole run.
PLANTED = {
    "RollbackOverAStopFallsShort": "state",
    "RollbackKeepsTheCachedMask": "state",
    "ExclusiveMaximumIsInclusive": "mask",
    "MinimumIsExclusive": "mask",
    "PatternsLetALineBreakThrough": "mask",
    "FractionalStepsAreDoubled": "mask",
    "OneItemTooMany": "mask",
    "StopsAfterAComma": "stop",
    "RefusesAnyOf": "admit",
    "JumpForwardIsGone": "state",
    "CopyingACompleteMatcherCrashes": "state",
    "KernelSkipsAnOddLastLogit": "kernel",
}
GATES = {
    "against": [f"--against={RELEASE}"],
    "baseline": [
        f"--baseline={ROOT}/reports/baseline.json",
        "--model=HuggingFaceTB/SmolLM2-135M-Instruct",
    ],
}


def wrapped(folder, change):
    """An interpreter whose llguidance has the change."""
    python = folder / "python"
    path = ROOT / "tests/regressions"
    python.write_text(
        f'#!/bin/sh\nPLANTED={change} PYTHONPATH="{path}" exec "{sys.executable}" "$@"'
    )
    python.chmod(0o755)
    return python


def run(folder, python, *arguments):
    done = conformance("run", f"--target=llguidance@{python}", f"--out={folder}/out", *arguments)
    assert (folder / "out/results.json").exists(), done.stderr
    return done, json.loads((folder / "out/results.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("gate", GATES)
@pytest.mark.parametrize("change", PLANTED)
def test_a_planted_regression_fails_with_a_case_that_is_clean_on_the_release(
    tmp_path, change, gate
):
    python = wrapped(tmp_path, change)
    done, results = run(tmp_path, python, f"--suite={PLANTED[change]}", *GATES[gate])
    worse = [f for f in results["findings"] if (f["standing"], f["level"]) == ("worse", "MUST")]
    assert (done.returncode, bool(worse)) == (1, True)
    for finding in worse:
        script = tmp_path / "out" / finding["repro"]
        assert [execute(each, script).returncode for each in (python, sys.executable)] == [1, 0]
    replays = (
        conformance("replay", tmp_path / "out" / f["case"], f"--target={RELEASE}") for f in worse
    )
    assert any(each.returncode == 0 for each in replays)


@pytest.mark.slow
@pytest.mark.parametrize("gate", GATES)
def test_a_rebuild_with_a_harmless_change_passes(tmp_path, gate):
    done, results = run(tmp_path, wrapped(tmp_path, "Rebuilt"), "--seed=1", *GATES[gate])
    assert done.returncode == 0
    assert {each["standing"] for each in results["findings"]} <= {"same", "newly-found"}


def test_a_baseline_replays_on_its_release_what_it_does_not_record(tmp_path):
    options = f"--baseline={tmp_path}/known.json", "--suite=state", "--depth=quick"
    run(tmp_path, wrapped(tmp_path, "Rebuilt"), *options, "--update-baseline")
    baseline = json.loads((path := tmp_path / "known.json").read_text())
    baseline["coverage"]["llguidance"]["build"]["version"] += "+unreleased"
    path.write_text(json.dumps(baseline | {"entries": []}))

    done, results = run(tmp_path, wrapped(tmp_path, "Rebuilt"), *options, "--seed=1")
    assert (done.returncode, {f["standing"] for f in results["findings"]}) == (0, {"newly-found"})
    assert results["targets"][0]["against"] == RELEASE
    assert run(tmp_path, wrapped(tmp_path, "Rebuilt"), *options, "--strict")[0].returncode == 1
    assert (
        run(tmp_path, wrapped(tmp_path, "RollbackKeepsTheCachedMask"), *options)[0].returncode == 1
    )
