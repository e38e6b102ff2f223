"""What the first release stored and spoke still opens, whole. Its samples are never rewritten."""

import io
import json
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import msgspec
import pytest
from support import BACKENDS, ROOT, conformance, environment, quick_run

from conformance.campaign.stored import CaseFile
from conformance.commands.replay import load_case
from conformance.core import files
from conformance.core.results import Results
from conformance.kinds.registry import AnyCase
from conformance.runner.baseline import BaselineFile
from conformance.targets.transcript import Raised
from conformance.worker import protocol

STORED = ROOT / "tests/format1"


def holds_all_of(new, old):
    if isinstance(old, dict):
        return all(key in new and holds_all_of(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds_all_of, new, old))
    return new == old


def frames(data):
    stream = io.BytesIO(data)
    headers = iter(lambda: protocol.HEADER.fullmatch(stream.readline()), None)
    return [protocol.decode(header, stream.read) for header in headers]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("run/results.json", Results),
        ("corpus-results.json", Results),
        ("baseline.json", BaselineFile),
        *((f"cases/{path.name}", CaseFile[AnyCase]) for path in sorted(STORED.glob("cases/*"))),
    ],
)
def test_a_stored_file_opens_with_nothing_lost(name, kind):
    opened = json.loads(msgspec.json.encode(files.load(STORED / name, kind, "file")))
    assert holds_all_of(opened, json.loads((STORED / name).read_text()))


@pytest.mark.parametrize(
    ("name", "target", "status"),
    [
        ("matcher", "llguidance", 1),
        ("matcher", "seeded", 0),
        ("decode", "llguidance", 1),
        ("decode", "seeded", 0),
        ("kernel", "xgrammar", 1),
        ("engine", "seeded-engine", 0),
    ],
)
def test_a_stored_case_replays(name, target, status):
    done = conformance("replay", STORED / f"cases/{name}.json", f"--target={target}")
    assert done.returncode == status, done.stderr


def test_a_stored_baseline_gates_and_stored_results_compare_and_build_a_site(tmp_path):
    baseline = shutil.copy(STORED / "baseline.json", tmp_path)
    targets = "--target=seeded:SpecialsAreText", "--target=seeded:TailBitsSet"
    gate = partial(quick_run, tmp_path, *targets, "--suite=special", "--baseline", baseline)
    assert gate()[0].returncode == 2  # it names no build
    assert (gate("--update-baseline")[0].returncode, gate("--strict")[0].returncode) == (0, 0)
    before, after = (json.loads(Path(p).read_text()) for p in (STORED / "baseline.json", baseline))
    assert holds_all_of(after["entries"], before["entries"])
    assert conformance("diff", STORED / "run", tmp_path).returncode == 0
    assert conformance("report", STORED / "run", "--out", tmp_path / "site").returncode == 0


def test_the_worker_answers_stored_requests_as_it_did():
    command = [sys.executable, ROOT / "conformance/worker/launch.py", BACKENDS / "seeded.py"]
    sent = (STORED / "requests.frames").read_bytes()
    replies = subprocess.check_output(
        [*command, "--memory=2000000000"], input=sent, env=environment()
    )
    assert frames(replies)[1:] == frames((STORED / "replies.frames").read_bytes())[1:]


def test_a_program_is_sent_the_stored_requests_and_its_stored_replies_are_read(start, tmp_path):
    """It gives the next reply once a request has come."""
    (tmp_path / "worker.py").write_text(f"""
import re, sys
stored = open({str(STORED / "replies.frames")!r}, "rb").read()
replies = re.split(rb"(?=conformance \\d+ \\d+\\n)", stored)
log = open({str(tmp_path / "sent")!r}, "wb", 0)
for reply in replies[1:]:
    sys.stdout.buffer.write(reply)
    sys.stdout.flush()
    header = sys.stdin.buffer.readline()
    log.write(header + sys.stdin.buffer.read(sum(map(int, header.split()[1:]))))
""")
    case = load_case(STORED / "cases/framed.json").case
    *answers, error = start(f"exec@{sys.executable} {tmp_path}/worker.py").play(case, case.ops)
    assert answers[:2] + answers[3:] == [None, 2, 2, True, True, {"terminated": True}]
    assert (len(answers[2]), type(error)) == (36, Raised)
    sent, stored = (frames(p.read_bytes()) for p in (tmp_path / "sent", STORED / "requests.frames"))
    for load in (each for each in (*sent, *stored) if "tokenizer" in each):
        load["tokenizer"] = json.loads(load["tokenizer"])
    assert holds_all_of(sent, stored)
