"""A seeded pool of small vocabularies. Each spells all 256 bytes without its stop ids."""

from functools import cache
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from ..core.vocabulary import Generated, Model, Source, Token, load
from ..core.vocabulary.source import SHAPES, SPACE, Style
from ..worker.portable import byte_alphabet
from .markup import MARKUP_ALPHABET, TAG_STYLES

POOL_SIZE = 24

_ALPHABET = byte_alphabet()
_EOS = ["<|endoftext|>", "</s>", "<eos>", "<|im_end|>"]
_SPECIAL = ["<|im_start|>", "<s>", "<pad>", "<|eot_id|>", "<end_of_turn>", "[INST]", "<unk>"]
_ADDED = ["<think>", "<tool_call>", "</tool_call>", "[TOOL]", "[END]", "@@user"]
_ORDINARY_STOPS = ["END", "stop", "###", "\n\n", "Observation:", "abc", "77"]

# Cut at random, these give tokens that span quotes, punctuation, tags and characters.
_CORPUS = [
    '{"name":"ab","id":[12,-7,0],"a":{"b":"é日本"},"x y":true,"aa":null,"b":false}',
    '["a","b\\n",""],[{"a":""},{"b":1}]',
    '{"a": "x y", "b": [1, 2]}',
    "abcabc7.77 αβγ 😀",
    *(f'so {trigger}{opening}{{"a":"b"}}{end} ok' for trigger, opening, end in TAG_STYLES),
]


class Entry(NamedTuple):
    """A vocabulary, and the ids that an engine would stop on."""

    source: Source
    stop_ids: tuple[int, ...]


@cache
def pool(seed: int) -> list[Entry]:
    return [_entry(Random(f"{seed} vocabulary {index}"), index) for index in range(POOL_SIZE)]


def for_model(name: str) -> list[Entry]:
    """The model's own stop set, and the same with an ordinary id that a request might add."""
    source = Model(name)
    vocabulary = load(source)
    found = (vocabulary.spellings.get(word.encode(), []) for word in _ORDINARY_STOPS)
    extra = next((ids[0] for ids in found if ids and ids[0] not in vocabulary.stop_ids), None)
    own = Entry(source, vocabulary.stop_ids)
    return [own] if extra is None else [own, Entry(source, (*vocabulary.stop_ids, extra))]


def in_each_shape(seed: str) -> dict[str, Entry]:
    """A vocabulary for each way that real models lay out their tokenizer.json."""
    entries = {}
    for index, style in ((0, "byte-level"), (2, "byte-fallback")):
        source, stop_ids = _entry(Random(f"{seed} {style}"), index)
        assert isinstance(source, Generated)
        spaced = source.style == "byte-fallback" and SPACE not in source.tokens
        tokens = (*source.tokens, SPACE) if spaced else source.tokens
        for shape in SHAPES[source.style]:
            shaped = replace(source, tokens=tokens, shapes=(shape,))
            entries[f"{style} {shape}"] = Entry(shaped, stop_ids)
    return entries


def of_real_size(seed: str, filler: int = 70_000) -> Entry:
    """By default with ids past 16 bits."""
    source, stop_ids = _entry(Random(seed), 4)
    return Entry(replace(source, filler=filler), stop_ids)


def controls(entry: Entry) -> list[int]:
    """The special tokens that a constraint can name."""
    vocab = load(entry.source)
    return [token for token in vocab.ids("special") if token not in (vocab.eos, *vocab.stop_ids)]


def tailored(entry: Entry, outputs: list[bytes], rng: Random) -> Entry:
    """The entry plus tokens that span these outputs' rule boundaries, some with a wrong end."""
    source = entry.source
    assert isinstance(source, Generated)
    cuts = (text[n : n + size] for text in outputs for n in range(len(text)) for size in (2, 3, 5))
    distinct = list(dict.fromkeys(cuts))
    right = rng.sample(distinct, min(len(distinct), 60))
    wrong = [word[:-1] + bytes([rng.choice(b'abcz0"')]) for word in right]
    taken = {token.piece for token in source.tokens}
    pieces = dict.fromkeys(_piece(word, source.style) for word in right + wrong)
    more = (Token(piece, "ordinary") for piece in pieces if piece and piece not in taken)
    return entry._replace(source=replace(source, tokens=(*source.tokens, *more)))


def _entry(rng: Random, index: int) -> Entry:
    """Each feature cycles with a period of its own, so that every pool has them all, mixed."""
    style: Style = "byte-fallback" if index % 3 == 2 else "byte-level"
    eos = Token(rng.choice(_EOS), "special")
    special = [Token(text, "special") for text in rng.sample(_SPECIAL, rng.randint(2, 3))]
    added = [Token(text, "added") for text in rng.sample(_ADDED, rng.randint(1, 3))]
    stop_word = Token(str(_piece(rng.choice(_ORDINARY_STOPS).encode(), style)), "ordinary")

    taken = {token.piece for token in (eos, stop_word, *special, *added)}
    pieces = dict.fromkeys(_piece(text, style) for text in _token_texts(rng, index))
    ordinary = [stop_word, *(Token(p, "ordinary") for p in pieces if p and p not in taken)]

    # Some tokenizers keep their special tokens in front, and others append them.
    leading = [eos, *special] if index // 4 % 2 else []
    tokens = (*leading, *ordinary, *([] if leading else [eos, *special]), *added)
    padding = rng.choice([0, rng.randint(1, 40), -len(tokens) % 32])
    source = Generated(style, tokens, len(leading), padding, 0 if leading else 256 + len(ordinary))

    extras = [special[0], stop_word, added[0]]
    stops = [eos, *(token for bit, token in enumerate(extras) if index % 7 >> bit & 1)]
    # The tokenizer's eos need not be the engine's primary stop id, or one of them at all.
    if index % 5 == 3:
        stops.reverse()
    if index % 5 == 4:
        stops = stops[1:] or stops
    return Entry(source, tuple(source.id_at(tokens.index(token)) for token in stops))


def _token_texts(rng: Random, index: int) -> list[bytes]:
    def random_words(alphabet: str, count: int, shortest: int = 2) -> list[bytes]:
        lengths = (rng.randint(shortest, 4) for _ in range(count))
        return ["".join(rng.choices(alphabet, k=length)).encode() for length in lengths]

    texts = random_words("ab7 ", 12, shortest=1)
    texts += random_words(MARKUP_ALPHABET, 25) + random_words(MARKUP_ALPHABET * 2 + '"{[1a', 25)
    for _ in range(rng.randint(30, 90)):
        text = rng.choice(_CORPUS).encode()
        start = rng.randrange(len(text))
        texts.append(text[start : start + rng.randint(2, 7)])
    # Backends switch algorithm on whether a state allows more tokens than it rejects.
    if index % 4 == 1:
        texts += [b"\n" + word for word in random_words("abcdefgh\t", 200)]
    if index % 4 == 3:
        texts += random_words("abcdefgh", 120)
    return texts


def _piece(text: bytes, style: Style) -> str | None:
    """None for a text that this style of tokenizer has no further token for."""
    if style == "byte-level":
        return "".join(_ALPHABET[byte] for byte in text) if len(text) > 1 else None
    whole = text.decode(errors="ignore")  # a one-byte piece here duplicates a byte token
    return whole.replace(" ", "▁") if whole.encode() == text else None
