"""What runs inside a server: vLLM's own command, over a model that stays with the adapter."""

from __future__ import annotations

import runpy
import sys
import threading
import time
from functools import cache
from itertools import takewhile
from multiprocessing.connection import Client
from typing import Any

from .release import vllm, warm_up
from .runner import Runner, as_executor, kv_cache


def run_in_server(address: str) -> None:
    """Does as `python -m MODULE ARGUMENTS`. The engine's core is a fork of this process."""
    warm_up()
    globals()["Executor"] = as_executor(ServerRunner)
    core = vllm("v1.engine.core.EngineCore")
    core._initialize_kv_caches = lambda _, config: kv_cache(config, 1024)
    admit_request, current = core.preprocess_add_request, [""]

    def preprocess_add_request(self: Any, request: Any) -> Any:
        runner = self.model_executor
        runner.model, runner.requests = remote_model(address), self.scheduler.requests
        label = label_of(request.prompt_token_ids)
        if structured := request.sampling_params.structured_outputs:
            runner.model.served_by(label, structured._backend)
        if (scenario := label.partition("/")[0]) != current[0]:
            current[0] = scenario
            forget_grammars(self)
        return admit_request(self, request)

    core.preprocess_add_request = preprocess_add_request
    sys.argv = sys.argv[2:]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)


def forget_grammars(core: Any) -> None:
    """A request can leave its backend behind, so each scenario gets the manager as new."""
    while core.scheduler.has_unfinished_requests():  # which their client has cancelled
        time.sleep(0.001)
    manager = core.structured_output_manager
    manager.executor.shutdown(wait=False)
    vars(manager).clear()
    manager.__init__(core.vllm_config)


def label_of(prompt: list[int]) -> str:
    """A prompt begins with `SCENARIO/REQUEST`, since each frontend has its own request ids."""
    return bytes(takewhile(b"0123456789/".__contains__, (min(t, 255) for t in prompt))).decode()


class ServerRunner(Runner):
    def number_of(self, name: str) -> str:
        return label_of(self.requests[name].prompt_token_ids)


class RemoteModel:
    def __init__(self, address: str) -> None:
        self._adapter, self._lock = Client(address), threading.Lock()

    def __getattr__(self, name: str) -> Any:
        def call(*arguments: Any) -> Any:
            with self._lock:  # requests are admitted in a thread of their own
                self._adapter.send((name, *arguments))
                return self._adapter.recv()

        return call


remote_model = cache(RemoteModel)
