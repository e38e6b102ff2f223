# llamacpp b1-3c585b3 (engine) violates admit.enforced-or-refused (MUST).
#
# Constraint: json schema {"else": {"type": "null"}, "if": {"type": "null"}}
# Stop ids:   '<|im_end|>' (261), '<|turn_over|>' (262), '<|endoftext|>' (263), '<|end|>' (265)
# Step:       POST /completion {"n_predict": 30, "json_schema": {"else": {"type": "null"}, "if":
#             {"type": "null"}}, "logit_bias": [[22, 7936], [261, 7808]], "frequency_penalty":
#             256}
# Expected:   the request is refused, or cannot end with '7'
# Observed:   the reply is '7', with finish reason `stop`
# It needs:   the keyword `if`
# Witness:    An independent judge (`jsonschema`) finds '7' invalid.
# Remedy:     Enforce it, or raise an error when compiling a constraint that has it.
#
# This script exits 1 while the fault is there, 0 once it is fixed, and 2 if it cannot run.

from __future__ import annotations

import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

sys.excepthook = lambda *error: (sys.__excepthook__(*error), sys.exit(2))

import gguf
import numpy as np

# ---- The case ----

# Each request, and how many chunks more than one are read before it is cancelled.
REQUESTS = [
    ({
        'prompt': [126, 100],
        'n_predict': 30,
        'json_schema': {'else': {'type': 'null'}, 'if': {'type': 'null'}},
        'logit_bias': [[22, 7936], [261, 7808]],
        'temperature': 0,
        'samplers': ['penalties', 'temperature'],
        'mirostat': 0,
        'repeat_penalty': 1,
        'presence_penalty': 0,
        'ignore_eos': False,
        'frequency_penalty': 256,
        'repeat_last_n': 30,
        'return_tokens': True,
    }, None),
]


def check(url):
    def send(body, cancel_at):
        return post(url + '/completion', body, cancel_at, [])

    replies = overlapping(send, REQUESTS, in_turn=False)
    print(f"{replies = }")
    reply = replies[0]
    if reply and reply.get("error", "").startswith("HTTP 400"):
        return True
    if not reply or "error" in reply:
        raise RuntimeError("the server did not serve the request, so this shows nothing")
    return (reply["text"], reply["cut"]) != ('7', False)


def main():
    with llama_server() as (url, _, _):
        conforms = check(url)
    print("The fault is gone." if conforms else "The fault is present.")
    return 0 if conforms else 1


# ---- The calls into the backend ----


T = TypeVar("T")


def in_background(call: Callable[..., T], *arguments: Any) -> Future[T]:
    """Unlike an executor's, its thread does not keep the program from ending."""
    future: Future[T] = Future()

    def work() -> None:
        try:
            future.set_result(call(*arguments))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def overlapping(
    send: Callable[[Any, int | None], Any],
    requests: Sequence[tuple[Any, int | None]],
    in_turn: bool,
) -> list[Any]:
    """Those before a cancelled request run beside it, and those after it may get its slot."""
    futures = []
    for body, cancel_at in requests:
        futures.append(in_background(send, body, cancel_at))
        if in_turn or cancel_at is not None:
            futures[-1].result()
    return [future.result() for future in futures]


def post(url: str, body: dict[str, Any], cancel_at: int | None, variables: list[str]) -> Any:
    """The gist of the reply, or None if the server broke off."""
    address, headers = urlsplit(url), {"Content-Type": "application/json"}
    for key in islice(filter(None, map(os.environ.get, variables)), 1):
        headers["Authorization"] = f"Bearer {key.strip()}"
    kind = HTTPSConnection if address.scheme == "https" else HTTPConnection
    connection = kind(address.netloc, timeout=120)
    connection.request("POST", address.path, json.dumps(body), headers)
    try:
        response = connection.getresponse()
        if response.status != 200:
            return {"error": f"HTTP {response.status}: {response.read(300)!r}"}
        if not body.get("stream"):
            return gist([json.load(response)])
        lines = (line for line in response if line.startswith(b"data:") and b"{" in line)
        kept = islice(lines, None if cancel_at is None else cancel_at + 1)
        return gist([json.loads(line[5:]) for line in kept])
    except (OSError, HTTPException):
        return None
    finally:
        connection.close()


def gist(messages: list[dict[str, Any]]) -> dict[str, Any]:
    choices = [(each.get("choices") or [each])[0] for each in messages]
    parts = [each.get("message") or each.get("delta") or each for each in choices]
    names = ("finish_reason", "stop_type", "stopping_word", "stop_reason", "matched_stop")
    ending = [each[name] for each in choices for name in names if each.get(name)]
    return {
        "text": "".join(each.get("content") or "" for each in parts),
        "tokens": [token for each in choices for token in each.get("tokens") or ()],
        "ending": ending,
        "cut": "length" in ending or "limit" in ending,
    }


# ---- Helpers ----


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
    """Its URL, its process and its log."""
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
        try:
            if hasattr(resource, "prlimit"):
                resource.prlimit(process.pid, resource.RLIMIT_CORE, (0, 0))
            yield url_when_ready(process, log), process, log
        finally:
            process.kill()
            process.wait()


def url_when_ready(process: subprocess.Popen[bytes], log: Path) -> str:
    """It picks a free port itself, so no request can reach another program."""
    deadline = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        if found := re.search(rb"listening on (http://127\.0\.0\.1:[1-9]\d*)\s", log.read_bytes()):
            return found[1].decode()
        time.sleep(0.02)
    last_words = log.read_text(errors="replace").strip().rpartition("\n")[2]
    raise RuntimeError(f"llama-server did not start: {last_words or 'it printed nothing'}")


sys.exit(main())
