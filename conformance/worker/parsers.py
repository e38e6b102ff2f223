"""The requests about an engine's tool and reasoning parsers, and about the grammars they build."""

from __future__ import annotations

import json
import os
import resource
import tempfile
from collections.abc import Callable
from functools import cache
from itertools import product
from types import ModuleType
from typing import Any

from .chat import exchange, new_tokenizer, save_model

# An engine never frees all of a server, so this process exits and a new one goes on.
RENEWING, _MOST_LEAKED = 114, 768 << 20
_STOP, _SPACES = 256, b" \n\t\r"
_LONGEST = 4000  # bytes of a call's arguments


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

    def built_in_formats(self) -> list[str]:
        import xgrammar

        formats = getattr(xgrammar, "builtin_structural_tag", None)
        return list(getattr(formats, "_structural_tag_registry", ()))

    def built_in_tag(self, name: str, tools: list[Any], choice: Any) -> list[str]:
        import xgrammar

        tag = xgrammar.get_model_structural_tag(name, tools, choice, reasoning=False)
        return ["structural_tag", tag.model_dump_json()]

    def admits(self, part: dict[str, Any], text: str) -> bool:
        """Whether a format of a structural tag lets this text finish."""
        matcher = _matcher(part)
        return bool(matcher.accept_string(text) and matcher.accept_token(_STOP))

    def spell(self, part: dict[str, Any], space: str) -> str:
        """A short text that the format lets finish, with `space` wherever it may stand."""
        matcher, text = _matcher(part), b""
        while len(text) < _LONGEST:
            needed = next(each for each in _PADDINGS if _may_follow(matcher, each))
            spaced = space.encode() + needed
            text += (padding := spaced if space and _may_follow(matcher, spaced) else needed)
            matcher.accept_string(padding)
            if (token := _next_visible(matcher)) == _STOP:
                return text.decode()
            matcher.accept_token(token)
            text += bytes([token])
        raise ValueError("the format does not come to an end")


_PADDINGS = [bytes(each) for count in range(4) for each in product(_SPACES, repeat=count)]
_of = cache(lambda model: new_tokenizer((), model))


def _may_follow(matcher: Any, padding: bytes) -> bool:
    """Whether this white space may come next, and then something else."""
    if not padding:
        return _next_visible(matcher) >= 0
    if not matcher.accept_string(padding):
        return False
    token = _next_visible(matcher)
    matcher.rollback(1)
    return token >= 0


def _next_visible(matcher: Any) -> int:
    """The stop or a closing bracket, or else the lowest byte that is no white space, or -1."""
    mask = _byte_compiler()[1]
    matcher.fill_next_token_bitmask(mask)
    bits = int.from_bytes(mask.numpy().tobytes(), "little") & ~sum(1 << each for each in _SPACES)
    lowest = (bits & -bits).bit_length() - 1
    return next((token for token in (_STOP, *b"]}") if bits >> token & 1), lowest)


@cache
def _byte_compiler() -> tuple[Any, Any]:
    import xgrammar

    tokens = [*(bytes([each]) for each in range(256)), b"<eos>"]
    vocabulary = xgrammar.TokenizerInfo(tokens, stop_token_ids=[_STOP])
    compiler = xgrammar.GrammarCompiler(vocabulary, max_threads=1, cache_limit_bytes=32 << 20)
    return compiler, xgrammar.allocate_token_bitmask(1, len(tokens))


def _matcher(part: dict[str, Any]) -> Any:
    import xgrammar

    tag = json.dumps({"type": "structural_tag", "format": part}, ensure_ascii=False)
    return xgrammar.GrammarMatcher(_byte_compiler()[0].compile_structural_tag(tag))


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
