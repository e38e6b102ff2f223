"""What a constraint costs in CPU time and memory. Findings' scripts copy this."""

from __future__ import annotations

import os
import resource
import signal
from collections.abc import Callable
from typing import Any

CHUNK = 64  # steps that are timed together
ENOUGH = 0.03  # seconds, after which a trial is not repeated
MOST_SECONDS = 5.0  # of CPU time, after which one is given up


def spend(
    measure: str,
    start: Callable[[], Any],
    mask: Callable[[Any], Any],
    accept: Callable[[Any, int], bool],
    tokens: list[int],
) -> float:
    """Seconds up to the first mask, seconds for each of the last steps, or bytes for all of it."""
    began, resident = _cpu_time(), _peak_memory()
    mask(matcher := start())
    times = [_cpu_time()]
    if measure == "compile":
        return times[0] - began
    for token in tokens:
        mask(matcher)
        if not accept(matcher, token):
            raise ValueError("it refuses the output")
        times.append(_cpu_time())
        if times[-1] - times[0] > 0.25:  # slow enough to show as it is
            break
    last = times[-CHUNK - 1 :]
    if measure == "memory":
        return _peak_memory() - resident
    return (last[-1] - last[0]) / (len(last) - 1)


def _cpu_time() -> float:
    """Of all threads. `time.process_time` moves only in ticks while a CPU timer is set."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_utime + usage.ru_stime


def _peak_memory() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def yardstick() -> float:
    """Seconds for a fixed piece of work, by which a cost can be stated for any machine."""
    began = _cpu_time()
    sorted(str(number * 7919 % 10007) for number in range(10_000))
    return _cpu_time() - began


def least(measure: str, trial: Callable[[], float]) -> float | None:
    """The best of a few trials, in a fork so that they leave nothing behind. None on an error.

    Other processes can only add to CPU time, so the least is the truest. Only steps are repeated
    here, since a second compile could be served from a cache.
    """
    readable, writable = os.pipe()
    if not (child := os.fork()):
        signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
        try:
            for _ in range(8 if measure == "step" else 1):
                os.write(writable, b"%r " % trial())
                if _cpu_time() > ENOUGH:
                    break
        finally:
            os._exit(0)
    os.close(writable)
    with os.fdopen(readable) as pipe:
        costs = list(map(float, pipe.read().split()))
    is_given_up = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGPROF
    return min(costs, default=MOST_SECONDS if is_given_up and measure == "compile" else None)
