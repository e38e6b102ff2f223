"""Random walks through the reference: legal text, its tokenisations, and illegal tokens."""

from random import Random

from msgspec import structs

from ..core.constraint import Tags
from ..core.dialect import NARROWEST, STANDARD, Dialect
from ..oracle.reference import Position, Reference
from ..oracle.reference.terms import ALL_BYTES, members

# Most walks keep to what every backend allows. The rest reach the points inside escapes and
# whitespace, on the backends that have them.
_DIALECTS = [
    *[NARROWEST] * 5,
    structs.replace(NARROWEST, whitespace=" \n"),
    structs.replace(NARROWEST, whitespace=" ", unicode_escapes=True),
    structs.replace(STANDARD, undeclared_keys=False, exponents=False),
]
LONGEST_TOKEN = 16


class Walker:
    def __init__(
        self,
        reference: Reference,
        stop_ids: tuple[int, ...],
        rng: Random,
        dialect: Dialect | None = None,
    ) -> None:
        self.start = reference.start(dialect or rng.choice(_DIALECTS))
        self._rng = rng
        self._vocabulary = vocabulary = reference.vocabulary
        self._stop_ids = stop_ids
        self._ordinary = vocabulary.ids("ordinary")
        # Features are switched off at random, so that a fault in one does not shadow the others.
        added = vocabulary.ids("added") if not dialect and rng.random() < 0.2 else []
        self._added = {vocabulary.texts[token]: [token] for token in added}
        self._greed = rng.choice([0.0, 0.5, 0.9])
        tags = reference.constraint
        self._triggers = [t.encode() for t in tags.triggers] if isinstance(tags, Tags) else []

    def completion(self, position: Position, choices: int = 10) -> list[int]:
        """Tokens that wander for a while and then complete the output."""
        if not position.promised:
            return []
        start = len(position.output)
        for _ in range(self._rng.randint(0, choices)):
            position = self._wander(position)
        return self.tokenise(position.output[start:] + position.must.example)

    def into_tag(self, position: Position) -> list[int]:
        """Like `completion`, but by way of a trigger, after any number of false starts."""
        start = len(position.output)
        for _ in range(self._rng.randint(0, 3)):
            position = self._wander(position)
        if position.promised and not position.awaiting:
            position = position.after(position.must.example)
        opened = position.after(self._rng.choice(self._triggers))
        position = opened if opened.promised else position
        rest = self._vocabulary.text(self.completion(position, 5))
        return self.tokenise(position.output[start:] + rest)

    def tokenise(self, text: bytes) -> list[int]:
        """One of the ways to spell `text`, or as much of it as the vocabulary can."""
        tokens: list[int] = []
        while text:
            prefixes = (text[:n] for n in range(1, min(len(text), LONGEST_TOKEN) + 1))
            options = [
                token
                for prefix in prefixes
                for token in self._vocabulary.spellings.get(prefix) or self._added.get(prefix, [])
                if token not in self._stop_ids
            ]
            if not options:
                break
            token = options[-1] if self._rng.random() < self._greed else self._rng.choice(options)
            tokens.append(token)
            text = text[len(self._vocabulary.texts[token]) :]
        return tokens

    def illegal(self, position: Position) -> int | None:
        """An illegal token, if possible one whose first byte is legal, which has to be undone."""
        texts = self._vocabulary.texts
        tried = (t for t in self._rng.choices(self._ordinary, k=24) if t not in self._stop_ids)
        tokens = [token for token in tried if position.after(texts[token]).illegal]
        late = (token for token in tokens if not position.after(texts[token][:1]).illegal)
        return next(late, tokens[0] if tokens else None)

    def _wander(self, position: Position) -> Position:
        """Advance through any forced bytes and one random choice."""
        for text in self._fragments(position):
            if (after := position.after(text)).promised:
                return after
        passed = []  # a loop whose only way out is unprintable looks like no choice at all
        while position.must not in passed and (options := self._byte_options(position)):
            passed.append(position.must)
            position = position.after(bytes([self._rng.choice(self._rng.choice(options))]))
            if len(options) > 1 or len(options[0]) > 1 or position.complete:
                break
        return position

    def _fragments(self, position: Position) -> list[bytes]:
        rng = self._rng
        if position.awaiting and rng.random() < 0.7:
            trigger = rng.choice(self._triggers)
            return [trigger[: rng.randint(1, len(trigger))]]
        if rng.random() < 0.4:
            texts = [self._vocabulary.texts[token] for token in rng.choices(self._ordinary, k=6)]
            return rng.sample(list(self._added), len(self._added) // 2) + texts
        return []

    def _byte_options(self, position: Position) -> list[bytes]:
        """The next bytes, grouped by where they lead. Mostly printable ones, which read better."""
        top = 127 if self._rng.random() < 0.85 else 256
        for wanted in ((1 << top) - (1 << 32), ALL_BYTES):
            groups = (members(byte_set & wanted) for byte_set, _ in position.must.moves)
            if options := sorted(filter(None, groups)):
                return options
        return []
