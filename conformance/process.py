"""How each of the harness's own processes is set up."""

import gc
import signal
from typing import NoReturn

SIGNALS = signal.SIGINT, signal.SIGTERM


def set_up_process() -> None:
    for number in SIGNALS:
        signal.signal(number, _interrupt)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)  # which a job starts with
    gc.set_threshold(50_000)  # the reference makes terms by the million, and few are garbage


def _interrupt(number: int, frame: object) -> NoReturn:
    """Only the first signal counts, so that a second cannot cut the clean-up short."""
    for each in SIGNALS:
        signal.signal(each, lambda *_: None)
    raise KeyboardInterrupt
