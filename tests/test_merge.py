"""`conformance report`: a GPU's cells take the place of those that awaited one."""

import json

import pytest
from support import conformance

GPU = "Some | GPU"


def cell(outcome, device, gpu=None):
    counts = {"cases": 0, "timeouts": 0, "reason": None, "vocabulary": None, "layer": None}
    counts |= {"gap": None, "over_limits": 0, "parser": None}
    where = {"kernel": "triton", "device": device, "gpu": gpu}
    return {"target": "lib", "clause": "kernel.exact", "outcome": outcome, **counts, **where}


def write(folder, *cells, version="1.0", seed=0, case="findings/f.json"):
    """A run with one finding for each failing cell. Its files hold the name of the folder."""
    words = dict.fromkeys(["cause", "expected", "observed", "witness", "remedy", "stderr"], "x")
    rest = {"level": "MUST", "in_baseline": False, "found_by": "search", "vocabularies": []}
    rest |= {"constraint": None, "stop_ids": None, "steps": [], "needs": []}
    target = {"id": "lib", "version": version, "dialect": {}, "narrowings": [], "notes": []}
    paths = {"case": case, "repro": "findings/f.py"}
    found = [each | words | rest | paths for each in cells if each["outcome"] == "fail"]
    run = {"format": 1, "complete": True, "depth": "quick", "seed": seed, "targets": [target]}
    (folder / "findings").mkdir(parents=True)
    (folder / "results.json").write_text(json.dumps(run | {"cells": cells, "findings": found}))
    for name in ("f.json", "f.py"):
        (folder / "findings" / name).write_text(folder.name)
    return folder


def test_a_gpus_cells_and_findings_join_those_of_a_run_without_one(tmp_path):
    host = write(tmp_path / "host", cell("fail", "emulated"), cell("not-run", "gpu"))
    device = write(tmp_path / "device", cell("fail", "gpu", GPU))
    for _ in range(2):  # in place, and again with nothing new
        assert conformance("report", host, device / "results.json", "--out", host).returncode == 0
        results = json.loads((host / "results.json").read_text())
        assert results["cells"] == [cell("fail", "emulated"), cell("fail", "gpu", GPU)]
        assert [(host / f["repro"]).read_text() for f in results["findings"]] == ["host", "device"]
    assert r"| triton (emulated) | triton (gpu: Some \| GPU) |" in (host / "matrix.md").read_text()


def test_a_clause_that_only_one_run_covered_stays_in_its_own_column(tmp_path):
    other = cell("pass", "gpu", "G") | {"clause": "kernel.in-bounds"}
    runs = write(tmp_path / "a", cell("pass", "emulated")), write(tmp_path / "b", other)
    conformance("report", *runs, "--out", tmp_path)
    assert (
        r"| kernel.in-bounds | not-run \[1\] | pass (0) |" in (tmp_path / "matrix.md").read_text()
    )


def test_no_pass_hides_a_failure(tmp_path):
    runs = [write(tmp_path / each, cell(each, "cpu")) for each in ("pass", "fail", "not-run")]
    conformance("report", *runs, "--out", tmp_path)
    assert json.loads((tmp_path / "results.json").read_text())["cells"] == [cell("fail", "cpu")]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"version": "2.0"}, "is 1.0 in one run and 2.0 in another"),
        ({"seed": 1}, "one depth and seed"),
        ({"case": "../a/results.json"}, "name a file outside it"),
        ({"case": "findings/gone.json"}, "gone.json: No such file"),
    ],
)
def test_runs_that_do_not_belong_together_are_refused_and_nothing_is_written(
    tmp_path, other, message
):
    runs = write(tmp_path / "a"), write(tmp_path / "b", cell("fail", "cpu"), **other)
    done = conformance("report", *runs, "--out", tmp_path / "out")
    assert (done.returncode, message in done.stderr) == (2, True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("named", "outcome", "status"),
    [(False, "unsupported", 0), (True, "unsupported", 2), (False, "not-run", 2)],
)
def test_only_a_library_that_was_not_named_may_have_no_part_in_a_run(
    tmp_path, named, outcome, status
):
    write(tmp_path, cell("pass", "cpu"), cell(outcome, "cpu") | {"target": "other"})
    results = json.loads((path := tmp_path / "results.json").read_text())
    run = {"command": "", "date": "", "harness": "", "named": named}
    results["targets"].append(results["targets"][0] | {"id": "other", "run": run})
    path.write_text(json.dumps(results))
    assert conformance("report", path, "--out", tmp_path / "out").returncode == status
