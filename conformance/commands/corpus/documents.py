"""From users' files to JSON values: JSON, JSON Lines or YAML, in any Unicode encoding."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML, CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from ...core.errors import UsageError
from ...core.results import Problem

LINES, YAMLS = (".jsonl", ".ndjson"), (".yaml", ".yml")
SUFFIXES = (".json", *LINES, *YAMLS)
GRAMMARS = (".gbnf", ".ebnf", ".lark", ".regex")
NOT_READ = (*GRAMMARS, ".jsonc", ".json5")  # in a folder these are reported, not skipped

MOST_BYTES, MOST_YAML_BYTES = 16 << 20, 1 << 20  # YAML is read a hundred times more slowly
MOST_LEVELS = 100
MOST_VALUES = 2_000_000  # in one document: a few YAML aliases can expand to far more


class Document(NamedTuple):
    value: Any
    line: int | None  # in a JSON Lines file


@dataclass
class _Refused(Exception):
    message: str
    line: int | None = None


def files_under(paths: list[Path]) -> list[Path]:
    """A file given by name is read whatever its suffix. Hidden files in a folder are skipped."""
    found: dict[str, Path] = {}
    for path in paths:
        if not path.exists():
            raise UsageError(f"cannot read {path}: no such file or folder")
        for file in _inside(path, set()) if path.is_dir() else [path]:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def _inside(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Follows links. Unreadable entries are yielded too, so that reading them reports them."""
    seen.add(folder.resolve())
    try:
        entries = sorted(each for each in folder.iterdir() if not each.name.startswith("."))
    except OSError:
        yield folder
        return
    for each in entries:
        if os.path.isdir(each):  # noqa: PTH112, since `Path.is_dir` raises without permission
            if each.resolve() not in seen:
                yield from _inside(each, seen)
        elif each.suffix.lower() in (*SUFFIXES, *NOT_READ) or not os.access(each, os.F_OK):
            yield each


def documents(path: Path) -> Iterator[Document | Problem]:
    suffix = path.suffix.lower()
    try:
        if suffix in GRAMMARS:
            raise _Refused("it is not a JSON schema, and only those are checked")
        text = _text(path, MOST_YAML_BYTES if suffix in YAMLS else MOST_BYTES)
        if suffix in YAMLS:
            yield from _yaml(text)
        elif _is_lines(text, suffix in LINES):
            yield from _lines(path, text)
        else:
            yield Document(_json(text), None)
    except _Refused as refusal:
        yield Problem(str(path), refusal.line, refusal.message)


def _text(path: Path, limit: int) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise _Refused(f"it cannot be read: {error.strerror}") from error
    if len(data) > limit:
        raise _Refused(f"it is larger than the limit of {limit >> 20} MiB")
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise _Refused("it is not UTF-8, UTF-16 or UTF-32", line) from error
    if not text.strip():
        raise _Refused("it is empty")
    return re.sub("\r\n?", "\n", text)


def _is_lines(text: str, by_suffix: bool) -> bool:
    """Whether the text is JSON Lines. The suffix decides only where the content does not."""
    first, _, rest = text.strip().partition("\n")
    return _parses(first) or (by_suffix and not _parses(text)) if rest else by_suffix


def _parses(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False


def _lines(path: Path, text: str) -> Iterator[Document | Problem]:
    for number, line in enumerate(text.split("\n"), 1):
        line = line.removeprefix("\ufeff").strip()  # joined files keep their byte-order marks
        try:
            if line:
                yield Document(_json(line), number)
        except _Refused as refusal:
            yield Problem(str(path), number, refusal.message)


def _json(text: str) -> Any:
    try:
        return _checked(json.loads(text))
    except json.JSONDecodeError as error:
        message = f"it is not valid JSON: {error.msg} (column {error.colno})"
        raise _Refused(message, error.lineno) from error
    except RecursionError as error:
        raise _too_deep() from error
    except ValueError as error:
        raise _Refused("it has a number with too many digits") from error


class _JsonValues(SafeConstructor):
    """A date stays the text that it was written as."""


_JsonValues.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def _yaml(text: str) -> list[Document]:
    reader, depth = YAML(typ="safe", pure=True), 0
    reader.Constructor = _JsonValues
    try:
        for event in YAML(typ="safe", pure=True).parse(text):
            depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
            if depth > MOST_LEVELS:
                raise _too_deep(event.start_mark.line + 1)
        values = reader.load_all(text)
        return [Document(_checked(each), None) for each in values if each is not None]
    except (YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        what = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise _Refused(f"it is not valid YAML: {what}", mark and mark.line + 1) from error


def _checked(value: Any) -> Any:
    """The value as plain JSON, with every key a string. Raises if it is over a limit."""
    level, count = [value], 0
    for _ in range(MOST_LEVELS + 1):
        containers = [each for each in level if isinstance(each, dict | list)]
        if (count := count + sum(map(len, containers))) > MOST_VALUES:
            raise _Refused(f"it has more than the limit of {MOST_VALUES:,} values")
        level = [
            item
            for each in containers
            for item in (each.values() if isinstance(each, dict) else each)
        ]
    if containers:
        raise _too_deep()
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise _Refused(f"it has a value that JSON cannot hold: {error}") from error


def _too_deep(line: int | None = None) -> _Refused:
    return _Refused(f"it is nested more deeply than the limit of {MOST_LEVELS} levels", line)
