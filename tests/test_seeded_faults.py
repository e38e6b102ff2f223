"""A correct backend passes every clause, and every clause catches a fault of its own."""

import sys

import cost_faults  # noqa: F401, it adds to SEEDED
import kernel_faults  # noqa: F401, so does this
import pytest
from faults import SEEDED
from support import campaign_on, conformance, execute, findings, outcomes, quick_run, seeded_script

from conformance.campaign.loop import Campaign
from conformance.campaign.stored import CaseFile
from conformance.core import files
from conformance.core.contract import CLAUSES, ENGINE_CLAUSES, FAMILIES, OF_TWO_BUILDS, family
from conformance.kinds.cost.executor import CostExecutor
from conformance.kinds.cost.kind import KIND as COST
from conformance.kinds.registry import AnyCase

OF_LIBRARIES = [clause for clause in CLAUSES if clause not in (*ENGINE_CLAUSES, *OF_TWO_BUILDS)]


def test_every_clause_has_a_seeded_fault():
    assert {clauses[0] for clauses in SEEDED.values()} == set(OF_LIBRARIES)


@pytest.mark.parametrize(
    ("target", "seed", "suites"),
    [("seeded", 0, FAMILIES), pytest.param("seeded:Narrow", 2, FAMILIES, marks=pytest.mark.slow)],
)
def test_a_correct_backend_passes_every_clause(tmp_path, target, seed, suites):
    chosen = (f"--suite={name}" for name in suites)
    done, results = quick_run(tmp_path, f"--target={target}", f"--seed={seed}", *chosen)
    assert results["findings"] == []
    asked = (clause for clause in OF_LIBRARIES if family(clause) in suites)
    assert outcomes(results, target) == dict.fromkeys(asked, "pass")
    assert {each["support"] for each in results["keywords"]} >= {"enforced", "refused"}
    assert done.returncode == 0


def test_every_freedom_that_the_contract_leaves_can_be_taken(tmp_path):
    suites = (f"--suite={name}" for name in FAMILIES if name not in ("mask", "admit", "cost"))
    done, results = quick_run(tmp_path, "--target=seeded:Unusual", "--seed=1", *suites)
    assert (done.returncode, results["findings"]) == (0, [])


@pytest.mark.parametrize("suite", dict.fromkeys(map(family, OF_LIBRARIES)))
def test_each_fault_is_caught_by_its_clause(tmp_path, suite, start, start_kernel):
    faults = {
        f"seeded:{name}": clauses for name, clauses in SEEDED.items() if family(clauses[0]) == suite
    }
    done, results = quick_run(tmp_path, f"--suite={suite}", *(f"--target={t}" for t in faults))
    failed = {
        target: {c for c, outcome in outcomes(results, target).items() if outcome == "fail"}
        for target in faults
    }
    assert failed == {target: set(clauses) for target, clauses in faults.items()}
    assert done.returncode == (0 if suite == "cost" else 1)  # whose clauses are SHOULD

    if suite == "kernel":
        correct = campaign_on(start_kernel("seeded", "main"))
    elif suite == "cost":
        correct = Campaign(COST, CostExecutor(start("seeded")))
    else:
        correct = campaign_on(start("seeded", sampling=suite == "stop"))
    for target in faults:
        for finding in findings(results, target):
            script = seeded_script(tmp_path / finding["repro"])
            assert (script.returncode, script.stdout[-22:]) == (1, "The fault is present.\n")

            fixed = tmp_path / "fixed.py"
            source = (tmp_path / finding["repro"]).read_text()
            fixed.write_text(source.replace(f"select({target[7:]!r})", "select('Matcher')"))
            assert seeded_script(fixed).returncode == 0

            stored = files.load(tmp_path / finding["case"], CaseFile[AnyCase], "case")
            assert correct.replay(stored.case, stored.clause) == []


def test_what_could_not_be_checked_does_not_look_like_a_pass(tmp_path):
    targets = "--target=seeded:NeverStops", "--target=seeded:MaskRaises"
    done, results = quick_run(tmp_path, "--suite=stop", *targets)
    reasons = {c["clause"]: c["reason"] for c in results["cells"] if "NeverStops" in c["target"]}
    assert reasons["stop.every-id-ends"].startswith("blocked by stop.allowed-when-complete")
    assert set(outcomes(results, "seeded:MaskRaises").values()) == {"not-run"}
    assert "RuntimeError: internal error" in results["targets"][1]["notes"][0]
    assert done.returncode == 1  # for the finding on the first
    assert conformance("report", tmp_path, "--out", tmp_path).returncode == 2


def test_a_crash_is_reported_whichever_suite_meets_it(tmp_path):
    done, results = quick_run(tmp_path, "--suite=trigger", "--target=seeded:Segfaults")
    assert [finding["clause"] for finding in results["findings"]] == ["state.answers-in-time"]
    assert done.returncode == 1
    without_its_backend = execute(
        sys.executable, tmp_path / results["findings"][0]["repro"], PYTHONPATH=""
    )
    assert without_its_backend.returncode == 2
