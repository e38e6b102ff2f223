"""A script's own vocabulary: the tokens that a case needs, under new ids."""

from dataclasses import dataclass, field
from itertools import groupby

from ....core.vocabulary import TokenKind, Vocabulary
from ....core.vocabulary.tokens import Tokens

_KINDS = ["ordinary", "special", "added", "padding"]  # in the order of their new ids


@dataclass
class Needed:
    vocabulary: Vocabulary
    tokens: set[int]
    stop_ids: Tokens
    told: bool  # whether the tokenizer is given the stop ids
    names_tokens: bool  # the constraint does
    rests_on_loading: bool  # the fault is in what the library makes of a tokenizer's files
    rests_on_all_bytes: bool  # a smaller vocabulary would fail for another reason

    def smallest(self) -> "SetUp":
        return self._numbered(self.tokens, {})

    def with_all_bytes(self) -> "SetUp":
        vocab = self.vocabulary
        single = {
            t for t in self.tokens if vocab.kind(t) == "ordinary" and len(vocab.texts[t]) == 1
        }
        return self._numbered(self.tokens - single, {t: vocab.texts[t][0] for t in single}, 256)

    def _numbered(self, tokens: set[int], ids: dict[int, int], first: int = 0) -> "SetUp":
        vocab = self.vocabulary
        own = (token for token in tokens if vocab.kind(token) != "invalid")
        ordered = sorted(own, key=lambda token: (_KINDS.index(vocab.kind(token)), token))
        ids |= {token: new for new, token in enumerate(ordered, first)}
        return SetUp(self, ids, [(ids[t], vocab.texts[t], vocab.kind(t)) for t in ordered], first)


@dataclass
class SetUp:
    needed: Needed
    ids: dict[int, int]  # the new id of each of the case's
    beyond_bytes: list[tuple[int, bytes, TokenKind]]
    first: int  # 256 if the bytes come first, each with its own value for an id
    lines: list[str] = field(default_factory=list)
    imports: list[str] = field(default_factory=list)
    names: dict[int, str] = field(default_factory=dict)  # of new ids that are held in variables

    @property
    def has_bytes(self) -> bool:
        return bool(self.first)

    @property
    def listed(self) -> list[tuple[int, bytes, TokenKind]]:
        return [each for each in self.beyond_bytes if each[2] != "padding"]

    @property
    def size(self) -> int:
        return self.first + len(self.beyond_bytes)

    @property
    def padding(self) -> int:
        return len(self.beyond_bytes) - len(self.listed)

    @property
    def stop_ids(self) -> list[int]:
        return [self.ids[token] for token in self.needed.stop_ids]

    @property
    def told(self) -> str | None:
        return str(self.stop_ids) if self.needed.told else None

    @property
    def eos_only(self) -> str:
        return str([self.ids[self.needed.vocabulary.eos]])

    @property
    def eos_text(self) -> str:
        return self.needed.vocabulary.texts[self.needed.vocabulary.eos].decode()

    def of(self, kind: TokenKind) -> list[tuple[int, bytes]]:
        return [(token, text) for token, text, its in self.listed if its == kind]

    def texts_of(self, kind: TokenKind) -> list[str]:
        return [text.decode(errors="replace") for _, text in self.of(kind)]

    def name(self, token: int) -> str:
        """An id outside the vocabulary stays as far outside it."""
        if token >= 1 << 32:
            return f"2**32 + {self.name(token % (1 << 32))}"
        past = token - self.needed.vocabulary.size
        new = self.ids.get(token, self.size + past if past >= 0 and token < 1 << 30 else token)
        return self.names.get(new, str(new))

    def as_list(self, tokens: Tokens) -> str:
        """With runs of bytes written as such."""
        items = []
        for is_byte, run in groupby(tokens, lambda token: self.ids.get(token, 256) < self.first):
            if is_byte:
                items.append(f"*{bytes(self.ids[token] for token in run)!r}")
            else:
                items += map(self.name, run)
        return f"[{', '.join(items)}]"
