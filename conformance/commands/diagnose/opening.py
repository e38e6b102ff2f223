"""From a path to its records: in any Unicode encoding, and perhaps gzipped."""

import gzip
import io
import json
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from ...core.errors import UsageError
from .records import CUT, Damage, Record, records


class _Unzipped(io.RawIOBase):
    """Reads all that a gzip file holds, even if the file is cut short."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.cut = gzip.GzipFile(fileobj=file), False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return 0 if self.cut else self._file.readinto1(buffer)
        except EOFError:
            self.cut = True
            return 0


def records_in(path: Path) -> Iterator[Record | Damage]:
    """`-` is the standard input."""
    try:
        with (
            open(sys.stdin.fileno(), "rb", closefd=False)
            if str(path) == "-"
            else path.open("rb") as raw
        ):
            unzipped = _Unzipped(raw) if raw.peek(2).startswith(b"\x1f\x8b") else None
            data: Any = io.BufferedReader(unzipped) if unzipped else raw
            encoding = json.detect_encoding(data.peek(4)[:4])
            last: Record | Damage = Record(1, None)
            for last in records(io.TextIOWrapper(data, encoding, errors="replace")):
                yield last
            if unzipped and unzipped.cut and not (isinstance(last, Damage) and last.at_end):
                yield Damage(last.line, CUT, at_end=True)
    except (OSError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"cannot read {path}: {reason}") from error
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error
