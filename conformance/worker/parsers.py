"""The requests about an engine's tool and reasoning parsers."""

from __future__ import annotations

import os
import resource
import runpy
import tempfile
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

from .chat import exchange, new_tokenizer, save_model

# An engine never frees all of a server, so this process exits and a new one goes on.
RENEWING, _MOST_LEAKED = 114, 768 << 20


class Parsers:
    def __init__(self, adapter: ModuleType) -> None:
        self._adapter = adapter
        self._running: Any = None  # one at a time, as an engine may keep its settings globally
        self._setup: object = None
        self._first_peak = 0

    def listing(self) -> Any:
        return self._adapter.parsers()

    def markers(self, role: str, name: str, model: str | None) -> dict[str, Any]:
        """The tokens that a parser looks up, and what it says begins and ends the reasoning."""
        if model:
            return {"tokens": [], "reasoning": self._adapter.load_parser(role, name, _of(model))}
        tokens: list[str] = []
        while True:
            tokenizer, asked = _watched(new_tokenizer(tokens))
            try:
                reasoning, failure = self._adapter.load_parser(role, name, tokenizer), None
            except Exception as error:
                failure = error
            if new := [each for each in dict.fromkeys(asked) if each[1:] and each not in tokens]:
                tokens += new
            elif failure:
                raise RuntimeError(f"{failure}") from failure
            else:
                return {"tokens": tokens, "reasoning": reasoning}

    def chat(self, setup: dict[str, Any], turn: dict[str, Any]) -> dict[str, Any]:
        if setup != self._setup:
            self._running = self._setup = None
            self._running, self._setup = self._start(setup), setup
        server, tokenizer = self._running
        return exchange(self._adapter.chat, server, tokenizer, turn)

    def _start(self, setup: dict[str, Any]) -> tuple[Any, Any]:
        self._first_peak = self._first_peak or _peak_memory()
        if _peak_memory() - self._first_peak > _MOST_LEAKED:
            os._exit(RENEWING)
        tokenizer = _of(setup["model"]) if setup["model"] else new_tokenizer(setup["markers"])
        with tempfile.TemporaryDirectory(prefix="weightless-") as folder:
            parsers = setup["tool_parser"], setup["reasoning_parser"]
            return self._adapter.start_chat(save_model(folder, tokenizer), *parsers), tokenizer

    def render(self, model: str, messages: list[Any], tools: list[Any]) -> str:
        """What the chat template writes for the last message, up to the eos."""
        tokenizer = _of(model)
        options = {"tools": tools, "tokenize": False}
        prompt = tokenizer.apply_chat_template(messages[:-1], add_generation_prompt=True, **options)
        whole = tokenizer.apply_chat_template(messages, **options)
        if not whole.startswith(prompt):
            raise ValueError("the template does not go on from its own prompt")
        return str(whole.removeprefix(prompt).partition(tokenizer.eos_token)[0])

    def call_in(self, path: str, function: str, *arguments: Any) -> Any:
        """Calls a function of a file that needs a backend, and so cannot be the worker's own."""
        return _functions_of(path)[function](*arguments)


_of = cache(lambda model: new_tokenizer((), model))
_functions_of = cache(runpy.run_path)


def _watched(tokenizer: Any) -> tuple[Any, list[str]]:
    """The tokenizer, and a list that gets each token that is looked up in its vocabulary."""
    asked: list[str] = []

    def noting(name: str) -> Callable[..., Any]:
        def method(self: Any, key: Any, *rest: Any) -> Any:
            if isinstance(key, str):
                asked.append(key)
            return getattr(dict, name)(self, key, *rest)

        return method

    methods = {name: noting(name) for name in ("get", "__contains__", "__getitem__")}
    vocabulary = type("Watched", (dict,), methods)(tokenizer.get_vocab())
    tokenizer.get_vocab = lambda: vocabulary
    return tokenizer, asked


def _peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
