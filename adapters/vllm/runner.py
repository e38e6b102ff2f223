"""Stands where vLLM runs its model. vLLM's own code masks the logits, and samples from them."""

from __future__ import annotations

import dataclasses
import importlib
import re
from concurrent.futures import Future
from typing import Any

import torch

from .masking import mask_batch, maskers
from .release import BLOCK, vllm
from .sampling import Step, run_sampler


class Sampled(Future):  # type: ignore[type-arg]
    """Under async scheduling, the scheduler has not seen these tokens until it asks for them."""

    read = False

    def result(self, timeout: float | None = None) -> Any:
        self.read = True
        return super().result(timeout)


def finished(result: Any) -> Sampled:
    (future := Sampled()).set_result(result)
    return future


class Runner:
    """What vLLM asks of an executor. It has no KV cache, and its logits are scripted."""

    model: Any
    vllm_config: Any
    requests: dict[str, Any]  # the scheduler's

    def _init_executor(self) -> None:
        self.sent: list[tuple[Sampled, dict[str, list[int]]]] = []
        self.drafts: dict[str, list[int]] = {}

    @classmethod
    def supports_async_scheduling(cls) -> bool:
        return True

    def check_health(self) -> None: ...

    def collective_rpc(self, method: str, *args: Any, **kwargs: Any) -> list[Any]:
        return [("generate",) if method == "get_supported_tasks" else None]

    def execute_model(self, batch: Any, non_block: bool = False) -> Any:
        self.batch = batch
        empty = vllm("v1.outputs.EMPTY_MODEL_RUNNER_OUTPUT")
        return finished(None if batch.total_num_scheduled_tokens else empty)

    def take_draft_token_ids(self) -> Any:
        drafts = [list(draft) for draft in self.drafts.values()]
        return vllm("v1.outputs.DraftTokenIds")(list(self.drafts), drafts)

    def sample_tokens(self, grammar: Any, non_block: bool = False) -> Any:
        scheduled = self.batch.scheduled_spec_decode_tokens
        drafts = {name: scheduled.get(name, []) for name in self.batch.num_scheduled_tokens}
        if self.vllm_config.scheduler_config.async_scheduling:  # its drafts stay on the device
            drafts = {k: self.drafts.get(k, draft)[: len(draft)] for k, draft in drafts.items()}
        steps = {k: self.step_of(k, draft) for k, draft in drafts.items() if k in self.requests}
        sampled: dict[str, list[int]] = {name: [] for name in drafts}
        sampled |= self.decide(grammar, drafts, steps) if steps else {}
        count = self.vllm_config.num_speculative_tokens
        self.drafts = {
            name: self.model.draft(self.number_of(name), len(step.output + sampled[name]), count)
            for name, step in steps.items()
        }
        output = vllm("v1.outputs.ModelRunnerOutput")
        fields: dict[str, Any] = {"req_ids": list(sampled)}
        if "req_id_to_index" in {field.name for field in dataclasses.fields(output)}:
            fields["req_id_to_index"] = {name: index for index, name in enumerate(sampled)}
        future = finished(output(**fields, sampled_token_ids=list(map(list, sampled.values()))))
        self.sent = [*self.sent[-3:], (future, sampled)]
        return future if non_block else future.result()

    def number_of(self, name: str) -> Any:
        """How the model knows this request."""
        return int(re.split("[-_]", name)[0])

    def step_of(self, name: str, draft: list[int]) -> Step:
        request = self.requests[name]
        unread = (t for future, each in self.sent if not future.read for t in each.get(name, []))
        output = [*request.output_token_ids, *unread]
        return Step(request.sampling_params, request.prompt_token_ids, output, draft)

    def decide(
        self, grammar: Any, drafts: dict[str, list[int]], steps: dict[str, Step]
    ) -> dict[str, list[int]]:
        """The tokens of each of `steps`. The batch may also hold requests that have just ended."""
        config, size = self.vllm_config, self.vllm_config.model_config.get_vocab_size()
        counts = [len(each) + 1 for each in drafts.values()]
        logits = torch.zeros(sum(counts), size)
        rows = dict(zip(drafts, logits.split(counts)))
        for name, step in steps.items():
            asked = self.number_of(name), len(step.output), len(rows[name]), size
            rows[name][:] = torch.tensor(self.model.logits(*asked))
        if grammar:
            mask_batch(maskers()[0], logits, drafts, grammar, config.num_speculative_tokens + 1)
        live = torch.cat([rows[name] for name in steps])
        sampled = dict(zip(steps, run_sampler(config, live, steps)))
        for name, step in steps.items():
            places = range(len(step.output), len(step.output + sampled[name]))
            stuck = [
                place
                for place, row, token in zip(places, rows[name], sampled[name])
                if row[token].isinf() and not is_any_left(row, step.params, place)
            ]
            self.model.note(self.number_of(name), stuck, len(places) - 1)
        return sampled


def is_any_left(masked: Any, params: Any, place: int) -> bool:
    """Whether the mask allows a token that `min_tokens` does not rule out."""
    too_early = params.all_stop_token_ids if place < params.min_tokens else ()
    return not {*masked.isfinite().nonzero().flatten().tolist()} <= {*too_early}


def as_executor(runner: type) -> type:
    return type("ScriptedExecutor", (runner, vllm("v1.executor.abstract.Executor")), {})


def kv_cache(config: Any, blocks: int) -> Any:
    """Blocks to schedule by, with no memory behind them."""
    specs, managers = (
        importlib.import_module(f"vllm.v1.{name}")
        for name in ("kv_cache_interface", "core.single_type_kv_cache_manager")
    )
    shape = {"block_size": BLOCK, "num_kv_heads": 1, "head_size": 1, "dtype": torch.float32}
    if hasattr(specs, "KVCacheGroupSpec"):
        getattr(managers, "register_all_kvcache_specs", id)(config)
        group = specs.KVCacheGroupSpec(["layer"], specs.FullAttentionSpec(**shape))
    else:
        layer = managers.FullAttentionManager.layer_config(specs.AttentionSpec(**shape))
        group = specs.KVCacheGroup.from_layers({"layer": layer})
    config.cache_config.num_gpu_blocks = blocks
    made = specs.KVCacheConfig(num_blocks=blocks, kv_cache_tensors=[], kv_cache_groups=[group])
    for name in {"hash_block_size", "cache_hit_alignment_tokens"} & vars(made).keys():
        setattr(made, name, BLOCK)
    return made
