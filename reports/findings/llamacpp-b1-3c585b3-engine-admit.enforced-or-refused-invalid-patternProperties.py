# llamacpp b1-3c585b3 (engine) violates admit.enforced-or-refused (MUST).
#
# Constraint: json schema {"patternProperties": {"^a": {"type": "null"}}}
# Stop ids:   '<|im_end|>' (261), '<|turn_over|>' (262), '<|endoftext|>' (263), '<|end|>' (265)
# Step:       POST /completion {"n_predict": 39, "json_schema": {"patternProperties": {"^a":
#             {"type": "null"}}}, "logit_bias": [[90, 25600], [1, 25472], [64, 25344], [92,
#             25216], [261, 25088]], "frequency_penalty": 640}
# Expected:   the request is refused, or cannot end with '{"a}{":{}}'
# Observed:   the reply is '{"a}{":{}}', with finish reason `stop`
# It needs:   the keyword `patternProperties`
# Witness:    An independent judge (`jsonschema`) finds '{"a}{":{}}' invalid.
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

# It takes a server's URL, and otherwise starts its own.
# A key is read from CONFORMANCE_API_KEYS, as URL=KEY, or for a URL that you give, from
# CONFORMANCE_API_KEY.
URL = None


def check_1(send):
    # A server that fails these would seem fixed, whatever it does.
    reply = send({'prompt': [126, 100], 'n_predict': 8, 'json_schema': {'type': 'object', 'properties': {'a': {'type': 'string'}}, 'required': ['a'], 'additionalProperties': False}, 'temperature': 0, 'samplers': ['penalties', 'temperature'], 'mirostat': 0, 'repeat_penalty': 1, 'presence_penalty': 0, 'ignore_eos': False, 'frequency_penalty': 0, 'repeat_last_n': 8, 'return_tokens': True})
    require(is_served(reply) and (reply["text"] or reply["cut"]), 'serve a plain constraint', reply)
    reply = send({'prompt': [126, 100], 'n_predict': 2, 'logit_bias': [[70, 100]], 'temperature': 0, 'samplers': ['penalties', 'temperature'], 'mirostat': 0, 'repeat_penalty': 1, 'presence_penalty': 0, 'ignore_eos': False, 'frequency_penalty': 0, 'repeat_last_n': 2, 'return_tokens': True})
    require(is_served(reply) and (reply["text"].strip().startswith('g')), "say 'g' when its id is pushed", reply)
    reply = send({'prompt': [126, 100], 'n_predict': 2, 'logit_bias': [[70, 50], [261, 100]], 'temperature': 0, 'samplers': ['penalties', 'temperature'], 'mirostat': 0, 'repeat_penalty': 1, 'presence_penalty': 0, 'ignore_eos': False, 'frequency_penalty': 0, 'repeat_last_n': 2, 'return_tokens': True})
    require(is_served(reply) and (not (reply["text"] or reply["cut"])), 'stop on id 261', reply)

    # Each request, and how many chunks more than one are read before it is cancelled.
    requests = [
        ({
            'prompt': [126, 100],
            'n_predict': 39,
            'json_schema': {'patternProperties': {'^a': {'type': 'null'}}},
            'logit_bias': [[90, 25600], [1, 25472], [64, 25344], [92, 25216], [261, 25088]],
            'temperature': 0,
            'samplers': ['penalties', 'temperature'],
            'mirostat': 0,
            'repeat_penalty': 1,
            'presence_penalty': 0,
            'ignore_eos': False,
            'frequency_penalty': 640,
            'repeat_last_n': 39,
            'return_tokens': True,
        }, None),
    ]
    replies = overlapping(send, requests, in_turn=False)
    print(f"{replies = }")
    reply = replies[0]
    if is_refusal(reply):
        return True
    require(is_served(reply), "serve the request", reply)
    return reply["cut"] or is_valid(reply["text"], '{"patternProperties": {"^a": {"type": "null"}}}', invalid='{"a}{":{}}')


def check(url, sole):
    def send(body, cancel_at=None):
        reply = post(url + '/completion', body, cancel_at, key_for(url, sole)[1], 30.0)
        if reply and reply.get("error", "").startswith(("HTTP 401", "HTTP 403")):
            raise RuntimeError(f"{url} {key_problem(url, sole)}")
        return reply

    return [check_1(send)]


