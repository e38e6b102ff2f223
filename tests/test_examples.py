"""The two ways for a third party to get a column."""

import json
import shutil
import sys

import pytest
from support import COMMAND, ROOT, assert_one_line, conformance, execute, outcomes, quick_run


@pytest.mark.slow
def test_an_adapter_in_a_package_of_its_own_is_found(tmp_path):
    source = shutil.copytree(ROOT / "examples/lm-format-enforcer", tmp_path / "source")
    pip = sys.executable, "-m", "pip", "install", "--no-deps", f"--target={tmp_path}/site"
    assert execute(*pip, source, "lm-format-enforcer==0.11.3", "interegular").returncode == 0
    path = {"PYTHONPATH": str(tmp_path / "site")}
    arguments = "--target=lm-format-enforcer", "--suite=stop", "--depth=quick", "--json"
    results = json.loads(execute(*COMMAND, "run", *arguments, "--out", tmp_path, **path).stdout)
    cells = outcomes(results, "lm-format-enforcer")
    assert (cells["stop.allowed-when-complete"], "error" in cells.values()) == ("pass", False)
    script = execute(sys.executable, tmp_path / results["findings"][0]["repro"], **path)
    assert script.stdout.endswith("The fault is present.\n"), script.stderr


def compiled(folder, old="", new=""):
    source = shutil.copytree(ROOT / "examples/cpp-worker", folder / "source") / "worker.cpp"
    assert old in source.read_text()
    source.write_text(source.read_text().replace(old, new))
    done = execute("c++", "-std=c++17", "-O1", "-Wall", "-Werror", source, "-o", folder / "worker")
    assert done.returncode == 0, done.stderr
    return folder / "worker"


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("good"))


def test_a_worker_in_cpp_passes_what_it_supports(tmp_path, worker):
    suites = (f"--suite={name}" for name in ("stop", "special", "draft", "state"))
    done, results = quick_run(tmp_path, f"--target=exec:toy@{worker}", *suites)
    cells = outcomes(results, f"exec:toy@{worker}")
    assert (done.returncode, results["findings"]) == (0, [])
    assert cells["stop.masked-until-complete"] == cells["state.rollback-restores"] == "pass"
    assert cells["state.round-trips"] == "unsupported"


def test_its_faults_get_scripts_that_speak_to_it(tmp_path, worker):
    old = """find(id).reset();
        else if (name == "rollback") find(id).rollback(op["count"].integer());"""
    broken = compiled(tmp_path, old, 'std::abort(); else if (name == "rollback") find(id);')
    _, results = quick_run(tmp_path, f"--target=exec@{broken}", "--suite=state")
    causes = {each["cause"]: each for each in results["findings"]}
    assert "signal 6" in causes["crash: in-reset"]["observed"]
    assert "state.rollback-restores" in {each["clause"] for each in causes.values()}
    for finding in causes.values():
        script = sys.executable, tmp_path / finding["repro"]
        assert [execute(*script, *other).returncode for other in ([], [worker], ["false"])] == [
            1,
            0,
            2,
        ]


HELLO = '{"protocol": 1, "target": {"version": "1", "stop_routes": {"tokenizer": ""}}}'


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ([], "its worker did not answer"),
        (["7"], "its worker did not answer"),
        (['{"protocol": 2}'], "does not speak protocol 1"),
        (['{"protocol": 1}'], "describe() is wrong"),
        ([HELLO, "{}"], "lacks 1 answers"),
        ([HELLO, "{]"], "malformed frame"),
    ],
)
def test_a_program_that_breaks_the_protocol_gives_no_verdict(tmp_path, frames, message):
    (tmp_path / "frames").write_text("".join(f"conformance {len(f)} 0\n{f}" for f in frames))
    target = f"--target=exec@cat {tmp_path}/frames" + " -" * (len(frames) > 1)
    done = conformance("run", target, "--depth=quick", "--suite=special", "--out", tmp_path)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert message in " ".join((done.stdout + done.stderr).split())


def test_a_program_that_is_not_there_is_named(tmp_path):
    assert_one_line(conformance("run", "--target=exec@./none", cwd=tmp_path), "no executable")
