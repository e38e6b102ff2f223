"""Each kind of input catches a fault that the other kinds cannot show."""

import json
import sys

import pytest
from kind_faults import FOUND_BY
from support import execute


@pytest.mark.slow
@pytest.mark.parametrize("fault", FOUND_BY)
def test_a_seeded_fault_is_found_by_its_kind(tmp_path, fault):
    test, clause = FOUND_BY[fault]
    command = sys.executable, "-m", "pytest", "--pyargs", "conformance.suites", "-k", test
    done = execute(*command, f"--target=seeded:{fault}", f"--out={tmp_path}", cwd=tmp_path)
    findings = json.loads((tmp_path / "results.json").read_text())["findings"]
    assert any(each["clause"].startswith(clause) for each in findings), done.stdout
    assert done.returncode == 1
