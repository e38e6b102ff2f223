"""Starts one of vLLM's own servers on loopback, and serves scenarios on it."""

from __future__ import annotations

import json
import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from importlib.metadata import version
from importlib.util import find_spec
from multiprocessing.connection import Listener
from pathlib import Path
from typing import Any

import grpc
import httpx

from .release import BLOCK, CHOSEN, LIBRARIES, LONGEST, PARSERS, libraries, model_of
from .server_apis import SERVED, force_a_call, over_grpc, over_http, read_chunks
from .server_core import run_in_server

START_SECONDS, MOST_RUNNING = 240, 3
# A refusal may quote its whole constraint, which is more than a client takes by default.
CHANNEL = {"grpc.enable_http_proxy": 0, "grpc.max_metadata_size": 1 << 24}
RUNNING: dict[tuple[Any, ...], Server] = {}  # by their arguments, the last one used at the end
MODELS: list[Any] = []  # of each scenario so far
BACKENDS: dict[str, str] = {}  # that the frontend chose, by the label of a request

# The Python that vLLM is started with. It notes its process group, and loads this code first.
SERVERS_PYTHON = """#!/bin/sh
echo -$$ >>{folder}/groups
exec {python} -c {code} "$@"
"""
LOAD_THIS = """import importlib.util as util, sys
spec = util.spec_from_file_location("scripted", {file!r}, submodule_search_locations=[{folder!r}])
sys.modules["scripted"] = module = util.module_from_spec(spec)
source = spec.loader.get_source("scripted").removesuffix("sys.exit(main())\\n")  # as a script ends
exec(compile(source, spec.origin, "exec"), vars(module))
module.{function}({address!r})
"""
# It acts when its input closes, and so also when this process is killed.
WATCHDOG = 'read line; kill -s KILL -- -"$0"; kill -s KILL -- $(cat "$1/groups"); rm -rf "$1"'


def describe_server(frontend: str, apis: list[str]) -> dict[str, Any]:
    in_process = ("overlapped", "tight", "route", "framed", "hint")
    lacks = dict.fromkeys(in_process, "that is tried in process, on the target `vllm`")
    lacks |= {"untold": "vLLM always passes the stop ids", "beams": "its beam search is not driven"}
    return {
        "version": version("vllm"),
        "stop_routes": {"tokenizer": "generation_config.json"},
        "engine": {
            "libraries": libraries(),
            "wrappers": False,
            "apis": apis,
            "real": f"the whole server, with {frontend}, its engine's core, masking and samplers",
            "scripted": "the model and its drafter, and the runner that batches their input",
            "lacks": lacks,
        },
    }


def server_arguments(scenario: dict[str, Any]) -> list[str]:
    folder = model_of(scenario)
    arguments = f"""--served-model-name {SERVED} --distributed-executor-backend scripted.Executor
        --dtype float32 --enforce-eager --max-model-len {LONGEST} --block-size {BLOCK}
        --max-num-seqs 8 --max-num-batched-tokens {8 * LONGEST} --no-async-scheduling
        --no-enable-prefix-caching --no-enable-chunked-prefill
        --enable-auto-tool-choice --tool-call-parser qwen3_coder""".split()
    if CHOSEN["backend"] != "auto":
        arguments += ["--structured-outputs-config", json.dumps(CHOSEN)]
    if scenario["reasoning"]:
        arguments += ["--reasoning-parser", PARSERS[scenario["reasoning"]]]
    if scenario["drafts"]:
        drafting = {"method": "ngram", "num_speculative_tokens": scenario["drafts"]}
        arguments += ["--speculative-config", json.dumps(drafting)]
    return [folder, *arguments]


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        bound = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in bound]


