"""SGLang's tokenizer manager, scheduler, sampler and detokenizer, taking turns in one thread."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch

from .release import CHOSEN, sglang

OPTIONS = """--device cpu --load-format dummy --dtype float32 --attention-backend torch_native
    --host 127.0.0.1 --nccl-port 1 --context-length 4096 --max-total-tokens 16384
    --max-running-requests 8 --log-level critical"""


def import_engine() -> None:
    os.environ.update(CUDA_VISIBLE_DEVICES="", HF_HUB_OFFLINE="1")
    torch.compiler.set_stance("force_eager")
    # Naming any package of models keeps it from importing the hundreds that it ships.
    os.environ["SGLANG_EXTERNAL_MODEL_PACKAGE"] = "concurrent"
    sglang("srt.models.registry").ModelRegistry.models["Scripted"] = Scripted
    for name in ("scheduler", "tp_worker", "tokenizer_manager", "detokenizer_manager"):
        sglang(f"srt.managers.{name}")
    sglang(f"srt.constrained.{CHOSEN['backend']}_backend")


class Scripted(torch.nn.Module):  # type: ignore[misc]
    """A model for SGLang's own loader. It keeps each row, which the sampler changes in place."""

    script: Any
    requests: dict[str, tuple[int, int]]  # by id: its number in the script, and its prompt's length
    rows: dict[tuple[int, int], Any]  # by that number and a position

    def __init__(self, config: Any, quant_config: Any = None, prefix: str = "") -> None:
        super().__init__()
        self.config = config

    def load_weights(self, weights: Any) -> None: ...

    def forward(self, input_ids: Any, positions: Any, batch: Any, **_: Any) -> Any:
        logits = torch.zeros(batch.batch_size, self.config.vocab_size)
        for row, name, length in zip(logits, batch.rids, batch.seq_lens.tolist()):
            if name in self.requests:
                number, prompt = self.requests[name]
                row[:] = torch.tensor(self.script.logits(number, length - prompt, 1, len(row))[0])
                self.rows[number, length - prompt] = row
        return sglang("srt.layers.logits_processor").LogitsProcessorOutput(logits)


class Engine:
    """SGLang's settings are global, so a process can hold only one."""

    def __init__(self, folder: str, options: list[str]) -> None:
        # torch's TCP store would listen on every interface, and a file opens no port.
        os.environ["SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE"] = f"file://{folder}/store"
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        settings, self.module = sglang("srt.server_args"), sglang("srt.managers.scheduler")
        given = "--model-path", folder, "--grammar-backend", CHOSEN["backend"], *options
        args = settings.prepare_server_args([*OPTIONS.split(), *given])
        self.module.publish(args, role="tokenizer")
        ports = settings.PortArgs.init_new(args)  # all of them are Unix sockets
        self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        self.frontend = sglang("srt.managers.tokenizer_manager").TokenizerManager(args, ports)
        detokenizer = sglang("srt.managers.detokenizer_manager")
        self.detokenizer = detokenizer.DetokenizerManager(args, ports)
        ranks = self.module.SpawnRanks(world_rank=0, dp_rank=None, gpu_id=0)
        self.module.publish(args, role="scheduler", ranks=ranks)
        self.scheduler = self.module.Scheduler(args, ports)
        for name in ("max_req_len", "max_req_input_len"):
            setattr(self.frontend, name, self.scheduler.get_init_info()[name])
        self.model = self.scheduler.tp_worker.model_runner.model
        self.stand_ins = [each for each in sys.modules.values() if isinstance(each, mock.Mock)]

    def run(self, script: Any, number_of: Callable[[str], int], clients: Iterator[None]) -> None:
        """Runs the scheduler's own loop. `clients` acts between its steps, and ends once done."""
        self.model.script, self.model.requests, self.model.rows = script, {}, {}
        send = type(self.frontend)._send_one_request

        def noting(request: Any) -> Any:
            if request.sampling_params.max_new_tokens:  # or else it only caches a prompt
                self.model.requests[request.rid] = number_of(request.rid), len(request.input_ids)
            return send(self.frontend, request)

        def take_turns() -> None:
            if next(clients, True) and self.scheduler.is_fully_idle():
                self.scheduler.gracefully_exit = True
            self.detokenize()
            self.let_clients_run()

        for each in self.stand_ins:
            each.reset_mock()
        self.frontend._send_one_request = noting
        self.scheduler.flush_cache(empty_cache=False)  # and so its grammars
        self.scheduler.gracefully_exit = False
        self.scheduler.increment_scheduler_iterations = take_turns  # both loops call this
        self.scheduler.run_event_loop()
        if called := [call for each in self.stand_ins for call in each.mock_calls]:
            raise ImportError(f"it calls {called[0][0]}, of a package that is not installed")

    def detokenize(self) -> None:
        """A client reads each step's text before the next, or chance would join some of them."""
        messages, inbox = sglang("srt.managers.io_struct"), self.detokenizer.recv_from_scheduler
        while inbox.poll(0):
            output = self.detokenizer._request_dispatcher(messages.sock_recv(inbox))
            if isinstance(output, messages.BatchStrOutput):
                self.loop.run_until_complete(self.frontend._handle_batch_output(output))
                for _ in range(4):
                    self.let_clients_run()
            elif output:
                messages.sock_send(self.detokenizer.send_to_tokenizer, output)

    def let_clients_run(self) -> None:
        self.loop.run_until_complete(asyncio.sleep(0))
