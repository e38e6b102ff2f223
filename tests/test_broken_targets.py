"""No command ends in status 0 on a target that gives no evidence, and no earlier file is lost."""

import json
import shutil
import sys
from itertools import cycle

import pytest
from broken import STAGES, WAYS
from support import EOS, accept, case_of, conformance, execute, model, quick_run, seeded_script

from conformance.campaign.stored import CaseFile
from conformance.core import files
from conformance.core.operations import Op

TARGET = "--target=seeded:Broken"
RUN = "run", TARGET, "--depth=quick", "--suite=special", "--out=out"
COMMANDS = [
    RUN,
    ("report", "out", "--out=site"),
    ("diff", "old", "out"),
    (*RUN, "--baseline=known.json"),
    (*RUN, "--baseline=known.json", "--update-baseline"),
    ("replay", "case.json", TARGET),
    ("corpus", "schema.json", TARGET, "--out=out"),
    ("audit", "model", TARGET),
    ("diagnose", "ids.json", "--request=schema.json", "--model=model", TARGET, "--out=out"),
]
# A worker has ten minutes to start.
PAIRS = [(way, stage) for way in WAYS for stage in STAGES if (way, stage) != ("hangs", "start")]
# Each pair runs nine commands, so only enough to meet every way and every stage are not slow.
USUAL = {*zip(cycle(WAYS), STAGES), *zip(WAYS, cycle(reversed(STAGES[1:])))}
BREAKS = [pytest.param(*each, marks=() if each in USUAL else pytest.mark.slow) for each in PAIRS]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A user's folder, after a run that had a finding."""
    folder = tmp_path_factory.mktemp("project")
    case = case_of(accept('"'), Op("mask"))
    files.save(folder / "case.json", CaseFile(1, "special.never-text", "", case, "MUST"))
    (folder / "schema.json").write_text('{"type": "boolean"}')
    (folder / "ids.json").write_text(json.dumps([*b"true", EOS]))
    model(folder / "model")
    options = "--suite=special", f"--baseline={folder}/known.json", "--update-baseline"
    quick_run(folder / "old", TARGET, *options, BROKEN="works always")
    _, results = quick_run(folder / "out", "--suite=special", "--target=seeded:SpecialsAreText")
    script = (folder / "out" / results["findings"][0]["repro"]).read_text()
    (folder / "script.py").write_text(script.replace("'SpecialsAreText'", "'Broken'"))
    return folder


def contents(folder):
    return {path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def test_every_command_passes_a_target_that_works(project, tmp_path, monkeypatch):
    folder = shutil.copytree(project, tmp_path / "project")
    monkeypatch.setenv("BROKEN", "works always")
    assert [conformance(*each, cwd=folder).returncode for each in COMMANDS] == [0] * len(COMMANDS)
    assert seeded_script(folder / "script.py").returncode == 0


@pytest.mark.parametrize(("way", "stage"), BREAKS)
def test_no_command_passes_a_broken_target(project, tmp_path, monkeypatch, way, stage):
    folder = shutil.copytree(project, tmp_path / "project")
    monkeypatch.setenv("BROKEN", f"{way} {stage}")
    monkeypatch.setenv("CONFORMANCE_DEADLINE", "0.03" if way == "hangs" else "3")
    for command in COMMANDS:
        done = conformance(*command, cwd=folder)
        assert done.returncode in (1, 2), (command, done.stdout)
        assert "Traceback" not in done.stderr, command
        assert "Fixed" not in done.stdout, command
    assert contents(project) <= contents(folder)
    assert (folder / "known.json").read_text() == (project / "known.json").read_text()
    if way != "hangs" and stage != "start":  # a script has no such stage
        assert seeded_script(folder / "script.py").returncode != 0


def test_a_program_that_hangs_at_its_start_gives_no_verdict(tmp_path):
    done = conformance("run", "--target=exec@sleep 600", cwd=tmp_path, CONFORMANCE_DEADLINE="0.03")
    assert (done.returncode, "did not answer" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("target", "tests", "status"),
    [("Broken", "control_tokens", 1), ("LacksValidate", "validating_predicts", 2)],
)
def test_plain_pytest_does_not_pass_where_nothing_was_checked(tmp_path, target, tests, status):
    command = sys.executable, "-m", "pytest", "--pyargs", "conformance.suites", "-k", tests
    options = "--conformance-depth=quick", f"--conformance-target=seeded:{target}"
    done = execute(*command, *options, cwd=tmp_path, BROKEN="refuses compile")
    assert (done.returncode, "passed" in done.stdout) == (status, False), done.stdout
