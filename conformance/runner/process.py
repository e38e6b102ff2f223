"""How each of the harness's own processes is set up."""

import gc
import multiprocessing
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any, NoReturn

SIGNALS = signal.SIGINT, signal.SIGTERM


def _interrupt(number: int, frame: object) -> NoReturn:
    """Only the first signal counts, so that a second cannot cut the clean-up short."""
    for each in SIGNALS:
        signal.signal(each, lambda *_: None)
    raise KeyboardInterrupt


def _interrupt_again(swallowed: Any) -> None:
    """Python drops what is raised in a finaliser, or in a callback of the collector."""
    if swallowed.exc_type is KeyboardInterrupt:
        signal.signal(signal.SIGALRM, _interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.01)
    else:
        sys.__unraisablehook__(swallowed)


def set_up_process(on_signal: Callable[[int, object], None] = _interrupt) -> None:
    for number in SIGNALS:
        signal.signal(number, on_signal)
    sys.unraisablehook = _interrupt_again
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)  # a job starts with them blocked
    gc.set_threshold(1_000_000)  # the reference makes terms by the million, and frees them itself


def follow_parent(leave: Callable[[], None]) -> None:
    """For a job, which must not outlive a run that was killed."""

    def wait() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        leave()

    threading.Thread(target=wait, daemon=True).start()
