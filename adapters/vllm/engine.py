"""vLLM's `LLMEngine` in process, as it is but for the executor."""

from __future__ import annotations

import re
import traceback
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any
from unittest import mock

import msgspec

from .release import (
    BLOCK,
    CHOSEN,
    LIBRARIES,
    LONGEST,
    PARSERS,
    model_of,
    sampling_options,
    structured_outputs,
    vllm,
)
from .routes import RefusalError, through_frontend
from .runner import Runner, as_executor, kv_cache

# How it says that a backend takes no constraint of some kind.
LACKS_THE_KIND = re.compile(
    r"^(Outlines structured outputs backend does not support \w+ specifications"
    r"|Invalid request type for Outlines)"
)


def configuration(
    folder: str,
    drafts: int,
    overlapped: bool = False,
    parser: str = "",
    longest: int = LONGEST,
    runner: type = Runner,
) -> Any:
    def config(name: str, **fields: Any) -> Any:
        return vllm(f"config.{name}Config")(**fields)

    model = config(
        "Model", model=folder, dtype="float32", max_model_len=longest, enforce_eager=True
    )
    parallel = config("Parallel", distributed_executor_backend=as_executor(runner))
    drafting = {"target_model_config": model, "target_parallel_config": parallel}
    drafting |= {"method": "ngram_gpu" if overlapped else "ngram", "num_speculative_tokens": drafts}
    limits = {"max_num_seqs": 8, "max_num_batched_tokens": 8 * longest, "max_model_len": longest}
    return config(
        "Vllm",
        model_config=model,
        parallel_config=parallel,
        device_config=config("Device", device="cpu"),
        cache_config=config("Cache", block_size=BLOCK, enable_prefix_caching=False),
        scheduler_config=config(
            "Scheduler", **limits, is_encoder_decoder=False, async_scheduling=overlapped
        ),
        speculative_config=config("Speculative", **drafting) if drafts else None,
        structured_outputs_config=config(
            "StructuredOutputs", backend=CHOSEN["backend"], reasoning_parser=parser
        ),
    )


def sampling_params(constraint: list[str] | None, **options: Any) -> Any:
    if constraint:
        fields = structured_outputs(*constraint)
        options["structured_outputs"] = vllm("sampling_params.StructuredOutputsParams")(**fields)
    return vllm("sampling_params.SamplingParams")(**options)


def as_received(params: Any) -> Any:
    """The engine's core gets them over msgpack, which makes it work their stop set out again."""
    return msgspec.msgpack.decode(msgspec.msgpack.encode(params), type=type(params))


def compile_error(structured: Any) -> BaseException | None:
    """Waits for the grammar, so that no thread's timing decides what is scheduled."""
    grammar = structured._grammar
    if isinstance(grammar, Future):
        wait([grammar])
        return grammar.exception()
    return grammar if isinstance(grammar, BaseException) else None


def its_own(error: BaseException) -> str:
    """The text of an error that vLLM raised. One that was raised here is a misfit of ours."""
    if Path(traceback.extract_tb(error.__traceback__)[-1].filename).parent == Path(__file__).parent:
        raise TypeError(f"{error!r}") from error
    return f"{type(error).__name__}: {error}"


def raise_if_lacking(error: BaseException) -> None:
    if LACKS_THE_KIND.search(str(error)):
        raise NotImplementedError(str(error)) from error


def start_engine(scenario: dict[str, Any], model: Any) -> Any:
    folder = model_of(scenario)
    parser = PARSERS[scenario["reasoning"]]
    config = configuration(folder, scenario["drafts"], scenario["overlapped"], parser)
    longest = max(len(each["prompt"]) + each["max_tokens"] for each in scenario["requests"])
    blocks = (longest + 2 * scenario["drafts"]) // BLOCK + 3 if scenario["tight"] else 1024
    return new_engine(config, blocks, model)


