"""Serves a scenario on SGLang's own engine."""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterator
from typing import Any

from tokenizers import Tokenizer

from .engine import Engine
from .processes import EngineProcess, engine_for
from .release import cache_key, sglang

CONSTRAINT_FIELDS = {"json": "json_schema"}


def model_files(scenario: dict[str, Any]) -> dict[str, Any]:
    shape = {"hidden_size": 64, "num_attention_heads": 1, "num_hidden_layers": 1}
    shape["max_position_embeddings"] = 4096
    listed = scenario["stop_ids"][not scenario["lists_eos"] :]
    ids = {"vocab_size": scenario["size"], "bos_token_id": None, "eos_token_id": listed[0]}
    eos = Tokenizer.from_str(scenario["tokenizer"]).id_to_token(scenario["eos"])
    return {
        "config.json": {"model_type": "llama", "architectures": ["Scripted"], **shape, **ids},
        "generation_config.json": {"eos_token_id": listed},
        "tokenizer.json": json.loads(scenario["tokenizer"]),
        "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": eos},
    }


def start(scenario: dict[str, Any]) -> EngineProcess:
    options = [] if scenario["overlapped"] else ["--disable-overlap-schedule"]
    options += ["--reasoning-parser", "deepseek-r1"] if scenario["reasoning"] else []
    return engine_for({k: json.dumps(v) for k, v in model_files(scenario).items()}, options)


def serve(scenario: dict[str, Any], model: Any) -> list[dict[str, Any]]:
    for request in scenario["requests"]:
        sampling_params(request)  # which raises if its API has no such constraint
    process = start(scenario)
    try:
        replies = process.call(serve_in, scenario, model)
    except ChildProcessError as error:
        died = {"tokens": [], "finish": "crash", "error": f"SchedulerDied: {error}"}
        return [died for _ in scenario["requests"]]
    if any(reply["finish"] == "crash" for reply in replies):
        process.stop()
    return list(replies)


def serve_in(engine: Engine, scenario: dict[str, Any], script: Any) -> list[dict[str, Any]]:
    clients = [Client(engine, scenario, number) for number in range(len(scenario["requests"]))]
    engine.module.TEST_RETRACT = scenario["tight"]  # its own way to force a preemption
    try:
        engine.run(script, lambda name: int(name[0]), arriving(clients, scenario["in_turn"]))
    except Exception as error:  # which ends the server
        for reply in (each.reply for each in clients if not each.reply["finish"]):
            reply.update(finish="crash", error=f"{type(error).__name__}: {error}")
        if isinstance(error, ImportError):
            raise
    for task in (each.task for each in clients if each.task and each.task.done()):
        task.result()
    for (number, place), row in engine.model.rows.items():
        # The overlapped loop computes one row past the end, and drops it.
        reply = clients[number].reply
        is_used = place < len(reply["tokens"]) + (reply["finish"] in ("error", "crash"))
        script.note(number, [place] if is_used and row.isinf().all() else [], 0)
    return [each.reply for each in clients]


def arriving(clients: list[Client], in_turn: bool) -> Iterator[None]:
    """One request arrives at each step."""
    waiting, running = list(clients), list[Client]()
    while waiting or running:
        if waiting and not (running and in_turn):
            running.append(waiting.pop(0))
            running[-1].task = running[-1].engine.loop.create_task(running[-1].ask())
        yield
        running = [each for each in running if not each.task.done()]
        for each in running:
            each.cancel_if_due()


class Client:
    task: Any = None

    def __init__(self, engine: Engine, scenario: dict[str, Any], number: int) -> None:
        self.engine, self.name = engine, f"{number}-{uuid.uuid4()}"
        self.request = scenario["requests"][number]
        self.reasons = bool(scenario["reasoning"]) and not self.request["reasoning_ended"]
        self.reply: dict[str, Any] = {"tokens": [], "finish": None}

    async def ask(self) -> None:
        reply = self.reply
        sent = sglang("srt.managers.io_struct").GenerateReqInput(
            rid=self.name,
            text=self.request["prompt"],
            sampling_params=sampling_params(self.request),
            stream=True,
            require_reasoning=self.reasons,
        )
        try:
            async for output in self.engine.frontend.generate_request(sent):
                reply.update(tokens=list(output["output_ids"]), text=output["text"])
                finish = output["meta_info"]["finish_reason"] or {}
        except ValueError as error:
            finish = {"status_code": 400, "message": str(error)}
        if (status := finish.get("status_code")) is None:
            reply.update(finish=finish.get("type"), stop_reason=finish.get("matched"))
        elif status < 500:
            reply.update(tokens=[], finish="refused", error=f"HTTP {status:d}: {finish['message']}")
        else:
            said = f"Internal error: HTTP {status:d}: {finish['message']}"
            reply.update(finish="error", error=said)

    def cancel_if_due(self) -> None:
        """The scheduler has the abort before its next step."""
        place, scheduler = self.request["cancel_at"], self.engine.scheduler
        if place is None or "cancelled" in self.reply:
            return
        for each in scheduler.running_batch.reqs:
            if each.rid == self.name and len(each.output_ids) >= place and not each.finished():
                self.reply["cancelled"] = True
                self.engine.frontend.abort_request(self.name)
                self.engine.let_clients_run()
                scheduler.recv_from_tokenizer.poll(1000)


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
