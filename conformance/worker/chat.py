"""One request to an engine's Chat route, with a scripted model, and the reply as a client reads it.

This is also copied into a finding's script, so it imports nothing of ours.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any

# The request says what the prompt ends with, so that one server can stand for several templates.
TEMPLATE = "{% for m in messages %}{{ m.content }}{% endfor %}\nassistant:{{ opening }}"


def new_tokenizer(markers: Sequence[str], model: str | None = None) -> Any:
    """The model's own, or else one of single bytes and these markers, which are not special."""
    import tokenizers
    import transformers

    if model:
        loaded = transformers.AutoTokenizer.from_pretrained(model, trust_remote_code=False)
        loaded.chat_template = loaded.chat_template or TEMPLATE
        return loaded
    byte_level = tokenizers.pre_tokenizers.ByteLevel
    vocabulary = {each: n for n, each in enumerate(sorted(byte_level.alphabet()))}
    made = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    made.pre_tokenizer = byte_level(add_prefix_space=False, use_regex=False)
    made.decoder = tokenizers.decoders.ByteLevel()
    made.add_special_tokens(["<eos>"])
    made.add_tokens([tokenizers.AddedToken(each, normalized=False) for each in markers])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=made, eos_token="<eos>", chat_template=TEMPLATE
    )


def save_model(folder: str, tokenizer: Any) -> str:
    """All that an engine reads of a model, but for its weights."""
    shape = {"hidden_size": 64, "num_attention_heads": 1, "num_hidden_layers": 1}
    ids = {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id}
    sizes = {"vocab_size": len(tokenizer), "max_position_embeddings": 4096}
    config = {"model_type": "llama", "architectures": ["Scripted"], **shape, **ids, **sizes}
    tokenizer.save_pretrained(folder)
    Path(folder, "config.json").write_text(json.dumps(config))
    return folder


class OffScriptError(ValueError):
    """Ends a request of which nothing more is to be learnt."""


