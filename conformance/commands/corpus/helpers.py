"""`corpus --jobs`: helper processes that check schemas while the main process records them."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack

from ...core.errors import HarnessError
from ...core.vocabulary import Source
from ...runner.process import SIGNALS, follow_parent, set_up_process
from ...targets import Spec, Target
from ...targets.starting import quietly, start_matchers
from .check import Checked, check
from .items import Item

_targets: list[Target] = []  # a helper's own
_workers = ExitStack()


class Helpers:
    """A pool of processes, which start on each schema as soon as it has been read."""

    def __init__(self, count: int, specs: list[Spec], source: Source) -> None:
        self._specs, self._source = specs, source
        self._queue: list[tuple[Item, Future[list[Checked]]]] = []
        context = multiprocessing.get_context("spawn")  # a progress bar has a thread
        self._pool = ProcessPoolExecutor(count, context, _set_up) if count else None

    def add(self, item: Item) -> None:
        future: Future[list[Checked]] = Future()
        if self._pool:
            signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)  # until a helper can handle them
            try:
                future = self._pool.submit(_check, item, self._source, self._specs)
            finally:
                signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
        self._queue.append((item, future))

    def in_order(self, here: Callable[[Item], list[Checked]]) -> Iterator[list[Checked]]:
        """Each schema's results. Rather than wait, it checks the next unstarted schema `here`."""
        unclaimed = ((future, item) for item, future in self._queue if future.cancel())
        own: dict[Future[list[Checked]], list[Checked]] = {}
        for _, future in self._queue:
            while not future.done() and (spare := next(unclaimed, None)):
                own[spare[0]] = here(spare[1])
            try:
                yield own.pop(future) if future in own else future.result()
            except BrokenProcessPool as error:
                raise HarnessError("a job ended without a result, perhaps out of memory") from error

    def close(self) -> None:
        if self._pool:
            for helper in multiprocessing.active_children():
                helper.terminate()
            self._pool.shutdown()


def _set_up() -> None:
    def leave(*_: object) -> None:
        _workers.close()
        os._exit(0)

    follow_parent(leave)
    set_up_process(leave)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it too, and ends the helper


def _check(item: Item, source: Source, specs: list[Spec]) -> list[Checked]:
    if not _targets:
        _targets.extend(list(start_matchers(specs, _workers, quietly)))
    return check(item, source, _targets)
