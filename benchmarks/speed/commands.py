"""Whole commands, timed from outside."""

import subprocess
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

from conformance.core.errors import UsageError


class Cost(NamedTuple):
    seconds: float
    memory: int  # the most that any one process held, in bytes


def cost(*command: object) -> Cost:
    start, memory = time.perf_counter(), 0
    quiet = subprocess.DEVNULL
    with psutil.Popen(list(map(str, command)), stdout=quiet, stderr=quiet) as process:
        while process.poll() is None:
            with suppress(psutil.TimeoutExpired, psutil.NoSuchProcess):
                tree = [process, *process.children(recursive=True)]
                memory = max(memory, *(each.memory_info().rss for each in tree))
                process.wait(0.25)
    if process.returncode not in (0, 1):
        raise UsageError(f"`{' '.join(map(str, command))}` gave no verdict")
    return Cost(time.perf_counter() - start, memory)
