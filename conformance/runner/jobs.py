"""`--jobs`: shares of a run, each in a process of its own."""

import multiprocessing
import os
import signal
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from ..core.errors import HarnessError, UnavailableError, UsageError
from ..targets.starting import Progress
from .process import SIGNALS, follow_parent, set_up_process

T = TypeVar("T")
Work = Callable[[Progress], list[T]]


def in_parallel(work: Sequence[Work[T]], progress: Progress) -> list[list[T]]:
    """If interrupted, each job returns what it has so far. If one fails, all are ended."""
    context = multiprocessing.get_context("spawn")  # forking is unsafe beside the progress thread
    jobs: dict[Any, multiprocessing.process.BaseProcess] = {}
    results: dict[Any, list[T]] = {}
    resource_tracker.ensure_running()  # now, since starting it unblocks the signals
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)  # until a job can handle them
        for each in work:
            ours, theirs = context.Pipe(duplex=False)
            jobs[ours] = context.Process(target=_job, args=(each, theirs))
            jobs[ours].start()
            theirs.close()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
        _collect(list(jobs), results, progress)
    except KeyboardInterrupt:
        for job in jobs.values():
            job.terminate()
        with suppress(HarnessError):  # a job ended before it could handle the signal
            _collect(list(jobs), results, progress)
    finally:
        for connection, job in jobs.items():
            connection.close()
            job.terminate()
            job.join()
    return [results.get(each, []) for each in jobs]


def _collect(connections: list[Any], results: dict[Any, list[T]], progress: Progress) -> None:
    counts = dict.fromkeys(connections, (0, 0))
    while busy := [each for each in connections if each not in results]:
        ready: Any = wait(busy)[0]
        try:
            message = ready.recv()
        except EOFError as error:
            raise HarnessError("a job ended without a result, perhaps out of memory") from error
        if isinstance(message, Exception):
            raise message
        if isinstance(message, list):
            results[ready] = message
        else:
            counts[ready] = message[:2]
            done, total = map(sum, zip(*counts.values(), strict=True))
            progress(done, total, message[2])


def _job(work: Work[T], parent: Connection) -> None:
    def report(*progress: object) -> None:
        try:
            parent.send(progress)
        except OSError as error:  # no one is listening any more
            raise KeyboardInterrupt from error

    with suppress(OSError, KeyboardInterrupt):
        set_up_process()
        follow_parent(lambda: os.kill(os.getpid(), signal.SIGTERM))
        try:
            parent.send(work(report))
        except (UsageError, UnavailableError, HarnessError) as error:
            parent.send(error)
        except Exception:
            parent.send(HarnessError(traceback.format_exc()))
