"""Each kind of input catches a fault that the other kinds cannot show."""

import sys

import pytest
from kind_faults import FOUND_BY
from support import execute


@pytest.mark.slow
@pytest.mark.parametrize("fault", FOUND_BY)
def test_a_seeded_fault_is_found_by_its_kind(tmp_path, fault):
    test, clause = FOUND_BY[fault]
    command = sys.executable, "-m", "pytest", "--pyargs", "conformance.suites", "-k", test
    done = execute(*command, f"--conformance-target=seeded:{fault}", cwd=tmp_path)
    cases = [each.name for each in tmp_path.rglob("*.json")]
    assert (done.returncode, any(clause in name for name in cases)) == (1, True), done.stdout
