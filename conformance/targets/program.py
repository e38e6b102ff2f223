"""An adapter's functions over the worker protocol, for the script of a finding on `exec@`.

This is only ever copied into such a script, so it imports nothing of ours.
"""

from __future__ import annotations

import itertools
import json
import re
import resource
import subprocess
import sys
from functools import cache, partial
from typing import Any

HEADER = re.compile(rb"conformance \d+ \d+\n")
COMMAND: list[str] = []
OPEN: list[Any] = []  # the grammar that the program has compiled
NUMBERS = itertools.count()


def select(command: tuple[str, ...]) -> None:
    """Choose the program. The script's own arguments, if any, replace `command`."""
    COMMAND[:] = sys.argv[1:] or command
    greeting = subprocess.run(COMMAND, input=b"", capture_output=True, timeout=60).stdout
    if not HEADER.search(greeting):
        raise RuntimeError(f"{COMMAND[0]} does not start as a worker")


@cache
def program() -> Any:
    """The running program, with a CPU limit so that a hung one soon ends."""
    limit = partial(resource.setrlimit, resource.RLIMIT_CPU, (60, 60))
    pipe = subprocess.PIPE
    started = subprocess.Popen(COMMAND, stdin=pipe, stdout=pipe, preexec_fn=limit)
    receive(started)
    return started


def receive(started: Any) -> Any:
    header = next((line for line in started.stdout if HEADER.search(line)), None)
    if not header:
        print("the program ended with status", started.wait())
        sys.exit(2)
    text, blob = (started.stdout.read(int(length)) for length in header.split()[-2:])
    return json.loads(text, object_hook=lambda o: blob[slice(*o["$bytes"])] if "$bytes" in o else o)


def ask(do: str, blob: bytes = b"", **fields: Any) -> Any:
    text = json.dumps({"do": do, "seconds": 30, **fields}).encode()
    program().stdin.write(b"conformance %d %d\n%b%b" % (len(text), len(blob), text, blob))
    program().stdin.flush()
    (answer,) = receive(program())["answers"]
    if isinstance(answer, dict) and any(key.startswith("$") for key in answer):
        raise RuntimeError(answer)
    return answer


def apply(op: str, matcher: int, blob: bytes = b"", **fields: Any) -> Any:
    return ask("apply", blob, ops=[{"op": op, "matcher": matcher, **fields}])


def load_tokenizer(tokenizer_json: str, size: int, eos: int, stop_ids: list[int] | None) -> None:
    ask("load", slot=0, tokenizer=tokenizer_json, size=size, eos=eos, stop_ids=stop_ids)


def new_compiler(tokenizer: None, **settings: Any) -> dict[str, Any]:
    return {"earlier": [], **settings}


def grammar_of(kind: str, compiler: dict[str, Any] | None, text: str) -> dict[str, Any]:
    how: dict[str, Any] = {"op": "new"}
    if compiler:
        how = {"op": "new_cached", "compiler": dict(compiler)}
        compiler["earlier"] = [*compiler["earlier"], [kind, text]]
    return {"constraint": [kind, text], "how": how}


compile_json_schema = partial(grammar_of, "json_schema")
compile_styled_json = partial(grammar_of, "styled_json")
compile_any_json = partial(grammar_of, "any_json")
compile_regex = partial(grammar_of, "regex")
compile_choice = partial(grammar_of, "choice")
compile_ebnf = partial(grammar_of, "ebnf")
compile_lark = partial(grammar_of, "lark")
compile_legacy_tags = partial(grammar_of, "legacy_tags")
compile_format_tags = partial(grammar_of, "format_tags")


def reload_grammar(grammar: dict[str, Any]) -> dict[str, Any]:
    return {**grammar, "how": {"op": "new_reloaded"}}


def embed_grammar(grammar: dict[str, Any]) -> dict[str, Any]:
    return {**grammar, "how": {"op": "new_embedded"}}


def reprint_grammar(grammar: dict[str, Any]) -> dict[str, Any]:
    return {**grammar, "how": {"op": "new_reprinted"}}


def without_forcing(grammar: dict[str, Any]) -> dict[str, Any]:
    return {**grammar, "how": {"op": "new", "unforced": True}}


def new_matcher(grammar: dict[str, Any], stop_ids: list[int] | None) -> int:
    if not any(grammar["constraint"] is each for each in OPEN):
        ask("open", slot=0, constraint=grammar["constraint"], stop_ids=stop_ids)
        OPEN[:] = [grammar["constraint"]]
    apply(matcher=(number := next(NUMBERS)), **grammar["how"])
    return number


def fork(matcher: int) -> int:
    apply("fork", number := next(NUMBERS), others=[matcher])
    return number


def reload(matcher: int) -> int:
    apply("reload", matcher)
    return matcher


def accept(matcher: int, token: int) -> bool:
    return bool(apply("accept", matcher, tokens=[token]))


def accept_batch(matcher: int, tokens: list[int]) -> Any:
    return apply("accept_batch", matcher, tokens=tokens)


def accept_all(matcher: int, tokens: list[int]) -> Any:
    return apply("accept_all", matcher, tokens=tokens)


def accept_together(matchers: list[int], tokens: list[int]) -> Any:
    return apply("accept_together", matchers[0], others=matchers[1:], tokens=tokens)


def accept_text_together(matchers: list[int], texts: list[bytes]) -> Any:
    edges = [sum(map(len, texts[:count])) for count in range(len(texts) + 1)]
    spans = [{"$bytes": edges[index : index + 2]} for index in range(len(texts))]
    blob = b"".join(texts)
    return apply("accept_text_together", matchers[0], blob, others=matchers[1:], texts=spans)


def accept_text(matcher: int, text: bytes) -> Any:
    return apply("accept_text", matcher, text, text={"$bytes": [0, len(text)]})


def validate(matcher: int, tokens: list[int]) -> Any:
    return apply("validate", matcher, tokens=tokens)


def mask(matcher: int, size: int) -> Any:
    return apply("mask", matcher)


def mask_otherwise(matcher: int, size: int) -> Any:
    return apply("mask_otherwise", matcher)


def mask_together(matchers: list[int], size: int) -> Any:
    return apply("mask_together", matchers[0], others=matchers[1:])


def draft_masks(matcher: int, tokens: list[int], parents: list[int], size: int) -> Any:
    return apply("draft_masks", matcher, tokens=tokens, parents=parents)


def rollback(matcher: int, count: int) -> None:
    apply("rollback", matcher, count=count)


def rollback_together(matchers: list[int], count: int) -> None:
    apply("rollback_together", matchers[0], others=matchers[1:], count=count)


reset = partial(apply, "reset")
forced_text = partial(apply, "forced_text")
forced_tokens = partial(apply, "forced_tokens")
flags = partial(apply, "flags")
report = partial(apply, "report")
