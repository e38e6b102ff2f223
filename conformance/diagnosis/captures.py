"""From records to replies: each with its request, and a stream's chunks put together."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from io import StringIO
from typing import Any

from ..wire import NotAReplyError, Received, Said
from .records import DONE, Damage, Record, records
from .request import ASKING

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


class _Requests:
    """Those that await their replies. If several differ, it is not known which a reply is to."""

    def __init__(self, default: Any) -> None:
        self._default, self._waiting, self._request = default, 0, None

    def add(self, request: Any) -> None:
        self._request = request if not self._waiting or request == self._request else None
        self._waiting += 1

    def take(self) -> Any:
        waiting, self._waiting = self._waiting, max(self._waiting - 1, 0)
        return (waiting and self._request) or self._default


def captures(read: Iterable[Record | Damage], request: Any = None) -> Iterator[Capture | Damage]:
    """`request` is for those that come with none."""
    open_: dict[object, Capture] = {}  # by stream, the one that was heard from last at the end
    requests = _Requests(request)
    for each in read:
        latest = next(reversed(open_.values()), None)
        if isinstance(each, Damage):
            if each.at_end and latest and not latest.received.ended:
                latest.cut, latest.closed = True, bool(_ENDING.search(each.text))
            yield each
        elif each.value == DONE:
            if latest:  # if it is another stream's, this one's next chunk says so
                latest.closed = True
        elif _is_request(each.value):
            requests.add(each.value)
        elif (whole := _whole(each, requests.take)) is not None:
            yield from whole
        else:
            key = _stream_of(each, open_)
            capture = open_.pop(key, None)
            if capture and _begins_anew(each.value, capture.received):
                yield capture
                capture = None
            if not capture and _is_empty(each.value):
                continue
            if not capture:
                yield from _finished(open_)
                capture = Capture(each.line, requests.take())
            try:
                capture.received.add(each.value)
                capture.cut, capture.closed = each.partial, False
            except NotAReplyError as error:
                yield Damage(each.line, str(error))
            open_ |= {key: capture} if capture.received.choices else {}
    yield from open_.values()


def _is_request(value: Any) -> bool:
    names = set(value) if isinstance(value, dict) else set()
    if {"body", "method"} <= names:  # a batch's input
        return True
    return bool(names & ASKING) and names.isdisjoint({"choices", "content", "output", *_WRAPPED})


def _whole(record: Record, default: Callable[[], Any]) -> Iterable[Capture | Damage] | None:
    """Token ids, or a reply in a wrapper. Neither is part of a stream."""
    line, inner = record.line, None
    match record.value:
        case list(ids) if ids and all(type(each) is int for each in ids):
            capture = Capture(line, default())
            capture.received.api, capture.received.choices[0].tokens = "token ids", ids
            return [capture]
        case {"choices": _} | {"content": _}:
            return None
        case {"type": str(kind)} if kind.startswith("response."):
            return None
        case {"status_code": _, "body": inner}:  # a batch's output
            request = default()
        case dict(wrapper) if name := next(filter(wrapper.get, _WRAPPED), None):
            beside = wrapper if ASKING.intersection(wrapper) else None
            inner, request = wrapper[name], wrapper.get("request") or beside or default()
        case _:
            return None
    if isinstance(inner, str):
        return captures((each._replace(line=line) for each in records(StringIO(inner))), request)
    several = isinstance(inner, list) and all(isinstance(each, dict) for each in inner)
    parts = (
        Record(line, each, several, record.partial) for each in (inner if several else [inner])
    )
    return captures(parts, request)


def _stream_of(record: Record, open_: dict[object, Capture]) -> object:
    latest = next(reversed(open_), None)
    under_way = latest is not None and not open_[latest].received.ended
    match record.value:
        case {"id": str(name)} if name in open_:
            return name
        case {"choices": [{"delta": dict(delta)}]} if under_way and not delta.get("role"):
            return latest  # some gateways give each chunk an id of its own
        case {"id": str(name)} if name:
            return name
        case {"error": dict() | str()} if record.streamed:
            return latest
    return latest if record.partial and record.streamed else record.streamed


def _is_empty(message: Any) -> bool:
    """Such as the usage or a filter's notes, which follow the finish."""
    match message:
        case {"choices": []}:
            return True
        case {"choices": [dict(choice)]} if not choice.get("message"):
            delta = choice.get("delta")
            said = delta.values() if isinstance(delta, dict) else [delta]
            return not any([*said, choice.get("text"), choice.get("finish_reason")])
    return False


def _begins_anew(message: Any, received: Received) -> bool:
    match message:
        case {"type": "response.created"}:
            return True
        case {"tokens_predicted": int(count), "stop": False} if not received.ended:
            return any(count <= (each.spent or 0) for each in received.choices.values())
    return received.ended and not _is_empty(message)


def _finished(open_: dict[object, Capture]) -> Iterator[Capture]:
    """Past the limit, the stream that has been silent longest counts as abandoned."""
    while open_ and (len(open_) >= MOST_OPEN or next(iter(open_.values())).received.ended):
        yield open_.pop(next(iter(open_)))