def new_engine(config: Any, blocks: int, model: Any) -> Any:
    core = vllm("v1.engine.core.EngineCore")
    memory = mock.patch.object(core, "_initialize_kv_caches", lambda *_: kv_cache(config, blocks))
    with memory, mock.patch("gc.freeze"):  # or no engine would ever be freed
        engine = vllm("v1.engine.llm_engine.LLMEngine")(
            config, config.parallel_config.distributed_executor_backend, False
        )
    inner = engine.engine_core.engine_core
    inner.model_executor.model, inner.model_executor.requests = model, inner.scheduler.requests
    return engine


def submit(engine: Any, scenario: dict[str, Any], number: int) -> Any:
    """Returns the scheduler's request."""
    request = scenario["requests"][number]
    if request["route"]:
        prompt, params, hints = through_frontend(engine, request)
    else:
        ids = engine.renderer.tokenizer.encode(request["prompt"], add_special_tokens=False)
        prompt, hints = {"type": "token", "prompt_token_ids": ids}, {}
        hints["reasoning_ended"] = request["reasoning_ended"]
        params = sampling_params(request["constraint"], **sampling_options(request))
    made = add_request(engine, str(number), prompt, params, hints)
    return engine.engine_core.engine_core.scheduler.requests[made.request_id]


def add_request(engine: Any, number: str, prompt: Any, params: Any, hints: dict[str, Any]) -> Any:
    """As `AsyncLLM.add_request` does."""
    made = engine.input_processor.process_inputs(number, prompt, params, ("generate",))
    made.sampling_params = as_received(made.sampling_params)
    for name in ("reasoning_ended", "reasoning_parser_kwargs"):
        if hints.get(name) is not None:
            setattr(made, name, hints[name])
    engine.add_request(number, made, made.sampling_params)
    return made


def serve(scenario: dict[str, Any], model: Any) -> list[dict[str, Any]]:
    engine, requests = start_engine(scenario, model), scenario["requests"]
    replies: list[dict[str, Any]] = [{"tokens": [], "text": "", "finish": None} for _ in requests]
    waiting, admitted = list(range(len(requests))), {}
    for step in range(20 * sum(each["max_tokens"] + 5 for each in requests)):
        busy = engine.has_unfinished_requests()
        if not (busy or waiting):
            break
        if waiting and not (busy and scenario["in_turn"]):
            number = waiting.pop(0)
            admitted[number] = admit(engine, scenario, number, replies[number])
        for number in filter(admitted.get, admitted):
            if requests[number]["cancel_at"] == step - number and not replies[number]["finish"]:
                engine.abort_request([str(number)])
                replies[number]["cancelled"] = True
        try:
            outputs = engine.step()
        except Exception as error:  # which ends the server
            for reply in replies:
                if not reply["finish"]:
                    reply.update(finish="crash", error=its_own(error))
            break
        for output in outputs:
            (choice,) = output.outputs
            replies[int(output.request_id)].update(
                tokens=list(choice.token_ids),
                text=choice.text,
                finish=choice.finish_reason,
                stop_reason=choice.stop_reason,
            )
    for number, request in admitted.items():
        replies[number]["preempted"] = bool(request and request.num_preemptions)
    engine.engine_core.engine_core.structured_output_manager.executor.shutdown(wait=False)
    return replies


def admit(engine: Any, scenario: dict[str, Any], number: int, reply: dict[str, Any]) -> Any:
    try:
        request = submit(engine, scenario, number)
    except (NotImplementedError, ImportError):
        raise
    except RefusalError as refusal:
        return reply.update(finish="refused", error=str(refusal))
    except Exception as error:
        raise_if_lacking(error)
        return reply.update(finish="refused", error=its_own(error))
    if structured := request.structured_output_request:
        reply["library"] = LIBRARIES.get(request.sampling_params.structured_outputs._backend)
        if failure := compile_error(structured):
            raise_if_lacking(failure)
            reply["error"] = its_own(failure)
    return request
