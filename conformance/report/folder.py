"""The output folder: `results.json`, `matrix.md`, and a case and a script for each finding."""

import contextlib
import re
import tempfile
from itertools import count
from pathlib import Path

from .. import files
from ..case import CaseFile
from ..errors import UsageError
from ..results import Report, Results
from ..search.findings import Finding
from ..search.inquiry import Inquiry
from .matrix import as_markdown
from .script import script
from .story import tell


class Folder:
    def __init__(self, path: Path) -> None:
        """Fails now, not after the run, if the folder cannot be written."""
        self._path = path
        self._stems: set[str] = set()
        try:
            path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path).close()
        except OSError as error:
            raise UsageError(f"cannot write to {path}: {error.strerror}") from error

    def has(self, file: Path) -> bool:
        """Whether this is one of the files that a run writes here."""
        file, here = file.resolve(), self._path.resolve()
        return file == here / "results.json" or file.parent == here / "findings"

    def add(self, inquiry: Inquiry, finding: Finding) -> Report:
        target, violation = inquiry.target, finding.violation
        words = (
            f"{target.spec.backend} {target.profile.version} {violation.clause} {violation.cause}"
        )
        name = "findings/" + re.sub(r"[^A-Za-z0-9.]+", "-", words)[:160]
        stems = (f"{name}-{n}" if n > 1 else name for n in count(1))
        stem = next(stem for stem in stems if stem not in self._stems)
        self._stems.add(stem)

        report = tell(target, finding, inquiry.in_baseline(finding), stem)
        files.save(self._path / report.case, CaseFile(1, report.clause, report.cause, finding.case))
        files.write_text(self._path / report.repro, script(target, finding, report))
        return report

    def finish(self, results: Results) -> None:
        stale = self._previous_files() - _files_of(results)
        files.save(self._path / "results.json", results)
        files.write_text(self._path / "matrix.md", as_markdown(results))
        for name in stale:
            (self._path / "findings" / name).unlink(missing_ok=True)

    def _previous_files(self) -> set[str]:
        """Only what an earlier run says it wrote is ever deleted."""
        with contextlib.suppress(UsageError):
            return _files_of(files.load(self._path / "results.json", Results, "results file"))
        return set()


def _files_of(results: Results) -> set[str]:
    return {Path(path).name for each in results.findings for path in (each.case, each.repro)}
