"""Helpers that are also copied into a finding's script, so they import nothing of ours."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from itertools import islice
from typing import Any, TypeVar
from urllib.parse import urlsplit

T = TypeVar("T")


def in_background(call: Callable[..., T], *arguments: Any) -> Future[T]:
    """Unlike an executor's, its thread does not keep the program from ending."""
    future: Future[T] = Future()

    def work() -> None:
        try:
            future.set_result(call(*arguments))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def overlapping(
    send: Callable[[Any, int | None], Any],
    requests: Sequence[tuple[Any, int | None]],
    in_turn: bool,
) -> list[Any]:
    """Those before a cancelled request run beside it, and those after it may get its slot."""
    futures = []
    for body, cancel_at in requests:
        futures.append(in_background(send, body, cancel_at))
        if in_turn or cancel_at is not None:
            futures[-1].result()
    return [future.result() for future in futures]


def post(url: str, body: dict[str, Any], cancel_at: int | None, variables: list[str]) -> Any:
    """The gist of the reply, or None if the server broke off."""
    address, headers = urlsplit(url), {"Content-Type": "application/json"}
    for key in islice(filter(None, map(os.environ.get, variables)), 1):
        headers["Authorization"] = f"Bearer {key.strip()}"
    kind = HTTPSConnection if address.scheme == "https" else HTTPConnection
    connection = kind(address.netloc, timeout=120)
    connection.request("POST", address.path, json.dumps(body), headers)
    try:
        response = connection.getresponse()
        if response.status != 200:
            return {"error": f"HTTP {response.status}: {response.read(300)!r}"}
        if not body.get("stream"):
            return gist([json.load(response)])
        lines = (line for line in response if line.startswith(b"data:") and b"{" in line)
        kept = islice(lines, None if cancel_at is None else cancel_at + 1)
        return gist([json.loads(line[5:]) for line in kept])
    except (OSError, HTTPException):
        return None
    finally:
        connection.close()


def gist(messages: list[dict[str, Any]]) -> dict[str, Any]:
    choices = [(each.get("choices") or [each])[0] for each in messages]
    parts = [each.get("message") or each.get("delta") or each for each in choices]
    names = ("finish_reason", "stop_type", "stopping_word", "stop_reason", "matched_stop")
    ending = [each[name] for each in choices for name in names if each.get(name)]
    return {
        "text": "".join(each.get("content") or "" for each in parts),
        "tokens": [token for each in choices for token in each.get("tokens") or ()],
        "ending": ending,
        "cut": "length" in ending or "limit" in ending,
    }
