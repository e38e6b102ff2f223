"""The output folder: `results.json`, `matrix.md`, and a case and a script for each finding."""

import contextlib
import re
import tempfile
from itertools import count
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from .. import files
from ..case import CaseFile
from ..engine import story as engine_story
from ..engine.inquiry import EngineInquiry
from ..errors import UsageError
from ..kernel import story as kernel_story
from ..kernel.inquiry import KernelInquiry
from ..lineup import AnyInquiry
from ..results import Report, Results
from ..search.findings import Finding
from ..server import story as server_story
from ..server.inquiry import ServerInquiry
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

    def add(self, inquiry: AnyInquiry, finding: Finding[Any]) -> Report:
        known = inquiry.in_baseline(finding)
        if isinstance(inquiry, KernelInquiry):
            kernel = inquiry.kernel
            stem = self._stem(kernel.worker.release, finding, kernel.name, kernel.device)
            report = kernel_story.tell(kernel, finding, known, stem)
            text = kernel_story.script(kernel, finding, report)
        elif isinstance(inquiry, EngineInquiry):
            stem = self._stem(inquiry.target.release, finding, "engine")
            report = engine_story.tell(inquiry.target, finding, known, stem)
            text = engine_story.script(inquiry.target, finding, report)
        elif isinstance(inquiry, ServerInquiry):
            stem = self._stem(inquiry.server.release, finding)
            report = server_story.tell(inquiry.server, finding, known, stem)
            text = server_story.script(inquiry.server, finding, report)
        else:
            stem = self._stem(inquiry.target.release, finding)
            report = tell(inquiry.target, finding, known, stem)
            text = script(inquiry.target, finding, report)
        stored = CaseFile(1, report.clause, report.cause, finding.case, report.level)
        files.save(self._path / report.case, stored)
        files.write_text(self._path / report.repro, text)
        return report

    def adopt(self, report: Report, case: str, repro: str) -> Report:
        """A finding of another run, with the text of its two files."""
        stem = self._unused("findings/" + _file_name(Path(report.case).stem))
        report = replace(report, case=f"{stem}.json", repro=f"{stem}.py")
        files.write_text(self._path / report.case, case)
        files.write_text(self._path / report.repro, repro)
        return report

    def _stem(self, release: str, finding: Finding[Any], *part: str) -> str:
        clause, cause = finding.violation.clause, finding.violation.cause
        words = " ".join([release[:60], *part, clause, cause])
        return self._unused("findings/" + _file_name(words)[:160])

    def _unused(self, name: str) -> str:
        stems = (f"{name}-{n}" if n > 1 else name for n in count(1))
        stem = next(stem for stem in stems if stem not in self._stems)
        self._stems.add(stem)
        return stem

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


def _file_name(words: str) -> str:
    return re.sub(r"[^A-Za-z0-9.]+", "-", words)


def _files_of(results: Results) -> set[str]:
    return {Path(path).name for each in results.findings for path in (each.case, each.repro)}
