"""Helpers that are also copied into a finding's script, so they import nothing of ours."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from itertools import islice
from typing import Any, TypeVar
from urllib.parse import urlsplit

T = TypeVar("T")


def in_background(call: Callable[..., T], *arguments: Any) -> Future[T]:
    """Run the call in a daemon thread, which does not keep the program from ending."""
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
    """Send the requests at once. Those after a cancelled one wait, so they may get its slot."""
    futures = []
    for body, cancel_at in requests:
        futures.append(in_background(send, body, cancel_at))
        if in_turn or cancel_at is not None:
            futures[-1].result()
    return [future.result() for future in futures]


def send_to(url: str, body: dict[str, Any], key: str, seconds: float) -> HTTPConnection:
    """The connection that has the response. No redirect is followed."""
    address, headers = urlsplit(url), {"Content-Type": "application/json"}
    if key:
        headers["Authorization"] = f"Bearer {key}"
    kind = HTTPSConnection if address.scheme == "https" else HTTPConnection
    connection = kind(address.netloc, timeout=seconds)
    connection.request("POST", address.path, json.dumps(body), headers)
    return connection


def post(url: str, body: dict[str, Any], cancel_at: int | None, key: str, seconds: float) -> Any:
    """The gist of the reply, or None if the server broke off."""
    connection = send_to(url, body, key, seconds)
    try:
        response = connection.getresponse()
        if response.status != 200:
            text = response.read(10_000).decode(errors="replace")
            text = text.replace(key, "[key]") if key else text
            return {"error": f"HTTP {response.status}: {text}"}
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
    ending = [each[name] for each in choices for name in names if each.get(name) not in (None, "")]
    errors = [each["error"] for each in messages if each.get("error")]
    if errors or {"error", "abort", "content_filter"}.intersection(map(str, ending)):
        return {"error": str(errors or ending)}
    return {
        "text": "".join(each.get("content") or "" for each in parts),
        "tokens": [token for each in choices for token in each.get("tokens") or ()],
        "ending": ending,
        "stop_id": next((each for each in ending if isinstance(each, int)), None),
        "cut": "length" in ending or "limit" in ending,
    }


def is_served(reply: Any) -> bool:
    return bool(reply) and "error" not in reply


def is_refusal(reply: Any) -> bool:
    return bool(reply) and reply.get("error", "").startswith(("HTTP 400", "HTTP 422"))


def require(done: object, what: str, reply: Any) -> None:
    if not done:
        raise RuntimeError(f"the server does not {what}, so this shows nothing: {reply}")


def is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def is_valid(text: str, schema: str, invalid: str) -> bool:
    """`invalid` is known to be invalid, so only other JSON needs `jsonschema`."""
    if text == invalid or not is_json(text):
        return False
    import jsonschema

    return bool(jsonschema.Draft202012Validator(json.loads(schema)).is_valid(json.loads(text)))


def goes_on_with(tokens: list[int], before: list[int], wanted: list[int]) -> bool | None:
    if tokens[: len(before)] != before or tokens == before:
        return None
    return tokens[len(before)] in wanted
