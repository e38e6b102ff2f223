"""A worker's process and its streams. Nothing that the worker does can block the controller."""

import contextlib
import os
import select
import signal
import subprocess
import time
from collections.abc import Sequence
from typing import Any

from ..worker import protocol
from ..worker.portable import timeless

STDERR_KEPT = 2000
LONGEST_HEADER = 64

ENVIRONMENT = {
    # A process with threads cannot fork safely.
    "MKL_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    # Nor can one that has started CUDA, which importing xgrammar would otherwise do.
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
    "PYTHONHASHSEED": "0",
}


class Process:
    """Raises `EOFError` once the worker has gone, and `TimeoutError` at a deadline."""

    def __init__(self, command: Sequence[str], environment: dict[str, str]) -> None:
        # In a session of its own, Ctrl-C reaches only us, and one signal ends all its children.
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | ENVIRONMENT | environment,
            start_new_session=True,
        )
        # Kills the worker, even a hung one, when this process ends and so closes the pipe.
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", f"read line; kill -s KILL -- -{self._process.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._streams = self._process.stdin, self._process.stdout, self._process.stderr
        self._in, self._out, self._err = (stream.fileno() for stream in self._streams)
        os.set_blocking(self._in, False)
        self._unsent = memoryview(b"")
        self._received = bytearray()
        self._stderr = b""
        self._deadline = 0.0

    @property
    def stderr(self) -> str:
        """The end of what it printed since the last request."""
        return timeless(self._stderr.decode(errors="replace"))

    @property
    def status(self) -> int | None:
        """The exit status, which comes a moment after the streams close."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._process.wait(0.5)
        return None

    def exchange(self, request: dict[str, Any] | None, seconds: float) -> dict[str, Any]:
        """Send a request, if there is one, and wait for the next frame."""
        if request:
            self._unsent, self._stderr = memoryview(protocol.encode(request)), b""
        self._deadline = time.monotonic() + seconds
        # An interpreter can print before our code takes its streams over, so skip to a header.
        while not (header := protocol.HEADER.search(bytes(self._received))):
            del self._received[:-LONGEST_HEADER]
            self._pump()
        del self._received[: header.end()]
        try:
            return dict(protocol.decode(header, self._read))
        except (TypeError, RecursionError) as error:
            raise ValueError("it is not an object of the protocol") from error

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._watchdog.kill()
        self._watchdog.communicate()
        self._process.wait()
        for stream in self._streams:
            stream.close()

    def _read(self, length: int) -> bytes:
        while len(self._received) < length:
            self._pump()
        data = bytes(self._received[:length])
        del self._received[:length]
        return data

    def _pump(self) -> None:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        writing = [self._in] if self._unsent else []
        readable, writable, _ = select.select([self._out, self._err], writing, [], left)
        if self._err in readable:
            self._stderr = (self._stderr + os.read(self._err, 1 << 20))[-STDERR_KEPT:]
        if self._out in readable:
            data = os.read(self._out, 1 << 20)
            if not data:
                raise EOFError
            self._received += data
        if writable:
            try:
                self._unsent = self._unsent[os.write(self._in, self._unsent) :]
            except BrokenPipeError as error:
                raise EOFError from error
