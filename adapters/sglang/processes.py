"""Keeps a process with an engine for each of a server's settings, and serves scenarios on them."""

from __future__ import annotations

import json
import multiprocessing
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from .engine import Engine, import_engine, sampling_params
from .release import sglang

MOST_RUNNING = 8
RUNNING: dict[str, tuple[Any, Any]] = {}  # each process and its pipe, the last one used at the end


def model_files(scenario: dict[str, Any]) -> dict[str, Any]:
    shape = {"hidden_size": 64, "num_attention_heads": 1, "num_hidden_layers": 1}
    listed = scenario["stop_ids"][not scenario["lists_eos"] :]
    ids = {"vocab_size": scenario["size"], "bos_token_id": None, "eos_token_id": listed[0]}
    eos = Tokenizer.from_str(scenario["tokenizer"]).id_to_token(scenario["eos"])
    return {
        "config.json": {"model_type": "llama", "architectures": ["Scripted"], **shape, **ids},
        "generation_config.json": {"eos_token_id": listed},
        "tokenizer.json": json.loads(scenario["tokenizer"]),
        "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": eos},
    }


def run_engine(pipe: Any, files: dict[str, Any], options: list[str]) -> None:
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
            Path(folder, name).write_text(json.dumps(content))
        engine = Engine(folder, options)
        pipe.send(None)
        while True:
            scenario, script = pipe.recv()
            pipe.send((engine.serve(scenario, script), vars(script)))
    except Exception as error:
        pipe.send(TypeError(f"{type(error).__name__}: {error}"))
    finally:
        os._exit(0)  # its threads would keep the process


def answer_on(pipe: Any) -> Any:
    if isinstance(answer := pipe.recv(), Exception):
        raise answer
    return answer


def start(scenario: dict[str, Any]) -> tuple[Any, Any]:
    options = [] if scenario["overlapped"] else ["--disable-overlap-schedule"]
    options += ["--reasoning-parser", "deepseek-r1"] if scenario["reasoning"] else []
    key = repr((scenario["stop_ids"], scenario["lists_eos"], options))
    if key in RUNNING and RUNNING[key][0].is_alive():
        RUNNING[key] = RUNNING.pop(key)
        return RUNNING[key]
    if len(RUNNING) >= MOST_RUNNING:
        stop(RUNNING.pop(next(iter(RUNNING)))[0])
    import_engine()
    forking = multiprocessing.get_context("fork")
    ours, theirs = forking.Pipe()
    arguments = theirs, model_files(scenario), options
    (process := forking.Process(target=run_engine, args=arguments, daemon=True)).start()
    theirs.close()
    try:
        answer_on(ours)
    except EOFError as error:
        raise RuntimeError(f"its scheduler ended with status {stop(process)}") from error
    RUNNING[key] = process, ours
    return RUNNING[key]


def stop(process: Any) -> int:
    process.kill()
    process.join()
    return int(process.exitcode)


def serve(scenario: dict[str, Any], model: Any) -> list[dict[str, Any]]:
    for request in scenario["requests"]:
        sampling_params(request)  # which raises if its API has no such constraint
    process, pipe = start(scenario)
    pipe.send((scenario, model))
    try:
        replies, noted = answer_on(pipe)
    except EOFError:
        error = f"SchedulerDied: its process ended with status {stop(process)}"
        return [{"tokens": [], "finish": "crash", "error": error} for _ in scenario["requests"]]
    vars(model).update(noted)
    if any(reply["finish"] == "crash" for reply in replies):
        stop(process)
    return list(replies)
