"""A `llama-server` on loopback, with a model that is made on the spot.

This is also copied into a finding's script, so it imports nothing of ours.
"""

from __future__ import annotations

import os
import re
import resource
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gguf
import numpy as np

# After the 256 bytes. llama.cpp stops on the eos, the eot, and tokens that it knows by name.
PIECES = {
    **dict.fromkeys(("ab", '{"', '":', '"}'), gguf.TokenType.NORMAL),
    **dict.fromkeys(("<|im_start|>", "<|im_end|>", "<|turn_over|>"), gguf.TokenType.CONTROL),
    **dict.fromkeys(("<|endoftext|>", "<|reserved|>"), gguf.TokenType.CONTROL),
    **dict.fromkeys(("<|end|>", "<tool_call>"), gguf.TokenType.USER_DEFINED),
    "[PAD0]": gguf.TokenType.UNUSED,
}
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def write_model(path: Path) -> None:
    """Whatever the prompt, it slightly prefers lower ids, so `logit_bias` decides every token."""
    kept = [*range(33, 127), *range(161, 173), *range(174, 256)]
    tokens = [*map(chr, [*kept, *range(256, 512 - len(kept))]), *PIECES]
    model, width = gguf.GGUFWriter(path, "llama"), 32
    model.add_context_length(2048)
    model.add_embedding_length(width)
    model.add_feed_forward_length(width)
    model.add_block_count(1)
    model.add_head_count(1)
    model.add_layer_norm_rms_eps(1e-5)
    model.add_tokenizer_model("gpt2")
    model.add_tokenizer_pre("gpt-2")
    model.add_token_list(tokens)
    model.add_token_types([*[gguf.TokenType.NORMAL] * 256, *PIECES.values()])
    model.add_token_merges([" ".join(piece) for piece in PIECES if len(piece) == 2])
    model.add_bos_token_id(tokens.index("<|im_start|>"))
    model.add_eos_token_id(tokens.index("<|im_end|>"))
    model.add_eot_token_id(tokens.index("<|turn_over|>"))
    model.add_chat_template(TEMPLATE)
    ones = np.ones((len(tokens), width), np.float32)
    model.add_tensor("token_embd.weight", ones)
    slope = np.linspace(0, -1 / width, len(tokens), dtype=np.float32)
    model.add_tensor("output.weight", ones * slope[:, None])
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        model.add_tensor(f"{name}.weight", ones[0])
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        model.add_tensor(f"blk.0.{name}.weight", np.zeros((width, width), np.float32))
    model.write_header_to_file()
    model.write_kv_data_to_file()
    model.write_tensors_to_file()
    model.close()


@contextmanager
def llama_server(*options: str) -> Iterator[tuple[str, subprocess.Popen[bytes], Path]]:
    """Run a server. Yields its URL, its process and its log."""
    # Its own variables could move it off loopback, and a backtrace would start a debugger.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("LLAMA_")}
    environment["GGML_NO_BACKTRACE"] = "1"
    command = ["llama-server", "--model", "tiny.gguf", "--host", "127.0.0.1", "--port", "0"]
    command += ["--threads", "1", "--parallel", "4", "--ctx-size", "2048", *options]
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder, "log")).open("ab") as sink:
        write_model(Path(folder, "tiny.gguf"))
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=sink,
            stderr=sink,
            start_new_session=True,  # or Ctrl-C would look like a crash
        )
        # Kills the server when this process ends, even by a signal that runs no clean-up.
        guard = subprocess.Popen(
            ["/bin/sh", "-c", f"read line; kill -9 {process.pid}"],
            stdin=subprocess.PIPE,
            stdout=sink,
            stderr=sink,
            start_new_session=True,
        )
        try:
            if hasattr(resource, "prlimit"):
                resource.prlimit(process.pid, resource.RLIMIT_CORE, (0, 0))
            yield url_when_ready(process, log), process, log
        finally:
            process.kill()
            guard.kill()
            guard.communicate()
            process.wait()


def url_when_ready(process: subprocess.Popen[bytes], log: Path) -> str:
    """The server picks a free port itself, so no request can reach another program."""
    deadline = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        if found := re.search(rb"listening on (http://127\.0\.0\.1:[1-9]\d*)\s", log.read_bytes()):
            return found[1].decode()
        time.sleep(0.02)
    log_tail = log.read_text(errors="replace").strip().rpartition("\n")[2]
    raise RuntimeError(f"llama-server did not start: {log_tail or 'it printed nothing'}")
