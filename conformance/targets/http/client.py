"""Requests to one server: counted, timed, and sent nowhere else."""

import json
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Any, TypeVar

import httpx

from ...core.errors import UsageError
from ...core.text import shortened
from .keys import key_for, key_problem
from .portable import in_background
from .responses import ApiResponse, NotAReplyError, Received, error_in, event_data

T = TypeVar("T")

MOST_BYTES = 8 << 20  # in one answer
TRIES = 5  # of one request, while the server says that it is busy
LONGEST_PAUSE = 60
BUSY = (429, 502, 503, 504)


class RefusedError(UsageError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"HTTP {status}: {message}")
        self.status = status


class KeyRefusedError(UsageError):
    """It does not take the key, or the lack of one, on this route."""


class DroppedError(UsageError):
    """It took the request, and closed the connection before it had answered."""


class UnreachableError(UsageError):
    """No connection could be made."""


class NoAnswerError(UsageError):
    """It did not finish its answer in time."""


class RequestLimitError(UsageError):
    """The run has sent all the requests that it may."""


class _BusyError(Exception):
    """Its arguments are the refusal and any `Retry-After`."""


class Client:
    def __init__(self, url: str, sole: bool, seconds: float, most: int) -> None:
        """`sole`: the user named this server and no other, so a key with no URL is for it."""
        self.url, self.seconds, self.most, self.sent = url, seconds, most, 0
        self._sole = sole
        variable, self._key = key_for(url, sole)
        if not (self._key.isascii() and self._key.isprintable()):
            raise UsageError(f"the key in {variable} has characters that HTTP cannot carry")
        headers = {"Accept-Encoding": "identity", "Content-Type": "application/json"}
        self._client = httpx.Client(
            headers=headers | ({"Authorization": f"Bearer {self._key}"} if self._key else {}),
            verify=ssl.create_default_context(),
            trust_env=False,  # no proxy
            # A kept connection that the server has closed would look like a crash.
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    def close(self) -> None:
        self._client.close()

    def json(self, path: str, body: dict[str, Any] | None = None) -> Any:
        return self._send(path, body, lambda chunks: self._parsed(path, b"".join(chunks)))

    def text(self, path: str, body: dict[str, Any]) -> str:
        answer = self._send(path, body, b"".join).decode(errors="replace")
        return answer if len(self._key) < 8 else self._hidden(answer)

    def generate(
        self, path: str, body: dict[str, Any], cancel_at: int | None = None
    ) -> ApiResponse:
        """A stream is closed after the chunk at index `cancel_at`, and then has no finish."""

        def read(chunks: Iterator[bytes]) -> ApiResponse:
            received, rest, events = Received(), b"", 0
            for chunk in chunks:
                rest += chunk
                if body.get("stream") and not rest.lstrip().startswith(b"{"):
                    *lines, rest = rest.split(b"\n")
                    for data in (event_data(line.decode(errors="replace")) for line in lines):
                        if data and data != "[DONE]":
                            received.add(self._parsed(path, data.encode()))
                            events += 1
                        if cancel_at is not None and events > cancel_at and not received.ended:
                            return received.choices[0]
            if not events:
                received.add(self._parsed(path, rest))
            if not received.choices[0].finish:
                raise NotAReplyError("it ends with no finish reason")
            return received.choices[0]

        try:
            return self._send(path, body, read)
        except NotAReplyError as error:
            raise UsageError(f"{self.url}{path} gave an unusable reply: {error}") from error

    def _send(self, path: str, body: Any, read: Callable[[Iterator[bytes]], T]) -> T:
        for tries in count(1):
            if self.sent >= self.most:
                raise RequestLimitError(f"the limit of {self.most:,} requests was reached")
            self.sent += 1
            try:
                # Only a thread can bound the whole exchange: a server can drip even its headers.
                return in_background(lambda: self._exchange(path, body, read)).result(self.seconds)
            except (TimeoutError, httpx.TimeoutException) as error:
                raise NoAnswerError(
                    f"{self.url} did not answer within {self.seconds:g} s; if it is just slow, "
                    "raise CONFORMANCE_DEADLINE"
                ) from error
            except httpx.ConnectError as error:
                raise UnreachableError(f"cannot connect to {self.url}: {error}") from error
            except httpx.HTTPError as error:
                why = self._clean(str(error))
                raise DroppedError(f"{self.url} broke off its answer: {why}") from error
            except _BusyError as busy:
                self._pause(tries, *busy.args)
        raise AssertionError

    def _exchange(self, path: str, body: Any, read: Callable[[Iterator[bytes]], T]) -> T:
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
        url, deadline = self.url + path, time.monotonic() + self.seconds
        with self._client.stream(method, url, content=content, timeout=self.seconds) as response:
            chunks = self._bounded(response, deadline)
            if not response.is_success:
                raise self._failure(response, b"".join(chunks))
            return read(chunks)

    def _bounded(self, response: httpx.Response, deadline: float) -> Iterator[bytes]:
        for chunk in response.iter_raw():
            if time.monotonic() > deadline:
                raise TimeoutError
            if response.num_bytes_downloaded > MOST_BYTES:
                raise UsageError(f"{self.url} sent more than the limit of {MOST_BYTES >> 20} MiB")
            yield chunk

    def _failure(self, response: httpx.Response, body: bytes) -> Exception:
        status, text = response.status_code, body.decode(errors="replace")
        with suppress(ValueError, RecursionError):
            text = error_in(json.loads(text)) or text
        refusal = RefusedError(status, self._clean(text) or response.reason_phrase)
        if status in (401, 403):
            return KeyRefusedError(f"{self.url} {key_problem(self.url, self._sole)} ({refusal})")
        if 300 <= status < 400:
            there = self._clean(response.headers.get("Location", "another address"))
            return UsageError(f"{self.url} redirects to {there}, and no redirect is followed")
        if status in BUSY:
            return _BusyError(refusal, response.headers.get("Retry-After", ""))
        return refusal

    def _pause(self, tries: int, refusal: RefusedError, asked: str) -> None:
        seconds = 2.0 ** (tries - 2)
        with suppress(ValueError, OverflowError):
            dated = not asked.replace(".", "", 1).isdecimal()
            seconds = (
                parsedate_to_datetime(asked).timestamp() - time.time() if dated else float(asked)
            )
        if seconds > LONGEST_PAUSE:
            raise UsageError(f"{self.url} asks for a pause of {seconds:.0f} s ({refusal})")
        if tries == TRIES:
            raise UsageError(f"{self.url} is still unavailable after {TRIES} tries ({refusal})")
        time.sleep(max(seconds, 0))

    def _parsed(self, path: str, data: bytes) -> Any:
        text = data.decode(errors="replace")
        try:
            # Encoded again, so that no escape sequence can hide the key or a lone surrogate.
            plain = json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace")
            return json.loads(plain, object_hook=self._without_key)
        except (ValueError, RecursionError) as error:
            raise UsageError(
                f"{self.url}{path} did not answer in JSON: {self._clean(text)!r}"
            ) from error

    def _without_key(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Hide the key, unless it is a placeholder such as `x` that a model's text may contain."""
        if len(self._key) < 8:
            return fields
        return {k: self._hidden(v) if isinstance(v, str) else v for k, v in fields.items()}

    def _hidden(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key else text

    def _clean(self, text: str) -> str:
        return shortened(" ".join(self._hidden(text).split()), 200)
