"""Only files that we wrote are replaced or deleted, and only by a result with a verdict."""

import json
import shutil
import subprocess

import pytest
from support import COMMAND, ROOT, assert_one_line, conformance, environment, model, quick_run
from test_workers import wait_until

FORMAT_1 = ROOT / "tests/format1"
FAULTY = "--suite=special", "--target=seeded:TailBitsSet"
CORRECT = "--suite=special", "--target=seeded"


def snapshot(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *((("run", *CORRECT), name) for name in ("results.json", "matrix.md", "junit.xml")),
        *((("report", FORMAT_1 / "run"), name) for name in ("index.html", "style.css", "site.js")),
        (("report", FORMAT_1 / "run"), "families/stop.html"),
        (("corpus", ".", "--target=seeded"), "matrix.md"),
    ],
)
def test_a_users_file_is_never_overwritten(tmp_path, command, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("# Compatibility matrix\nMy own.")
    before = snapshot(tmp_path)
    assert_one_line(conformance(*command, "--out=.", cwd=tmp_path), f"{name} is not a file that")
    assert snapshot(tmp_path) == before


def test_a_corpus_in_its_own_folder_keeps_and_reads_the_users_files(tmp_path):
    (tmp_path / "findings").mkdir()
    (tmp_path / "findings/mine.json").write_text('{"type": "null"}')
    (tmp_path / "junit.xml").write_text("<testsuites/>")
    for _ in range(2):
        assert (
            conformance("corpus", ".", "--target=seeded", "--out=.", cwd=tmp_path).returncode == 0
        )
        schemas = json.loads((tmp_path / "results.json").read_text())["schemas"]
        assert [each["schema"] for each in schemas] == ["findings/mine.json"]
    assert (tmp_path / "junit.xml").read_text() == "<testsuites/>"


def test_a_diagnosis_leaves_a_file_that_has_its_cases_name(tmp_path):
    (tmp_path / "ids.json").write_text("[34, 97, 257]")
    (tmp_path / "schema.json").write_text('{"type": "string"}')
    (tmp_path / "ids-stop-id.json").write_text("mine")
    options = "--request=schema.json", f"--model={model(tmp_path / 'm')}", "--target=seeded"
    for _ in range(2):
        done = conformance("diagnose", "ids.json", *options, "--out=.", "--json", cwd=tmp_path)
        assert json.loads(done.stdout)["examples"][0]["case"] == "ids-stop-id-2.json"
    assert (tmp_path / "ids-stop-id.json").read_text() == "mine"


@pytest.mark.parametrize("exists", [True, False])
def test_the_results_never_take_the_baselines_place(tmp_path, exists):
    if exists:
        shutil.copy(FORMAT_1 / "baseline.json", tmp_path / "results.json")
    before = snapshot(tmp_path)
    options = "--baseline=results.json", "--update-baseline", f"--out={tmp_path}"
    assert_one_line(conformance("run", *CORRECT, *options, cwd=tmp_path), "overwrite the baseline")
    assert snapshot(tmp_path) == before


def test_a_script_that_the_user_has_edited_is_theirs(tmp_path):
    _, results = quick_run(tmp_path, *FAULTY)
    script = tmp_path / results["findings"][0]["repro"]
    script.write_text(edited := script.read_text() + "# my notes\n")
    _, results = quick_run(tmp_path, *FAULTY)
    assert results["findings"][0]["repro"].endswith("-2.py")
    quick_run(tmp_path, *CORRECT)
    assert {path.read_text() for path in tmp_path.glob("findings/*")} == {edited}


def test_a_folder_of_format_1_is_ours(tmp_path):
    for part in ("run", "site"):
        shutil.copytree(FORMAT_1 / part, tmp_path, dirs_exist_ok=True)
    shutil.copy(next(tmp_path.glob("findings/*.json")), tmp_path / "findings/my-copy.json")
    assert quick_run(tmp_path, *CORRECT)[0].returncode == 0
    assert conformance("report", tmp_path, "--out", tmp_path).returncode == 0
    assert [path.name for path in tmp_path.glob("findings/*")] == ["my-copy.json"]
    assert not (tmp_path / "badges/seeded-TailBitsSet.svg").exists()


def assert_not_current(folder):
    assert not (folder / "junit.xml").exists()
    for command in ("report", folder, "--out", folder / "site"), ("diff", folder, folder):
        assert_one_line(conformance(*command), "did not finish")


def test_after_a_failed_start_the_last_results_are_kept_but_not_current(tmp_path):
    quick_run(tmp_path, *FAULTY)
    first = snapshot(tmp_path)
    for slip in ("--suite=specail", "--target=seeded:NoSuch"):
        assert conformance("run", slip, "--out", tmp_path).returncode == 2
        assert_not_current(tmp_path)
    previous = tmp_path / "results.json.previous"
    assert conformance("report", previous, "--out", tmp_path / "site").returncode == 0
    shutil.rmtree(tmp_path / "site")
    quick_run(tmp_path, *FAULTY)
    assert snapshot(tmp_path) == first


def test_after_bad_settings_the_last_results_are_not_current(tmp_path):
    shutil.copytree(FORMAT_1 / "run", tmp_path / "out")
    (tmp_path / "pyproject.toml").write_text("[Tool.conformance]")
    assert_one_line(conformance("run", "--out=out", cwd=tmp_path), "did you mean")
    assert_not_current(tmp_path / "out")


def test_after_a_kill_the_last_results_are_not_current(tmp_path):
    quick_run(tmp_path, *CORRECT)
    command = [*COMMAND, "run", "--target=exec@sleep 600", "--out", tmp_path]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.DEVNULL) as run:
        wait_until((tmp_path / "junit.xml.previous").exists)
        run.kill()
    assert_not_current(tmp_path)


def test_a_run_in_which_nothing_ran_deletes_nothing(tmp_path):
    quick_run(tmp_path, *FAULTY)
    found = {path: path.read_text() for path in tmp_path.glob("findings/*")}
    assert quick_run(tmp_path, "--target=seeded", "--suite=reasoning")[0].returncode == 2
    assert found == {path: path.read_text() for path in tmp_path.glob("findings/*")} != {}
    assert "<error" in (tmp_path / "junit.xml").read_text()