class Speaker:
    """A model that says one text in each choice, for as long as the masks allow it.

    A text comes in parts, which no token spans. `whole` are markers that no delta or cut splits.
    """

    def __init__(self, tokenizer: Any, turn: dict[str, Any]) -> None:
        self.turn, self.eos = turn, tokenizer.eos_token_id
        self.grammar: list[str] | None = None  # its kind and text
        self.has_spoken = False
        self.masked_at: int | None = None  # in characters
        self._tokens = [self._encode(tokenizer, parts) for parts in turn["says"]]

    def _encode(self, tokenizer: Any, parts: list[str]) -> list[tuple[int, int]]:
        """Each token, with the place of the character or the whole marker that it is part of."""
        text, tokens, start = "".join(parts), list[tuple[int, int]](), 0
        places = list(range(len(text)))
        for marker in self.turn["whole"]:
            for found in re.finditer(re.escape(marker), text):
                places[found.start() : found.end()] = [places[found.start()]] * len(marker)
        for part in parts:
            encoded = tokenizer.backend_tokenizer.encode(part, add_special_tokens=False)
            starts = (places[min(start + at, len(text) - 1)] for at, _ in encoded.offsets)
            tokens += zip(encoded.ids, starts, strict=True)
            start += len(part)
        return [*tokens, (self.eos, len(text))]

    @property
    def limit(self) -> int:
        """The request's `max_tokens`."""
        if (cut := self.turn["cut"]) is None:
            return max(map(len, self._tokens), default=0) + 1
        return sum(place < cut for _, place in self._tokens[0])

    def begin(self, grammar: list[str] | None) -> None:
        """The adapter calls this with the grammar that the route hands to the engine."""
        self.grammar = grammar
        if not self._tokens:
            raise OffScriptError("only the grammar was wanted")

    def draft(self, choice: int, position: int, count: int) -> list[int]:
        return [token for token, _ in self._tokens[choice][position:-1][:count]]

    def verify(
        self, choice: int, position: int, draft: Sequence[int], masks: Sequence[bytes] | None
    ) -> list[int]:
        """The draft and one more token. Where a mask rules one out, it stops."""
        self.has_spoken, said = True, list[int]()
        for ahead, (token, place) in enumerate(self._tokens[choice][position:][: len(draft) + 1]):
            if masks and not masks[ahead][token // 8] >> token % 8 & 1:
                self.masked_at = place
                return [*said, self.eos]
            said.append(token)
        return said

    def logits(self, choice: int, position: int, rows: int, size: int) -> list[list[float]]:
        """For an engine's own sampler: the text's token, or where that is masked the eos."""
        self.has_spoken, found = True, [[0.0] * size for _ in range(rows)]
        for row, (token, _) in zip(found, self._tokens[choice][position:]):
            row[self.eos], row[token] = 100.0, 200.0
        return found

    def deltas(self, choice: int, tokens: list[int]) -> list[list[int]]:
        """The tokens that the engine sampled, in the groups in which they reach its frontend."""
        if self.masked_at is None:
            pairs = zip(tokens, self._tokens[choice])
            self.masked_at = next((place for token, (due, place) in pairs if token != due), None)
        if self.masked_at is not None:
            raise OffScriptError("the mask ruled the script out")
        units: dict[int, list[int]] = {}
        for token, (_, place) in zip(tokens, self._tokens[choice], strict=False):
            units.setdefault(place, []).append(token)
        left, sizes = iter(units.values()), cycle(self.turn["deltas"] or [len(units)])
        groups = iter(lambda: [token for unit in islice(left, next(sizes)) for token in unit], [])
        return list(groups)


def exchange(
    chat: Callable[..., tuple[int, str]], server: Any, tokenizer: Any, turn: dict[str, Any]
) -> dict[str, Any]:
    speaker = Speaker(tokenizer, turn)
    body = turn["body"] | {"max_tokens": speaker.limit, "stream": bool(turn["deltas"])}
    reply = read_reply(*chat(server, body, speaker))
    seen = {name: getattr(speaker, name) for name in ("grammar", "has_spoken", "masked_at")}
    return reply | seen | {"limit": speaker.limit}


def read_reply(status: int, text: str) -> dict[str, Any]:
    """A whole response or a stream, put together as OpenAI's client does."""
    events = [line[5:] for line in text.split("\n") if re.match(r"data: ?\{", line)]
    choices: dict[int, dict[str, Any]] = {}
    error = None if status < 400 else text[:300]
    for chunk in [] if error else map(json.loads, events or [text]):
        if chunk.get("error"):
            error = json.dumps(chunk["error"])[:300]
        for sent in chunk.get("choices") or []:
            blank: dict[str, Any] = {"content": "", "reasoning": "", "calls": {}, "finish": None}
            _add(choices.setdefault(sent["index"], blank), sent)
    listed = [each | {"calls": list(each["calls"].values())} for _, each in sorted(choices.items())]
    return {"status": status, "error": error, "choices": listed}


def _add(choice: dict[str, Any], sent: dict[str, Any]) -> None:
    message = sent.get("delta") or sent.get("message") or {}
    choice["finish"] = sent.get("finish_reason") or choice["finish"]
    choice["content"] += message.get("content") or ""
    choice["reasoning"] += message.get("reasoning") or message.get("reasoning_content") or ""
    for place, part in enumerate(message.get("tool_calls") or []):
        index = part.get("index") if "delta" in sent else place
        blank = {"index": index, "id": None, "name": "", "arguments": ""}
        call = choice["calls"].setdefault(index, blank)
        call["id"] = call["id"] or part.get("id")
        for field in ("name", "arguments"):
            call[field] += (part.get("function") or {}).get(field) or ""


def canonical(text: str) -> str:
    """JSON in one spelling for each value. Any other text stays as it is."""

    def number(digits: str) -> float:
        return int(value) if (value := float(digits)).is_integer() else value

    try:
        return json.dumps(json.loads(text, parse_float=number), sort_keys=True, ensure_ascii=False)
    except ValueError:
        return text


def calls_in(choice: dict[str, Any]) -> list[tuple[str, str]]:
    return [(call["name"], canonical(call["arguments"])) for call in choice["calls"]]


def squeezed(text: str) -> str:
    """Formats put white space around their markers, and a parser may keep or drop that."""
    return "".join(text.split())


def substance(choice: dict[str, Any]) -> dict[str, Any]:
    """What a client would act on."""
    texts = {name: squeezed(choice[name]) for name in ("content", "reasoning")}
    return texts | {"calls": calls_in(choice), "finish": choice["finish"]}


def are_distinct(calls: list[dict[str, Any]]) -> bool:
    ids, indices = {call["id"] for call in calls} - {None, ""}, [call["index"] for call in calls]
    return len(ids) == len(calls) and indices == list(range(len(calls)))
