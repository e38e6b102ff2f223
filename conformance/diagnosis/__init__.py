"""`conformance diagnose`: why was this reply cut?"""

import gzip
import io
import json
import re
import sys
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

from msgspec.structs import replace

from .. import files, vocabulary
from ..constraint.schema import KEYWORDS
from ..errors import UnavailableError, UsageError
from ..starting import Progress, libraries_or_none, start_matchers
from ..targets import Target
from ..vocabulary import Model
from .captures import captures
from .causes import explain
from .masks import Replay
from .records import Damage, records
from .reply import Reply
from .report import Cause, Diagnosis, Explanation
from .request import ASKING, ONLY_RULE, Asked, asked

MOST_PROBLEMS = 5  # that are named
MOST_BEFORE_A_REPLY = 1000  # lines that cannot be read, after which it is no capture


def diagnose(
    path: Path,
    request: Path | None,
    model: str | None,
    targets: Sequence[str],
    out: Path,
    progress: Progress,
) -> Diagnosis:
    specs = libraries_or_none(targets) if targets or model else []
    given = _request(request) if request else None
    source = (
        Model(str(Path(model).absolute()) if Path(model).exists() else model) if model else None
    )
    words = vocabulary.load(source) if source else None
    counts, uncertain = Counter[Cause](), Counter[Cause]()
    first: dict[Cause, tuple[Reply, Explanation]] = {}
    damaged, problems = 0, list[str]()
    progress(0, 0, f"reading {path}")
    with _opened(path) as file:
        for each in captures(records(file), given):
            if isinstance(each, Damage):
                damaged += not each.at_end
                problems += [f"line {each.line}: {each.message}"] * (len(problems) < MOST_PROBLEMS)
                if damaged > MOST_BEFORE_A_REPLY and not counts:
                    break
                continue
            wanted = asked(each.request, each.received.echo)
            for reply in (Reply(each, said, wanted, words) for said in each.choices()):
                found = explain(reply)
                counts[found.cause] += 1
                uncertain[found.cause] += not found.certain
                first.setdefault(found.cause, (reply, found))
    if not counts:
        why = problems[0] if problems else "it is empty, or holds only a request"
        raise UsageError(f"{path} has no reply, event stream or token ids: {why}")

    examples = [first[cause] for cause, _ in counts.most_common()]
    with ExitStack() as workers:
        needed = specs if source and any(reply.tokens for reply, _ in examples) else []
        started = list(start_matchers(needed, workers, progress))
        stem = re.sub(r"[^\w.]+", "-", path.stem).strip("-") or "stdin"
        explained = [
            _replayed(reply, found, source, started, out / f"{stem}-{found.cause}.json")
            if source and reply.tokens
            else found
            for reply, found in examples
        ]
    return Diagnosis(
        counts.total(), dict(counts.most_common()), dict(+uncertain), explained, damaged, problems
    )


def _replayed(
    reply: Reply, found: Explanation, model: Model, targets: list[Target], case: Path
) -> Explanation:
    notes = ["No backend is installed, so no mask is shown."] * (not targets)
    try:
        replay = Replay(reply, model)
        found = replace(found, masks=[mask for each in targets for mask in replay.masks(each)])
        files.save(case, replay.stored(found.cause, found.masks, targets))
        found = replace(found, case=str(case))
    except UnavailableError as error:
        notes.append(f"No case was written: {error}.")
    return replace(found, evidence=found.evidence + notes)


def _request(path: Path) -> Any:
    """Or only its schema, or its `response_format`."""
    match request := files.read_json(path):
        case {"type": "json_schema" | "json_object"}:
            return {"response_format": request, ONLY_RULE: True}
        case dict() if not request.keys().isdisjoint(KEYWORDS):
            return {"json_schema": request, ONLY_RULE: True}
        case {"request": dict(fields)} | {"body": dict(fields)} | dict(fields):
            if ASKING.intersection(fields) or asked(fields, {}) != Asked(known=True, whole=True):
                return fields
    raise UsageError(f"{path} is not a request or a schema")


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    """In any Unicode encoding, and perhaps gzipped. `-` is the standard input."""
    try:
        with (
            open(sys.stdin.fileno(), "rb", closefd=False)
            if str(path) == "-"
            else path.open("rb") as raw
        ):
            data: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            yield io.TextIOWrapper(data, json.detect_encoding(data.peek(4)[:4]), errors="replace")
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        ) from error
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error
