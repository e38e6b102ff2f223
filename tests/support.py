"""Shared by the tests: the command as users run it, and small cases."""

import json
import os
import subprocess
import sys
from pathlib import Path

from conformance.case import Case, Op
from conformance.constraint import Json
from conformance.vocabulary import Generated, Token

ROOT = Path(__file__).parent.parent
BACKENDS = ROOT / "tests" / "backends"
COMMAND = [sys.executable, "-m", "conformance"]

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


def conformance(*arguments, **variables):
    return execute(*COMMAND, *arguments, **variables)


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