class Server:
    def __init__(self, is_rust: bool, arguments: list[str]) -> None:
        # A socket's path has at most 107 bytes, and vLLM's own names take 60.
        parent = None if len(tempfile.gettempdir()) < 25 else "/tmp"
        self.folder = Path(tempfile.mkdtemp(prefix="vllm-server-", dir=parent))
        self.log, (port, grpc_port) = self.folder / "log", free_ports(2)
        python, package = self.write_python(), Path(str(find_spec("vllm").origin)).parent  # type: ignore[union-attr]
        command: list[Any] = [python, "-m", "vllm.entrypoints.cli.main", "serve", *arguments]
        if is_rust:
            command = [package / "vllm-rs", "serve", *arguments, "--python", python]
            command += ["--grpc-port", str(grpc_port)]
        environment = {
            "PYTHONPATH": os.pathsep.join([str(package.parent), *filter(None, sys.path)]),
            "PYTHONDONTWRITEBYTECODE": "1" if sys.dont_write_bytecode else "",
            "VLLM_WORKER_MULTIPROC_METHOD": "fork",
            "TMPDIR": str(self.folder),
            "HF_HUB_OFFLINE": "1",
        }
        listener = Listener(str(self.folder / "model"))
        threading.Thread(target=answer_the_core, args=[listener], daemon=True).start()
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [*command, "--host", "127.0.0.1", "--port", str(port)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env={k: v for k, v in os.environ.items() if k != "VLLM_API_KEY"} | environment,
                start_new_session=True,
            )
        self.watchdog = subprocess.Popen(
            ["/bin/sh", "-c", WATCHDOG, str(self.process.pid), self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.http = httpx.Client(
            base_url=f"http://127.0.0.1:{port}",
            timeout=None,
            trust_env=False,
            limits=httpx.Limits(max_keepalive_connections=0),
        )
        self.grpc = grpc.insecure_channel(f"127.0.0.1:{grpc_port}", list(CHANNEL.items()))
        self.wait_until_ready()

    def write_python(self) -> Path:
        file = Path(run_in_server.__code__.co_filename).resolve()
        code = LOAD_THIS.format(
            file=str(file),
            folder=str(file.parent),
            function=run_in_server.__name__,
            address=str(self.folder / "model"),
        )
        parts = {"folder": self.folder, "python": sys.executable, "code": code}
        python = self.folder / "python"
        python.write_text(
            SERVERS_PYTHON.format_map({k: shlex.quote(str(v)) for k, v in parts.items()})
        )
        python.chmod(0o700)
        return python

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not self.is_healthy():
            if self.process.poll() is not None or time.monotonic() > deadline:
                how = "does not answer" if self.process.poll() is None else "has ended"
                log = "\n".join(self.log_lines()[-20:])
                self.stop()
                raise RuntimeError(f"its server {how}. The end of its log:\n{log}")
            time.sleep(0.1)

    def log_lines(self) -> list[str]:
        """Without colours, and without the frames of tracebacks, which would hide their cause."""
        text = re.sub(r"\x1b\[[\d;]*m", "", self.log.read_text(errors="replace"))
        return [line for line in text.splitlines() if not re.search(r"(^|[\])] )  ", line)]

    def is_healthy(self) -> bool:
        with suppress(httpx.TransportError):
            return self.http.get("/health", timeout=30).is_success
        return False

    def cause_of_death(self) -> str:
        """The exception that ended its engine."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(1)
        fatal = "\n".join(self.log_lines()).partition("encountered a fatal error")[2]
        found = re.search(r"(?m)[\])] (\w+(Error|Exception)\b.*)", fatal)
        return found[1] if found else "EngineDeadError: its engine ended with no exception"

    def ask(self, number: int, request: dict[str, Any]) -> dict[str, Any]:
        label = f"{len(MODELS) - 1}/{number}"
        prompt = f"{label} {request['prompt']}"
        if request["tool_call"]:
            return force_a_call(self.http, prompt)
        over, client = (over_grpc, self.grpc) if request["grpc"] else (over_http, self.http)
        reply = read_chunks(over(client, prompt, request), request["cancel_at"])
        return reply | {"library": LIBRARIES.get(BACKENDS.pop(label, ""))}

    def stop(self) -> None:
        self.http.close()
        self.grpc.close()
        self.watchdog.communicate()
        self.process.wait()


def answer_the_core(listener: Listener) -> None:
    with suppress(EOFError, OSError), listener, listener.accept() as core:
        while True:
            method, label, *arguments = core.recv()
            scenario, _, number = label.partition("/")
            if method == "served_by":
                (BACKENDS[label],) = arguments
                core.send(None)
            else:
                model = MODELS[int(scenario or -1)]
                core.send(getattr(model, method)(int(number or 0), *arguments))


def server_for(is_rust: bool, scenario: dict[str, Any]) -> Server:
    """One that is running with the scenario's settings, or else a new one."""
    key = is_rust, *(arguments := server_arguments(scenario))
    if (server := RUNNING.pop(key, None)) and not server.is_healthy():
        server.stop()
        server = None
    if len(RUNNING) == MOST_RUNNING:
        RUNNING.pop(next(iter(RUNNING))).stop()
    RUNNING[key] = server or Server(is_rust, arguments)
    return RUNNING[key]


def serve_on(server: Server, scenario: dict[str, Any], model: Any) -> list[dict[str, Any]]:
    MODELS.append(model)
    requests = scenario["requests"]
    with ThreadPoolExecutor(1 if scenario["in_turn"] else len(requests)) as clients:
        replies = list(clients.map(server.ask, range(len(requests)), requests))
    failed = [reply for reply in replies if reply["finish"] in ("error", "abort", None)]
    if failed and not server.is_healthy():
        cause = server.cause_of_death()
        for reply in failed:
            reply.update(finish="crash", error=cause)
    return replies
