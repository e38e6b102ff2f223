"""Whatever a worker does, the run goes on, and no process outlives it."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import COMMAND, accept, case_of, environment, execute, findings, outcomes, quick_run

from conformance.core.constraint import Raw
from conformance.core.operations import Op
from conformance.kinds.engine.case import EOS, SOURCE, Request, Scenario
from conformance.kinds.matcher.check import check_case

RESET = case_of(accept('"'), Op("reset"), Op("mask"))


def processes_marked(mark):
    def has_mark(process):
        try:
            return f"MARK={mark}".encode() in (process / "environ").read_bytes()
        except OSError:
            return False

    return [process.name for process in Path("/proc").glob("[0-9]*") if has_mark(process)]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("fault", "symptom", "detail"),
    [
        ("Segfaults", "crash", "signal 11"),
        ("Hangs", "hang", "no answer"),
        ("HangsDeafToAlarms", "hang", "no answer"),
        ("EatsMemory", "memory", "2 GiB"),
        ("KillsItsParent", "crash", "ended its worker"),
    ],
)
def test_a_death_is_an_answer_and_the_next_case_runs(start, fault, symptom, detail):
    target = start(f"seeded:{fault}")
    target.deadline = 1
    death = check_case(target, RESET).death
    assert (death.clause, death.symptom) == ("state.answers-in-time", symptom)
    assert detail in death.observed
    after = check_case(target, case_of(Op("mask")), patient=True)
    assert not after.violations
    assert "stop.masked-until-complete" in after.held


def test_the_time_of_day_is_left_out_of_what_a_backend_says(start):
    assert check_case(start("seeded:Segfaults"), RESET).death.stderr == "last words"
    sent = Scenario((Request((EOS,), Raw("regex", (("\0", 1),))),)).as_sent()
    tokenizer = {"tokenizer": json.dumps(SOURCE.tokenizer())}
    (reply,) = start("transformers:xgrammar").serve(sent | tokenizer, True)
    assert re.fullmatch(r"RuntimeError: \S+ The regex must not .* characters\.", reply.error)


def test_a_run_reports_each_misbehaving_worker_and_goes_on(tmp_path):
    names = ["Segfaults", "Hangs", "EatsMemory", "PrintsRubbish"]
    targets = [f"--target=seeded:{name}" for name in names]
    done, results = quick_run(
        tmp_path, "--suite=state", *targets, CONFORMANCE_DEADLINE="0.3", MARK=str(tmp_path)
    )
    assert (done.returncode, results["complete"]) == (1, True)
    assert [(finding["target"], finding["cause"]) for finding in results["findings"]] == [
        ("seeded:Segfaults", "crash: in-reset"),
        ("seeded:Hangs", "hang: in-reset"),
        ("seeded:EatsMemory", "memory: in-reset"),
    ]
    assert findings(results, "seeded:Segfaults")[0]["stderr"] == "last words"
    assert outcomes(results, "seeded:Segfaults")["state.reset-is-fresh"] == "not-run"
    hung = {cell["clause"]: cell for cell in results["cells"] if cell["target"] == "seeded:Hangs"}
    # In this clause's own test, or in an earlier one that resets too.
    assert hung["state.reset-is-fresh"]["reason"].startswith("its search was cut short")
    assert set(outcomes(results, "seeded:PrintsRubbish").values()) == {"pass"}
    assert processes_marked(tmp_path) == []
    for finding in results["findings"]:
        script = execute(sys.executable, tmp_path / finding["repro"])
        assert (script.returncode, script.stdout[-22:]) == (1, "The fault is present.\n")


def test_an_adapters_own_slip_is_never_a_finding(tmp_path):
    done, results = quick_run(tmp_path, "--suite=state", "--target=seeded:AdapterSlips")
    assert (done.returncode, results["findings"]) == (2, [])
    assert outcomes(results, "seeded:AdapterSlips")["state.reset-is-fresh"] == "error"
    assert "the adapter does not support this release" in done.stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_writes_what_it_has_and_leaves_nothing_behind(tmp_path, number):
    baseline = tmp_path / "baseline.json"
    command = [*COMMAND, "run", "--depth=quick", "--target=seeded:SpecialsAreText"]
    command += [f"--suite={name}" for name in ("stop", "special", "draft", "state", "trigger")]
    command += ["--out", tmp_path, "--baseline", baseline, "--update-baseline"]
    with subprocess.Popen(
        command,
        env=environment(MARK=str(tmp_path)),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as run:
        assert any("special." in line or "draft." in line for line in run.stderr)
        os.killpg(run.pid, number)
        assert "Traceback" not in run.stderr.read()
    results = json.loads((tmp_path / "results.json").read_text())
    cells = outcomes(results, "seeded:SpecialsAreText")
    assert (run.returncode, results["complete"]) == (2, False)
    assert [cells[c] for c in ("stop.answers-agree", "special.never-text", "trigger.rearms")] == [
        "pass",
        "fail",
        "not-run",
    ]
    assert "Incomplete" in (tmp_path / "matrix.md").read_text()
    assert not baseline.exists()
    assert processes_marked(tmp_path) == []


SIGNALLED_IN_A_FINALISER = """
import signal, time, weakref
from conformance.runner.process import set_up_process

set_up_process()
try:
    weakref.finalize(lambda: None, signal.raise_signal, signal.SIGTERM)
    time.sleep(60)
except KeyboardInterrupt:
    print("interrupted")
"""


def test_a_signal_that_arrives_in_a_finaliser_is_not_lost():
    done = execute(sys.executable, "-c", SIGNALLED_IN_A_FINALISER)
    assert (done.stdout, done.stderr) == ("interrupted\n", "")


def test_workers_end_when_the_controller_is_killed(tmp_path):
    command = [*COMMAND, "run", "--target=seeded", "--out", tmp_path]
    variables = environment(MARK=str(tmp_path))
    with subprocess.Popen(command, env=variables, stderr=subprocess.DEVNULL) as run:
        wait_until(
            lambda: len(processes_marked(tmp_path)) >= 4
        )  # with a worker, its child and guard
        run.kill()
    wait_until(lambda: not processes_marked(tmp_path))


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_hung_program_ends_when_the_controller_is_killed(tmp_path, jobs):
    target = f"--target=exec@sh -c 'touch {tmp_path}/started; sleep 600; true'"
    command = [*COMMAND, "run", target, "--jobs", jobs, "--out", tmp_path]
    variables = environment(MARK=str(tmp_path), CONFORMANCE_DEADLINE="600")
    with subprocess.Popen(command, env=variables, stderr=subprocess.DEVNULL) as run:
        wait_until((tmp_path / "started").exists)
        run.kill()
    wait_until(lambda: not processes_marked(tmp_path))
