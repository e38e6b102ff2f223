"""A correct backend passes every clause, and every clause catches a fault of its own."""

import sys

import pytest
from faults import SEEDED
from support import execute, findings, outcomes, quick_run

from conformance import files
from conformance.case import CaseFile
from conformance.contract import CLAUSES, FAMILIES, family
from conformance.replay import replay


def test_every_clause_has_a_seeded_fault():
    assert {clauses[0] for clauses in SEEDED.values()} == set(CLAUSES)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_correct_backend_passes_every_clause(tmp_path, seed):
    done, results = quick_run(tmp_path, "--target=seeded", f"--seed={seed}")
    assert results["findings"] == []
    assert outcomes(results, "seeded") == dict.fromkeys(CLAUSES, "pass")
    assert done.returncode == 0


@pytest.mark.parametrize("suite", FAMILIES)
def test_each_fault_is_caught_by_its_clause(tmp_path, suite, start):
    faults = {
        f"seeded:{name}": clauses for name, clauses in SEEDED.items() if family(clauses[0]) == suite
    }
    done, results = quick_run(tmp_path, f"--suite={suite}", *(f"--target={t}" for t in faults))
    failed = {
        target: [
            clause for clause, outcome in outcomes(results, target).items() if outcome == "fail"
        ]
        for target in faults
    }
    assert failed == faults
    assert done.returncode == 1

    correct = start("seeded", sampling=True)
    for target in faults:
        for finding in findings(results, target):
            script = execute(sys.executable, tmp_path / finding["repro"])
            assert (script.returncode, script.stdout[-22:]) == (1, "The fault is present.\n")

            fixed = tmp_path / "fixed.py"
            source = (tmp_path / finding["repro"]).read_text()
            fixed.write_text(source.replace(f"select({target[7:]!r})", "select('Matcher')"))
            assert execute(sys.executable, fixed).returncode == 0

            stored = files.load(tmp_path / finding["case"], CaseFile, "case")
            assert replay(correct, stored.case, stored.clause) == []
