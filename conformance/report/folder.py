"""The output folder: the results in each form, and a case and a script for each finding."""

import contextlib
import re
import tempfile
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from .. import files
from ..errors import UsageError
from ..results import Report, Results, TargetInfo
from .ci import junit
from .matrix import as_markdown
from .written import Written


class Folder:
    def __init__(self, path: Path) -> None:
        """Fails now, not after the run, if the folder cannot be written."""
        self._path = path
        self._stems: set[str] = set()
        try:
            path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path).close()
            (path / "junit.xml").unlink(missing_ok=True)  # or a run that fails would look green
        except OSError as error:
            raise UsageError(f"cannot write to {path}: {error.strerror}") from error

    def has(self, file: Path) -> bool:
        """Whether this is one of the files that a run writes here."""
        file, here = file.resolve(), self._path.resolve()
        return file == here / "results.json" or file.parent == here / "findings"

    def add(self, finding: Written, targets: list[TargetInfo]) -> Report:
        report = finding.report
        target = next(each for each in targets if each.id == report.target)
        part = [report.kernel, report.device] if report.kernel else ["engine"] * bool(report.layer)
        words = [f"{target.backend} {target.version}"[:60], *part, report.clause, report.cause]
        name = "findings/" + file_name(" ".join(words))[:160]
        stems = (f"{name}-{n}" if n > 1 else name for n in count(1))
        stem = next(stem for stem in stems if stem.lower() not in self._stems)
        self._stems.add(stem.lower())  # some file systems ignore case
        report = replace(report, case=f"{stem}.json", repro=f"{stem}.py")
        files.write_text(self._path / report.case, finding.case)
        files.write_text(self._path / report.repro, finding.script)
        return report

    def finish(self, results: Results) -> None:
        stale = self._previous_files() - _files_of(results)
        files.save(self._path / "results.json", results, one_line=("cells", "keywords", "tokens"))
        files.write_text(self._path / "matrix.md", as_markdown(results))
        if results.depth != "corpus":
            files.write_text(self._path / "junit.xml", junit(results))
        for name in stale:
            (self._path / "findings" / name).unlink(missing_ok=True)

    def _previous_files(self) -> set[str]:
        """Only what an earlier run says it wrote is ever deleted."""
        with contextlib.suppress(UsageError):
            return _files_of(files.load(self._path / "results.json", Results, "results file"))
        return set()


def file_name(words: str) -> str:
    return re.sub(r"[^A-Za-z0-9.]+", "-", words).strip("-.")


def _files_of(results: Results) -> set[str]:
    return {Path(path).name for each in results.findings for path in (each.case, each.repro)}
