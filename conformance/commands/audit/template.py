"""Renders a chat template, which is untrusted: in Jinja's sandbox, in a capped process."""

import json
import re
import subprocess
import sys
from typing import Any, NoReturn

from jinja2.sandbox import ImmutableSandboxedEnvironment

from ...core.errors import UnavailableError
from ...worker.portable import cap_memory, describe_error

SECONDS, MEMORY_BYTES, KEPT = 10, 512 << 20, 2000
MARK = "Zq7answerZq7"

_USER = {"role": "user", "content": "Hi"}
_ANSWER = {"role": "assistant", "content": MARK}
_TOOL = {"name": "f", "description": "F", "parameters": {"type": "object", "properties": {}}}
_CALL = {"id": "abcdefghi", "type": "function", "function": {"name": "f", "arguments": {"a": MARK}}}
CHATS: dict[str, dict[str, Any]] = {
    "last": {"messages": [_USER, _ANSWER]},
    "followed": {"messages": [_USER, _ANSWER, _USER]},
    "call": {
        "messages": [_USER, {"role": "assistant", "content": "", "tool_calls": [_CALL]}],
        "tools": [{"type": "function", "function": _TOOL}],
    },
}


def endings(template: str, eos: str) -> dict[str, str]:
    """For each of `CHATS` that renders, what the template writes after the assistant's text."""
    command = [sys.executable, "-P", "-m", __name__]
    given = json.dumps([template, eos])
    try:
        done = subprocess.run(command, input=given, capture_output=True, text=True, timeout=SECONDS)
    except subprocess.TimeoutExpired as error:
        raise UnavailableError(f"it does not render within {SECONDS} s") from error
    if done.returncode:
        raise UnavailableError(done.stderr.strip().rpartition("\n")[2] or "it cannot be rendered")
    return dict(json.loads(done.stdout))


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)


def _render(template: str, eos: str) -> dict[str, str]:
    """Renders `CHATS`, with the filters and globals that transformers gives a template."""
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, *_, **__: json.dumps(value)
    environment.globals.update(raise_exception=_refuse, strftime_now=str)
    plain = re.sub(r"(\{%-?\s*)generation\b", r"\1if true", template)
    compiled = environment.from_string(re.sub(r"(\{%-?\s*)endgeneration\b", r"\1endif", plain))
    settings = {"bos_token": "", "eos_token": eos, "add_generation_prompt": False}
    found: dict[str, str] = {}
    problem: Exception = ValueError("it leaves the assistant's words out")
    for name, chat in CHATS.items():
        for messages in (list(map(_in_parts, chat["messages"])), chat["messages"]):
            try:
                text = compiled.render(chat, messages=messages, **settings)
                if MARK in text:
                    found[name] = text.rpartition(MARK)[2][:KEPT]
            except Exception as error:
                problem = error if name == "last" else problem
    if "last" not in found:
        raise problem
    return found


def _in_parts(message: dict[str, Any]) -> dict[str, Any]:
    """The message as multimodal templates want it. Where both forms work, plain text wins."""
    return message | {"content": [{"type": "text", "text": message["content"]}]}


if __name__ == "__main__":
    cap_memory(MEMORY_BYTES)
    try:
        print(json.dumps(_render(*json.load(sys.stdin))))
    except Exception as error:
        sys.exit(describe_error(error))
