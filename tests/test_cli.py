"""The command line: its errors, `replay`, `list`, and the files that `run` writes."""

import json
import subprocess
import sys

import jsonschema
import msgspec
import pytest
from support import COMMAND, ROOT, accept, assert_one_line, case_of, conformance, execute, quick_run

from conformance.campaign.stored import CaseFile
from conformance.core.contract import CLAUSES
from conformance.core.operations import Op

LEAK = msgspec.json.encode(
    CaseFile(1, "special.never-text", "allowed", case_of(accept('"'), Op("mask")))
).decode()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--target=nonesuch"], "unknown target 'nonesuch'; choose from"),
        (["--target=xgrammar>=1"], "is not NAME, NAME==VERSION or NAME@PYTHON"),
        (["--target=llguidance==--help"], "is not a version"),
        (["--target=llguidance==99.0"], "cannot install llguidance==99.0"),
        (["--target=llguidance@/no/python"], "no Python interpreter"),
        (["--target=llguidance@~no-such-user/python"], "no Python interpreter"),
        (["--model=" + "m" * 300], "not a file, a folder or a hub id"),
        (["--target=llguidance@/bin/false"], "cannot start"),
        (["--target=llguidance:other"], "it has no variants"),
        (["--target=openai"], "name a server by its URL"),
        (["--target=llamacpp==1"], "name a server by its URL"),
        (["--target=openai@ftp://127.0.0.1"], "http:// or https://"),
        (["--target=openai@http://127.0.0.1:99999"], "http:// or https://"),
        (["--target=openai@http://me:secret@127.0.0.1"], "no password or query"),
        (["--shard=3/2"], "not I/N with I from 1 to N"),
        (["--shard=1/2", "--baseline=b", "--update-baseline"], "needs the whole run"),
        (["--suite=nonesuch"], "unknown suite 'nonesuch'"),
        (["--update-baseline"], "needs --baseline"),
        (["--baseline=missing.json"], "cannot read missing.json"),
        (["--out=/dev/null/results"], "cannot write to"),
    ],
)
def test_bad_usage_gets_one_line_and_status_2(tmp_path, arguments, message):
    assert_one_line(conformance("run", *arguments, cwd=tmp_path), message)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_replay_says_whether_the_violation_shows(tmp_path, encoding):
    path = tmp_path / "case.json"
    path.write_bytes(LEAK.replace(",", ",\r\n").encode(encoding))
    shown = conformance("replay", path, "--target=seeded:SpecialsAreText")
    assert (shown.returncode, "'<ctl>' (258)" in shown.stdout) == (1, True)
    assert conformance("replay", path, "--target=seeded:TailBitsSet").returncode == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"SHOULD"}', "", "is not valid JSON"),
        ('"format":1', '"format":2', "has format 2"),
        ('"special.never-text"', '"no.such"', "unknown clause"),
        ('{"op":"new"},', "", "has not been made"),
        ('"op":"mask"', '"op":"dance"', "$.case.ops[2].op"),
        ('"stop_ids":[257]', '"stop_ids":[9999]', "outside its vocabulary"),
        ('"END"', '"a"', "already one of the 256 bytes"),
        ('"type":"string"', '"type":"string","maxLength":-1', "invalid at $.maxLength"),
        ('"tokenizer"', "[" * 100_000, "nested too deeply"),
        ('{"type":"string"}', '{"items":' * 299 + "{}" + "}" * 299, "nested too deeply"),
        ('"type":"string"', r'"enum":["\ud800"]', "surrogate"),
        ('"type":"string"', '"type":"array","items":{"type":"null"},"minItems":999999', "shortest"),
        ("[34]", str([34] * 200_000), "more than the limit"),
        ('"tokenizer"', '"matcher"', "cannot run on llguidance"),
    ],
    ids=lambda text: text[:20],
)
def test_a_case_that_cannot_be_replayed_is_never_called_clean(tmp_path, old, new, message):
    assert old in LEAK
    (tmp_path / "case.json").write_text(LEAK.replace(old, new))
    assert_one_line(conformance("replay", tmp_path / "case.json", "--target=llguidance"), message)


def test_a_closed_pipe_does_not_read_as_a_violation():
    with subprocess.Popen([*COMMAND, "list"], stdout=subprocess.PIPE) as listing:
        listing.stdout.close()
    assert listing.returncode == 2


def test_list_shows_every_clause_and_target():
    clauses, targets = (conformance("list", what).stdout for what in ("clauses", "targets"))
    assert all(clause in clauses for clause in CLAUSES)
    assert [line.split()[0] for line in targets.strip().splitlines()[1:]] == [
        "llguidance",
        "outlines-core",
        "seeded",
        "seeded-chat",
        "seeded-engine",
        "sglang",
        "transformers",
        "vllm",
        "vllm-rs",
        "vllm-serve",
        "xgrammar",
        "llamacpp",
        "openai",
        "exec",
    ]


def test_a_backends_text_stays_text_everywhere(tmp_path):
    done, results = quick_run(tmp_path, "--suite=state", "--target=seeded:RaisesMarkup")
    jsonschema.validate(results, json.loads((ROOT / "docs/results.schema.json").read_text()))
    assert r"[bold]\x1b[2J" in done.stdout
    assert r"\[bold\]\\x1b\[2J \| \<img src=x\>" in (tmp_path / "matrix.md").read_text()
    assert execute(sys.executable, tmp_path / results["findings"][0]["repro"]).returncode == 1


def test_a_new_run_replaces_its_old_findings_and_touches_nothing_else(tmp_path):
    quick_run(tmp_path, "--suite=special", "--target=seeded:TailBitsSet")
    (tmp_path / "findings" / "mine.py").touch()
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --no-such-flag")
    quick_run(tmp_path, "--suite=special", "--target=seeded", cwd=tmp_path, PYTEST_ADDOPTS="-k no")
    assert [path.name for path in (tmp_path / "findings").iterdir()] == ["mine.py"]
    assert not (tmp_path / ".hypothesis").exists()


def test_the_controller_imports_no_backend():
    code = "import sys, conformance.cli.commands; print(*sys.modules)"
    modules = set(execute(sys.executable, "-c", code).stdout.split())
    assert "conformance.runner.run" in modules
    assert not modules & {"torch", "transformers", "xgrammar", "llguidance", "outlines_core"}
