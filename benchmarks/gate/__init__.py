"""Whether the gate passes what is unchanged, blames only real regressions, and what it costs."""

import subprocess
from pathlib import Path

from conformance.core.results import Results
from conformance.core.verdict import verdict
from conformance.report.merge import load_results
from conformance.targets.spec import installed_version

from ..plan import COMMAND

LIBRARIES = "xgrammar", "llguidance", "outlines-core"


def against_themselves() -> list[str]:
    """Each library that is installed, against another copy of its release."""
    return [f"--against={name}=={installed_version(name)}" for name in LIBRARIES]


def gate(out: Path, *arguments: str) -> Results:
    done = subprocess.run([*COMMAND, "run", f"--out={out}", *arguments], capture_output=True)
    results = load_results(out)
    if not results.complete:
        raise KeyboardInterrupt
    assert done.returncode == verdict(results).status
    return results
