"""SGLang's tokenizer manager, scheduler, sampler and detokenizer, taking turns in one thread."""

from __future__ import annotations

import asyncio
import os
import sys
from typing import Any
from unittest import mock

import torch

from .release import CHOSEN, cache_key, sglang

OPTIONS = """--device cpu --load-format dummy --dtype float32 --attention-backend torch_native
    --host 127.0.0.1 --nccl-port 1 --context-length 512 --max-total-tokens 4096
    --max-running-requests 8 --log-level critical"""
CONSTRAINT_FIELDS = {"json": "json_schema"}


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

    def __init__(self, config: Any, quant_config: Any = None, prefix: str = "") -> None:
        super().__init__()
        self.config = config

    def load_weights(self, weights: Any) -> None: ...

    def begin(self, script: Any, prompt_lengths: list[int]) -> None:
        self.script, self.prompt_lengths = script, prompt_lengths
        self.rows: list[dict[int, Any]] = [{} for _ in prompt_lengths]

    def forward(self, input_ids: Any, positions: Any, batch: Any, **_: Any) -> Any:
        logits = torch.empty(batch.batch_size, self.config.vocab_size)
        for row, name, length in zip(logits, batch.rids, batch.seq_lens.tolist()):
            number = int(name.split("-")[1])
            position = length - self.prompt_lengths[number]
            row[:] = torch.tensor(self.script.logits(number, position, 1, len(row))[0])
            self.rows[number][position] = row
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
        self.served = 0
        self.stand_ins = [each for each in sys.modules.values() if isinstance(each, mock.Mock)]
        for each in self.stand_ins:
            each.reset_mock()

    def serve(self, scenario: dict[str, Any], script: Any) -> list[dict[str, Any]]:
        self.scenario, requests = scenario, scenario["requests"]
        prompts = (self.frontend.tokenizer.encode(each["prompt"]) for each in requests)
        self.model.begin(script, list(map(len, prompts)))
        self.replies: list[dict[str, Any]] = [{"tokens": [], "finish": None} for _ in requests]
        self.clients: list[Any] = []
        self.served += 1
        self.module.TEST_RETRACT = scenario["tight"]  # its own way to force a preemption
        self.scheduler.flush_cache(empty_cache=False)  # and so its grammars
        self.scheduler.gracefully_exit = False
        self.scheduler.increment_scheduler_iterations = self.take_turns  # both loops call this
        try:
            self.scheduler.run_event_loop()
        except Exception as error:  # which ends the server
            for reply in (each for each in self.replies if not each["finish"]):
                reply.update(finish="crash", error=f"{type(error).__name__}: {error}")
        for client in filter(lambda each: each.done(), self.clients):
            client.result()
        if called := [call for each in self.stand_ins for call in each.mock_calls]:
            raise TypeError(f"it calls {called[0][0]}, of a package that is not installed")
        for number, rows in enumerate(self.model.rows):
            # The overlapped loop computes one row past the end, and drops it.
            reply = self.replies[number]
            end = len(reply["tokens"]) + (reply["finish"] in ("error", "crash"))
            script.note(number, [at for at in rows if at < end and rows[at].isinf().all()], 0)
        return self.replies

    def take_turns(self) -> None:
        """Lets a request arrive, and the other processes of a server do their work."""
        requests, is_quiet = self.scenario["requests"], all(each.done() for each in self.clients)
        if len(self.clients) < len(requests) and (is_quiet or not self.scenario["in_turn"]):
            self.clients.append(self.loop.create_task(self.client(len(self.clients))))
        elif is_quiet and self.scheduler.is_fully_idle():
            self.scheduler.gracefully_exit = True
        messages, inbox = sglang("srt.managers.io_struct"), self.detokenizer.recv_from_scheduler
        while inbox.poll(0):
            if output := self.detokenizer._request_dispatcher(messages.sock_recv(inbox)):
                messages.sock_send(self.detokenizer.send_to_tokenizer, output)
        self.loop.run_until_complete(asyncio.sleep(0))
        for number, request in enumerate(requests):
            if request["cancel_at"] is not None:
                self.cancel(number, request["cancel_at"])

    def cancel(self, number: int, place: int) -> None:
        """Only where the scheduler has the abort before the request could end by itself."""
        name, reply = f"{self.served}-{number}-", self.replies[number]
        for running in self.scheduler.running_batch.reqs:
            is_due = running.rid == name and len(running.output_ids) >= place
            if is_due and not running.finished() and "cancelled" not in reply:
                reply["cancelled"] = True
                self.frontend.abort_request(name)
                self.loop.run_until_complete(asyncio.sleep(0))
                self.scheduler.recv_from_tokenizer.poll(1000)

    async def client(self, number: int) -> None:
        request, reply = self.scenario["requests"][number], self.replies[number]
        sent = sglang("srt.managers.io_struct").GenerateReqInput(
            rid=f"{self.served}-{number}-",  # an abort takes each id that begins with the one given
            text=request["prompt"],
            sampling_params=sampling_params(request),
            stream=True,
            require_reasoning=bool(self.scenario["reasoning"]) and not request["reasoning_ended"],
        )
        try:
            async for output in self.frontend.generate_request(sent):
                reply.update(tokens=list(output["output_ids"]), text=output["text"])
                finish = output["meta_info"]["finish_reason"] or {}
        except ValueError as error:
            finish = {"status_code": 400, "message": str(error)}
        if (status := finish.get("status_code")) is None:
            reply.update(finish=finish.get("type"), stop_reason=finish.get("matched"))
        elif status < 500:
            reply.update(tokens=[], finish="refused", error=f"HTTP {status:d}: {finish['message']}")
        else:
            reply.update(
                finish="error", error=f"Internal error: HTTP {status:d}: {finish['message']}"
            )


def sampling_params(request: dict[str, Any]) -> dict[str, Any]:
    params = {
        "temperature": 0,
        "max_new_tokens": request["max_tokens"],
        "min_new_tokens": request["min_tokens"],
        "stop_token_ids": request["stop_ids"],
        "stop": request["stop_string"],
        "ignore_eos": request["ignore_eos"],
        "logit_bias": {str(token): amount for token, amount in request["bias"]} or None,
        **dict(request["penalties"]),
    }
    if request["constraint"]:
        kind, text = cache_key(*request["constraint"])
        params[CONSTRAINT_FIELDS.get(kind, kind)] = text
    return params
