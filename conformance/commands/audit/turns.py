"""The tokens with which a chat template ends the assistant's turn."""

import re
from itertools import takewhile

from ...core.errors import UnavailableError
from ...core.vocabulary import Vocabulary
from ...core.vocabulary.markers import STOPS_BY_NAME, never_stops
from .template import endings


def turn_ends(template: str, vocab: Vocabulary) -> list[int]:
    """The ids that end an answer and a tool call. Raises `UnavailableError` if unknown."""
    ids = {_name(vocab, t): t for t in (*vocab.ids("special"), *vocab.ids("added"))}
    ids = {name: token for name, token in ids.items() if name.strip()}
    # Stopping on a token that ends one message mid-turn would cut the reply after its reasoning.
    midway = {ids[name] for name in never_stops(ids) & ids.keys()} - {*vocab.stop_ids}
    marker = re.compile("|".join(map(re.escape, sorted(ids, key=len, reverse=True))))
    rendered = endings(template, _name(vocab, vocab.eos))
    last, followed, call = (
        [ids[name] for name in marker.findall(rendered.get(chat, ""))]
        for chat in ("last", "followed", "call")
    )
    # What comes only after the last turn ends the whole text, and a model does not generate it.
    pairs = takewhile(lambda pair: pair[0] == pair[1], zip(last, followed, strict=False))
    closing = [token for token, _ in pairs] or last[:1] or followed[:1]
    if not closing and (markup := re.search(r"<[^<>\s]{1,40}>", rendered["last"])):
        raise UnavailableError(f"it ends a turn with {markup[0]!r}, which is not a token")
    closing, call = ([t for t in tokens if t not in midway] for tokens in (closing, call))
    ends = [token for token in closing if token in vocab.stop_ids][:1] or closing[:1]
    # Markup may close a call too, so there only a name that is known to end a turn counts.
    known = (t for t in call if t in vocab.stop_ids or _name(vocab, t) in STOPS_BY_NAME)
    return list(dict.fromkeys([*ends, *list(known)[:1]]))


def _name(vocab: Vocabulary, token: int) -> str:
    return vocab.texts[token].decode(errors="replace")
