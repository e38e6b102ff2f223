"""The Python API. Each function returns its command's answer, and prints nothing."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .commands import audit as auditing
from .commands import diagnose as diagnosis
from .commands.audit.report import Audit
from .commands.diagnose.report import Diagnosis
from .core.errors import UsageError
from .core.results import Answer
from .runner.options import Options
from .runner.run import run
from .targets import Spec
from .targets.starting import quietly

__all__ = ["Answer", "Audit", "Diagnosis", "audit", "diagnose", "probe"]

StrPath = str | os.PathLike[str]


def audit(model: StrPath, *, targets: Sequence[str] = ()) -> Audit:
    """Is this model safe to constrain?

    `model` is a hub id, a folder, or a GGUF or tokenizer file. `targets` default to all installed.
    """
    return auditing.audit(os.fspath(model), targets, quietly)


def probe(
    server: str,
    *,
    model: StrPath | None = None,
    depth: str = "standard",
    allow_crash: bool = False,
    out: StrPath | None = None,
) -> Answer:
    """Is this server affected? `server` is `openai[:MODEL]@URL`, `llamacpp@URL` or `llamacpp`.

    `model` names more ids to try. With `out`, the results and findings are kept there.
    """
    if not Spec.parse(server).is_server:
        raise UsageError(f"{server} is not a server")
    with tempfile.TemporaryDirectory() as scratch:
        models, folder = [os.fspath(model)] if model else [], Path(out or scratch)
        options = Options([server], folder, models=models, depth=depth, allow_crash=allow_crash)
        results = run(options, quietly)
    if not results.complete:
        raise KeyboardInterrupt
    assert results.targets[0].answer
    return results.targets[0].answer


def diagnose(
    capture: StrPath,
    *,
    request: StrPath | None = None,
    model: StrPath | None = None,
    targets: Sequence[str] = (),
    out: StrPath = "reports/latest/diagnosis",
) -> Diagnosis:
    """Why were the replies in this file cut?

    `request` is a file, for replies that come with none. With `model`, token ids are replayed on
    `targets`, which default to the installed libraries, and a case is written into `out`.
    """
    given, name = Path(request) if request else None, os.fspath(model) if model else None
    return diagnosis.diagnose(Path(capture), given, name, targets, Path(out), quietly)
