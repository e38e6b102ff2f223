"""Shared by the tests: the command as users run it, and small cases."""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from conformance.case import Case, Op
from conformance.cli import main
from conformance.constraint import Json
from conformance.vocabulary import Generated, Token

ROOT = Path(__file__).parent.parent
BACKENDS = ROOT / "tests" / "backends"
COMMAND = [sys.executable, "-m", "conformance"]
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["conformance.cli.commands"])

# Ids 0 to 255 are the bytes.
WORD, EOS, CONTROL, ADDED = 256, 257, 258, 259
SMALL = Generated(
    "byte-level",
    (
        Token("END", "ordinary"),
        Token("<eos>", "special"),
        Token("<ctl>", "special"),
        Token("[x]", "added"),
    ),
    bytes_at=0,
    padding=2,
    eos=EOS,
)
STRING = Json({"type": "string"})


def case_of(*ops, constraint=STRING, stop_ids=(EOS,), told="tokenizer"):
    return Case(SMALL, stop_ids, told, constraint, (Op("new"), *ops))


def accept(text, *more):
    return Op("accept", tokens=(*text.encode(), *more))


def environment(**variables):
    return {**os.environ, "PYTHONPATH": str(BACKENDS), **variables}


def execute(*command, cwd=None, **variables):
    return subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        cwd=cwd,
        env=environment(**variables),
        timeout=600,
    )


def conformance(*arguments, cwd=None, **variables):
    """In a fork of a process that has imported it, which saves each call a second or two."""
    arguments = ["conformance", *map(str, arguments)]
    with tempfile.TemporaryDirectory() as folder:
        streams = Path(folder, "stdout"), Path(folder, "stderr")
        setting = cwd or Path.cwd(), environment(**variables), streams
        (process := FORKS.Process(target=run_main, args=(arguments, *setting))).start()
        process.join(600)
        process.kill()
        printed = (path.read_text() for path in streams)
        return subprocess.CompletedProcess(arguments, process.exitcode, *printed)


def run_main(arguments, cwd, variables, streams):
    for number, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv = arguments
    main()


def quick_run(out, *arguments, **variables):
    """The finished process, and its results."""
    done = conformance("run", "--depth=quick", "--out", out, *arguments, **variables)
    assert (out / "results.json").exists(), done.stderr
    return done, json.loads((out / "results.json").read_text())


def outcomes(results, target, vocabulary="generated"):
    cells = (c for c in results["cells"] if c["target"] == target)
    cells = (c for c in cells if c["vocabulary"] in (vocabulary, None))  # a kernel's have none
    return {cell["clause"]: cell["outcome"] for cell in cells}


def findings(results, target):
    return [finding for finding in results["findings"] if finding["target"] == target]