def main():
    given = next((each for each in sys.argv[1:] if each != "--allow-crash"), None)
    url = given.rstrip("/").removesuffix("/v1") if given else URL
    if url and "--allow-crash" not in sys.argv:
        print('These requests can take a server down.', "Pass --allow-crash to go on.", file=sys.stderr)
        return 2
    if url:
        fixed = check(url, sole=True)
    else:
        with llama_server() as (url, _, _):
            fixed = check(url, sole=False)
    if False in fixed:
        print("The fault is present.")
        return 1
    if None in fixed:
        print("The reply does not get to where the fault was, so it shows nothing.")
        return 2
    print("The fault is gone.")
    return 0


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


def post(url: str, body: dict[str, Any], cancel_at: int | None, key: str, seconds: float) -> Any:
    """The gist of the reply, or None if the server broke off. No redirect is followed."""
    address, headers = urlsplit(url), {"Content-Type": "application/json"}
    if key:
        headers["Authorization"] = f"Bearer {key}"
    kind = HTTPSConnection if address.scheme == "https" else HTTPConnection
    connection = kind(address.netloc, timeout=seconds)
    connection.request("POST", address.path, json.dumps(body), headers)
    try:
        response = connection.getresponse()
        if response.status != 200:
            text = response.read(10_000).decode(errors="replace")
            return {
                "error": f"HTTP {response.status}: {text.replace(key, '[key]') if key else text}"
            }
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
    ending = [each[name] for each in choices for name in names if each.get(name) not in (None, "")]
    errors = [each["error"] for each in messages if each.get("error")]
    if errors or {"error", "abort", "content_filter"}.intersection(map(str, ending)):
        return {"error": str(errors or ending)}
    return {
        "text": "".join(each.get("content") or "" for each in parts),
        "tokens": [token for each in choices for token in each.get("tokens") or ()],
        "ending": ending,
        "stop_id": next((each for each in ending if isinstance(each, int)), None),
        "cut": "length" in ending or "limit" in ending,
    }


def is_served(reply: Any) -> bool:
    return bool(reply) and "error" not in reply


def is_refusal(reply: Any) -> bool:
    return bool(reply) and reply.get("error", "").startswith(("HTTP 400", "HTTP 422"))


def require(done: object, what: str, reply: Any) -> None:
    if not done:
        raise RuntimeError(f"the server does not {what}, so this shows nothing: {reply}")


def is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def is_valid(text: str, schema: str, invalid: str) -> bool:
    """`invalid` has been judged already, so only other JSON needs a validator."""
    if text == invalid or not is_json(text):
        return False
    import jsonschema

    return bool(jsonschema.Draft202012Validator(json.loads(schema)).is_valid(json.loads(text)))


# ---- Helpers ----


ONE_KEY, KEY_BY_URL = "CONFORMANCE_API_KEY", "CONFORMANCE_API_KEYS"


def origin(url: str) -> str:
    """The scheme, host and port, which are what tells servers apart."""
    scheme, address = urlsplit(url.lower())[:2]
    return f"{scheme}://{address.removesuffix(':443' if scheme == 'https' else ':80')}"


def key_for(url: str, sole: bool) -> tuple[str, str]:
    """The variable and its key, which may be empty. `sole`: the user named just this server."""
    for entry in os.environ.get(KEY_BY_URL, "").split():
        address, _, key = entry.partition("=")
        if address.lower().startswith(("http://", "https://")) and origin(address) == origin(url):
            return KEY_BY_URL, key
    return (ONE_KEY, os.environ.get(ONE_KEY, "").strip()) if sole else (KEY_BY_URL, "")


def key_problem(url: str, sole: bool) -> str:
    """What to say of a server that answers 401 or 403."""
    variable, key = key_for(url, sole)
    if key:
        return f"does not accept the key in {variable}"
    if variable == ONE_KEY:
        return f"wants a key; put it in {ONE_KEY}"
    return (
        f"wants a key; set {KEY_BY_URL} to '{origin(url)}=KEY', since {ONE_KEY} goes to a server "
        "only if it is the only one and you name it on the command line"
    )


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
        # Its input closes when this process ends, even by a signal that runs no clean-up.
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
    """It picks a free port itself, so no request can reach another program."""
    deadline = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        if found := re.search(rb"listening on (http://127\.0\.0\.1:[1-9]\d*)\s", log.read_bytes()):
            return found[1].decode()
        time.sleep(0.02)
    last_words = log.read_text(errors="replace").strip().rpartition("\n")[2]
    raise RuntimeError(f"llama-server did not start: {last_words or 'it printed nothing'}")


sys.exit(main())
