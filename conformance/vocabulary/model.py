"""A real model's vocabulary and stop set, from four JSON files: no weights and no remote code."""

from typing import Any

from ..errors import UsageError
from ..files import folder_named, read_json
from ..worker.portable import added_token
from . import hub
from .tokens import Vocabulary, base_pieces

FILES = ("tokenizer.json", "tokenizer_config.json", "config.json", "generation_config.json")
MAX_SIZE = 1 << 22


def read_model(name: str) -> Vocabulary:
    if folder := folder_named(name):
        paths = {file: folder / file for file in FILES if (folder / file).exists()}
    else:
        paths = hub.download(name, FILES)
    if FILES[0] not in paths:
        raise UsageError(f"model {name!r} has no {FILES[0]}")
    try:
        return _combine(*(read_json(paths[file]) if file in paths else {} for file in FILES))
    except ValueError as error:
        raise UsageError(f"cannot use model {name!r}: {error}") from error
    except (AttributeError, LookupError, TypeError) as error:
        raise UsageError(f"model {name!r} has a malformed file: {error!r}") from error


def _combine(
    tokenizer: dict[str, Any],
    settings: dict[str, Any],
    config: dict[str, Any],
    generation: dict[str, Any],
) -> Vocabulary:
    # transformers lets the settings add tokens and override their flags.
    added = {token["id"]: token for token in tokenizer.get("added_tokens") or []}
    for token, entry in (settings.get("added_tokens_decoder") or {}).items():
        added[int(token)] = added_token(int(token), entry["content"], entry.get("special", False))
    tokenizer.update(added_tokens=[added[t] for t in sorted(added)], padding=None, truncation=None)
    ids = base_pieces(tokenizer) | {entry["content"]: token for token, entry in added.items()}

    configs = [config, config.get("text_config") or {}, generation]
    widths = [each.get("vocab_size") or 0 for each in configs]
    if wrong := [width for width in widths if not isinstance(width, int)]:
        raise ValueError(f"its vocab_size {wrong[0]!r} is not an integer")
    size = max(max(ids.values()) + 1, *widths)
    if size > MAX_SIZE:
        raise ValueError(f"its {size:,} ids are past the limit of {MAX_SIZE:,}")

    eos = settings.get("eos_token")
    eos = eos["content"] if isinstance(eos, dict) else eos
    if eos is not None and eos not in ids:
        raise ValueError(f"its eos_token {eos!r} is not in its vocabulary")
    stop_ids = [] if eos is None else [ids[eos]]
    for each in configs:
        named = each.get("eos_token_id")
        stop_ids += named if isinstance(named, list) else [] if named is None else [named]
    if not stop_ids:
        raise ValueError("none of its files names an eos token")
    for token in stop_ids:
        if not isinstance(token, int) or not 0 <= token < size:
            raise ValueError(f"its eos_token_id {token!r} is not an id of its vocabulary")
    vocabulary = Vocabulary(tokenizer, size, stop_ids[0], tuple(dict.fromkeys(stop_ids)))
    if not vocabulary.ids("ordinary"):
        raise ValueError("it has no ordinary tokens")
    return vocabulary
