"""From records to replies: each with its request, and a stream's chunks put together."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from io import StringIO
from typing import Any

from ..wire import NotAReplyError, Received, Said
from .records import DONE, Damage, Record, records

MOST_OPEN = 1000  # streams that a log may interleave

_WRAPPED = ("response", "reply", "chunks", "events", "token_ids", "output_ids", "tokens")
_ENDING = re.compile(r'"stop": ?true|"finish_reason": ?"|"response\.(completed|incomplete)')


@dataclass
class Capture:
    line: int
    request: Any = None
    received: Received = field(default_factory=Received)
    closed: bool = False  # by the server's last word, or by a last chunk that is lost
    cut: bool = False  # the file ends in the middle of it

    def choices(self) -> Iterable[Said]:
        return self.received.choices.values()


def captures(read: Iterable[Record | Damage], request: Any = None) -> Iterator[Capture | Damage]:
    """`request` is for those that come with none."""
    open_: dict[object, Capture] = {}  # by stream, the one that was heard from last at the end
    before = None  # a request that awaits its reply
    for each in read:
        latest = next(reversed(open_.values()), None)
        if isinstance(each, Damage):
            if each.at_end and latest and not latest.received.ended:
                latest.cut, latest.closed = True, bool(_ENDING.search(each.text))
            yield each
        elif each.value == DONE:
            yield from [replace(open_.popitem()[1], closed=True)] if latest else []
        elif _is_request(each.value):
            before = each.value
        elif (whole := _whole(each, before or request)) is not None:
            before = None
            yield from whole
        else:
            key = _stream_of(each, next(reversed(open_), None))
            capture = open_.pop(key, None)
            if capture and _begins_anew(each.value, capture.received):
                yield capture
                capture = None
            if not capture:
                yield from _finished(open_)
                capture, before = Capture(each.line, before or request), None
            try:
                capture.received.add(each.value)
                capture.cut |= each.partial
            except NotAReplyError as error:
                yield Damage(each.line, str(error))
            open_ |= {key: capture} if capture.received.choices else {}
    yield from open_.values()


def _is_request(value: Any) -> bool:
    names = set(value) if isinstance(value, dict) else set()
    asks = names & {"messages", "prompt", "input"}
    return bool(asks) and names.isdisjoint({"choices", "content", "output", *_WRAPPED})


def _whole(record: Record, request: Any) -> Iterable[Capture | Damage] | None:
    """Token ids, or a reply in a wrapper. Neither is part of a stream."""
    line, inner = record.line, None
    match record.value:
        case list(ids) if ids and all(type(each) is int for each in ids):
            capture = Capture(line, request)
            capture.received.api, capture.received.choices[0].tokens = "token ids", ids
            return [capture]
        case {"choices": _} | {"content": _} | {"type": str()}:
            return None
        case {"status_code": _, "body": inner}:  # a batch's output
            pass
        case dict(wrapper) if name := next(filter(wrapper.get, _WRAPPED), None):
            inner, request = wrapper[name], wrapper.get("request") or request
        case _:
            return None
    if isinstance(inner, str):
        return captures((each._replace(line=line) for each in records(StringIO(inner))), request)
    several = isinstance(inner, list) and all(isinstance(each, dict) for each in inner)
    parts = (
        Record(line, each, several, record.partial) for each in (inner if several else [inner])
    )
    return captures(parts, request)


def _stream_of(record: Record, latest: object) -> object:
    match record.value:
        case {"id": str(name)}:
            return name
        case {"error": dict() | str()} if record.streamed:
            return latest
    return latest if record.partial and record.streamed else record.streamed


def _begins_anew(message: Any, received: Received) -> bool:
    match message:
        case {"choices": []}:
            return False  # the usage, which follows the finish
        case {"type": "response.created"}:
            return True
        case {"tokens_predicted": int(count), "stop": False} if not received.ended:
            return any(count <= (each.spent or 0) for each in received.choices.values())
    return received.ended


def _finished(open_: dict[object, Capture]) -> Iterator[Capture]:
    """Past the limit, the stream that has been silent longest counts as abandoned."""
    while open_ and (len(open_) >= MOST_OPEN or next(iter(open_.values())).received.ended):
        yield open_.pop(next(iter(open_)))
