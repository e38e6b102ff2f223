"""One step of vLLM's own samplers. Their state is built afresh from each request's tokens."""

from __future__ import annotations

from itertools import accumulate
from typing import Any, NamedTuple

import torch

from .masking import CPU, as_batch, without_a_gpu
from .release import BLOCK, built, optional, vllm


class Step(NamedTuple):
    """One request's part in a batch."""

    params: Any
    prompt: list[int]
    output: list[int]
    draft: list[int]


def run_sampler(config: Any, logits: Any, steps: dict[str, Step]) -> list[list[int]]:
    """For each request, the drafts that are accepted and one more token."""
    if all(map(is_plain, steps.values())):  # a sampler would take ten times the rest of the step
        return [[token] for token in logits.argmax(dim=1).tolist()]
    without_a_gpu()
    older = optional("v1.sample.sampler.Sampler")
    return (sample_as_v1 if older else sample_as_v2)(config, logits, steps)


def ints(values: Any) -> Any:
    return torch.tensor(list(values), dtype=torch.int32)


def limits(config: Any, steps: dict[str, Step]) -> dict[str, Any]:
    longest = config.model_config.max_model_len
    return {
        "max_num_reqs": len(steps),
        "max_model_len": longest,
        "max_num_batched_tokens": len(steps) * longest,
        "vocab_size": config.model_config.get_vocab_size(),
        "device": CPU,
    }


def sample_as_v1(config: Any, logits: Any, steps: dict[str, Step]) -> list[list[int]]:
    """As the first model runner does."""
    batch = built(
        "v1.worker.gpu_input_batch.InputBatch",
        **limits(config, steps),
        **dict.fromkeys(("block_sizes", "kernel_block_sizes"), (BLOCK,)),
        max_num_blocks_per_req=[1],
        pin_memory=False,
        logitsprocs=vllm("v1.sample.logits_processor.build_logitsprocs")(config, CPU, False, False),
        num_spec_tokens=config.num_speculative_tokens,
    )
    drafts = {name: step.draft for name, step in steps.items()}
    for name, step in steps.items():
        state = vllm("v1.worker.gpu_input_batch.CachedRequestState")(
            name, step.prompt, [], step.params, None, ([],), 0, step.output
        )
        batch.add_request(state)
        batch.update_req_spec_token_ids(state, drafts)
    batch.refresh_metadata()
    # Its branch for a CPU calls an operator that the CUDA wheel lacks.
    no_cpu = vllm("platforms.interface.UnspecifiedPlatform")()
    vllm("v1.sample.sampler.__dict__")["current_platform"] = no_cpu
    sampler = vllm("v1.sample.sampler.Sampler")()
    if any(drafts.values()):
        layout = vllm("v1.spec_decode.metadata.SpecDecodeMetadata").make_dummy(
            list(drafts.values()), CPU
        )
        last = [end - 1 for end in accumulate(len(each) + 1 for each in drafts.values())]
        layout.bonus_logits_indices = ints(last)
        layout.target_logits_indices = ints(row for row in range(len(logits)) if row not in last)
        rejection = vllm("v1.sample.rejection_sampler.RejectionSampler")(sampler)
        output = rejection(layout, None, logits, batch.sampling_metadata)
    else:
        output = sampler(logits, batch.sampling_metadata)
    return [[token for token in row if token >= 0] for row in output.sampled_token_ids.tolist()]


def is_plain(step: Step) -> bool:
    params = step.params
    penalties = params.frequency_penalty, params.presence_penalty, params.repetition_penalty - 1
    return not any((step.draft, params.min_tokens, params.logit_bias, *penalties))


def sample_as_v2(config: Any, logits: Any, steps: dict[str, Step]) -> list[list[int]]:
    """As the second does."""
    ahead = config.num_speculative_tokens
    known = limits(config, steps) | {"num_speculative_steps": ahead}
    states = built("v1.worker.gpu.states.RequestState", **known)
    known |= {"vllm_config": config, "req_states": states, "num_speculative_tokens": ahead or 1}
    sampler = built("v1.worker.gpu.sample.sampler.Sampler", **known)
    for name, step in steps.items():
        tokens = step.prompt + step.output[:-1]  # it takes no drafts in the step of a prefill
        states.add_request(name, len(step.prompt), tokens, len(tokens), step.params.max_tokens)
        sampler.add_request(states.req_id_to_index[name], step.params)
    states.apply_staged_writes()
    sampler.apply_staged_writes()
    if any(step.draft for step in steps.values()):
        rejection = vllm("v1.worker.gpu.spec_decode.rejection_sampler.RejectionSampler")
        sampler = rejection(sampler, config.speculative_config, CPU)
    output = sampler(logits, input_batch(steps, states.req_id_to_index))
    pairs = zip(output.sampled_token_ids.tolist(), output.num_sampled.tolist())
    return [tokens[:count] for tokens, count in pairs]


def input_batch(steps: dict[str, Step], slots: dict[str, int]) -> Any:
    """A row's input is the token before the one that is sampled from it."""
    batch = as_batch({name: step.draft for name, step in steps.items()})
    rows = [
        (slots[name], ahead, token, len(step.prompt + step.output) - 1 + ahead)
        for name, step in steps.items()
        for ahead, token in enumerate([(step.output or step.prompt)[-1], *step.draft])
    ]
    owners, batch.expanded_local_pos, batch.input_ids, positions = map(ints, zip(*rows))
    batch.expanded_idx_mapping, batch.positions = owners, positions.long()
    batch.idx_mapping = ints(map(slots.get, steps))
    batch.idx_mapping_np = batch.idx_mapping.numpy()
    batch.logits_indices = torch.arange(len(rows))
    batch.seq_lens = ints(len(each.prompt + each.output + each.draft) for each in steps.values())
    batch.seq_lens_cpu_upper_bound = batch.seq_lens
    return batch
