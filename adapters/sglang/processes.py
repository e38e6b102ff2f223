"""Keeps a process with an engine for each of a server's settings."""

from __future__ import annotations

import atexit
import multiprocessing
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .engine import Engine, import_engine
from .release import sglang

MOST_RUNNING = 8
RUNNING: dict[str, EngineProcess] = {}  # the last one used is at the end


def run_engine(pipe: Any, files: dict[str, str], options: list[str]) -> None:
    """Each answer is an exception, or else what was asked for."""
    try:
        sglang("srt.utils.process").kill_itself_when_parent_died()
        parent = None if len(tempfile.gettempdir()) < 50 else "/tmp"  # a socket's path is short
        folder = tempfile.tempdir = tempfile.mkdtemp(prefix="sglang-", dir=parent)
        # This waits for its input to close, and so also acts if the engine is killed.
        tidy = ["/bin/sh", "-c", 'read line; rm -rf "$0"', folder]
        quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        _tidier = subprocess.Popen(tidy, stdin=subprocess.PIPE, start_new_session=True, **quiet)
        for name, content in files.items():
            Path(folder, name).write_text(content, encoding="utf-8")
        engine = Engine(folder, options)
        pipe.send(None)
        while True:
            function, sent, script = pipe.recv()
            pipe.send((function(engine, sent, script), vars(script)))
    except Exception as error:
        pipe.send(TypeError(f"{type(error).__name__}: {error}"))
    finally:
        os._exit(0)  # its threads would keep the process


class EngineProcess:
    def __init__(self, files: dict[str, str], options: list[str]) -> None:
        import_engine()
        forking = multiprocessing.get_context("fork")
        self.pipe, theirs = forking.Pipe()
        self.process = forking.Process(
            target=run_engine, args=(theirs, files, options), daemon=True
        )
        self.process.start()
        atexit.register(self.process.kill)  # it would only take note of a SIGTERM
        theirs.close()
        self.answer()

    def call(self, function: Callable[..., Any], sent: Any, model: Any) -> Any:
        """`function(engine, sent, model)`. The model gets what it has noted there."""
        self.pipe.send((function, sent, model))
        result, noted = self.answer()
        vars(model).update(noted)
        return result

    def answer(self) -> Any:
        try:
            answer = self.pipe.recv()
        except EOFError as error:
            raise ChildProcessError(f"its scheduler ended with status {self.stop()}") from error
        if isinstance(answer, Exception):
            self.stop()
            raise answer
        return answer

    def stop(self) -> int | None:
        self.process.kill()
        self.process.join()
        return self.process.exitcode


def engine_for(files: dict[str, str], options: list[str]) -> EngineProcess:
    """One that is running with this model's files and these options, or else a new one."""
    running = RUNNING.pop(key := repr((files, options)), None)
    if len(RUNNING) >= MOST_RUNNING:
        RUNNING.pop(next(iter(RUNNING))).stop()
    is_up = running and running.process.is_alive()
    RUNNING[key] = running if running and is_up else EngineProcess(files, options)
    return RUNNING[key]
