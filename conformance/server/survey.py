"""What can be learnt of a server by trying: whether it can be steered, and what its ids do."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache

from ..constraint import Json
from ..errors import UsageError
from ..judge.validity import is_valid
from ..vocabulary import Vocabulary
from ..vocabulary.markers import LIKELY_IDS, STOPS_BY_NAME
from ..vocabulary.tokens import MAX_SIZE
from ..wire import Said
from .api import Api, Ask
from .link import RefusedError

PUSH = 100  # the most that OpenAI's API allows
# Enough for any model to keep a document short, and too little to outweigh a push.
PUNCTUATION = {b'"': 40, b"}": 35, b"]": 35, b"{": 30, b":": 30}

TEXT_IDS = 70, 80, 1070, 1080, 40, 50, 10, 20, 10_000, 20_000  # some are plain text in any model
FIRST_IDS, LAST_IDS, MOST_NAMED = 132, 32, 300  # to try. The first also hold the punctuation.
MOST_STOP_IDS = 24  # to push

PLAIN = Json(
    {
        "type": "object",
        "properties": {"a": {"type": "string"}},
        "required": ["a"],
        "additionalProperties": False,
    }
)


class Survey:
    def __init__(self, api: Api, models: Sequence[Vocabulary]) -> None:
        self.api = api
        self.unusable: str | None = None  # why nothing can be tested
        self.unsteered: str | None = None  # why `logit_bias` cannot be relied on
        self.enforces = True  # a plain schema
        self.takes_stop_ids = False  # in a request
        self.pieces: dict[int, bytes] = {}  # of the ids that are known to be text
        self.letter = 0  # one of them
        self.stop_ids: list[int] = []  # a sound one first, if there is one
        self.eos: int | None = None  # where it names every stop id but this one
        self.invisible: list[int] = []
        self.tried = 0
        self.doubts: list[str] = []  # why a stop id may leak unseen
        self.reports_limit = True  # as `length`
        self.names_stops = True  # so that a null `stop_reason` means the eos
        self._name = cache(api.name)

        if self.first_contact().reasoned:
            api.stop_reasoning()
        self.unusable = self._check_schemas()
        self.unsteered = self.unusable or self._prove_steering()
        if not self.unsteered:
            self._learn_how_it_ends()
            self._try(self._candidates(models), {t for each in models for t in each.stop_ids})
            self.unsteered = self._prove_steering_under_a_schema()
        if not self.unsteered:
            for token in self.stop_ids:
                self.named(token)  # while the server is sure to be there
            self._put_a_sound_stop_id_first()
            self.takes_stop_ids = not api.exact and self._stops_on_request()

    @property
    def punctuation(self) -> dict[int, int]:
        return {t: PUNCTUATION[piece] for t, piece in self.pieces.items() if piece in PUNCTUATION}

    def spell(self, text: str) -> list[int]:
        self.pieces.update(spelled := self.api.spell(text))
        return [token for token, _ in spelled]

    def named(self, token: int) -> str:
        name = self._name(token) or self.pieces.get(token, b"").decode(errors="replace")
        return f"{name!r} ({token})" if name else f"id {token}"

    def first_contact(self) -> Said:
        try:
            said = self.api.ask(Ask(8))
            if said.error:
                raise RefusedError(200, said.error)
        except RefusedError as error:
            where = self.api.link.url + self.api.path
            raise UsageError(f"{where} fails a plain request with {error}") from error
        return said

    def _check_schemas(self) -> str | None:
        try:
            said = self.api.ask(Ask(8, constraint=PLAIN))
        except RefusedError as error:
            return f"it refuses a plain JSON schema: {error}"
        if said.reasoned:  # where a stop id is free to end it
            return "it reasons before it answers, so no probe reaches the schema; switch that off"
        return None

    def _prove_steering(self) -> str | None:
        """Two ids, each pushed, have to give two texts, each over and over."""
        problem = "it ignores `logit_bias`"
        for token in TEXT_IDS:
            try:
                text = "".join(self.api.ask(Ask(4, {token: PUSH})).text.split())
            except RefusedError as error:
                problem = f"it refuses `logit_bias`: {error}" if token == TEXT_IDS[0] else problem
                continue
            if (piece := text[: len(text) // 4]) * 4 == text and piece.isalnum():
                self.pieces[token] = piece.encode()
            if len(texts := {piece: token for token, piece in self.pieces.items()}) == 2:
                self.letter, other = sorted(texts.values(), key=lambda t: self.pieces[t].isdigit())
                return self._prove_penalty(other) if self.api.exact else None
        return problem

    def _prove_penalty(self, other: int) -> str | None:
        ask = Ask(4, {self.letter: 9 * PUSH, other: 8 * PUSH}, penalty=2 * PUSH)
        in_turn = self.api.ask(ask).tokens == [self.letter, other] * 2
        return None if in_turn else "it ignores `frequency_penalty` or `return_tokens`"

    def _candidates(self, models: Sequence[Vocabulary]) -> list[int]:
        """No API lists the stop ids, and they keep to a few places."""
        size = self.api.size or self._size_by_refusals()
        ids = [*range(FIRST_IDS), *(range(size - LAST_IDS, size) if size else ()), *LIKELY_IDS]
        ids += [
            spelled[0][0] for name in STOPS_BY_NAME if len(spelled := self.api.spell(name)) == 1
        ]
        for words in models:
            marks = [token for mark in PUNCTUATION for token in words.spellings.get(mark, ())]
            ids += [*marks, *words.stop_ids, *words.ids("added"), *words.ids("special")][
                :MOST_NAMED
            ]
        return [token for token in dict.fromkeys(ids) if 0 <= token < (size or MAX_SIZE)]

    def _size_by_refusals(self) -> int | None:
        """vLLM refuses an id outside the vocabulary."""

        def takes(token: int) -> bool:
            try:
                self.api.ask(Ask(1, {self.letter: PUSH, token: 1}))
            except RefusedError:
                return False
            return True

        return (
            None
            if takes(MAX_SIZE)
            else bisect_left(range(MAX_SIZE), True, key=lambda t: not takes(t))
        )

    def _learn_how_it_ends(self) -> None:
        with suppress(RefusedError):
            self.reports_limit = self.api.ask(Ask(2, {self.letter: PUSH})).finish == "length"
            cut = Ask(4, {self.letter: PUSH}, stop_string=self.pieces[self.letter].decode().strip())
            self.names_stops = self.api.ask(cut).stop_string is not None

    def _try(self, ids: Iterable[int], named: set[int]) -> None:
        """Behind each is a letter, so that an id which is ignored is not taken for a stop."""
        for token in ids:
            try:
                said = self.api.ask(Ask(2, {self.letter: PUSH // 2, token: PUSH}))
            except RefusedError as error:  # such as half a character
                self.doubts += [f"it fails on the stop id {token}: {error}"] * (token in named)
            else:
                self.tried += 1
                piece = said.text[: len(said.text) // 2]
                at_once = not said.text if said.spent is None else said.spent < 2
                if said.finish == "stop" and at_once:
                    self.stop_ids.append(token)
                    unnamed = self.names_stops and said.by_stop_id and said.stop_id is None
                    self.eos = token if unnamed else self.eos
                elif not (said.text or said.reasoned or said.calls or said.error):
                    self.invisible.append(token)
                elif piece * 2 == said.text and piece.encode() != self.pieces[self.letter]:
                    self.pieces[token] = piece.encode()

    def _prove_steering_under_a_schema(self) -> str | None:
        text = self._under_a_schema(self.letter, 24).text
        self.enforces = text.lstrip().startswith(("{", "`")) or not text.strip()
        steered = text.count(self.pieces[self.letter].decode()) >= 4
        return None if steered else "`logit_bias` does not steer it under a schema"

    def _put_a_sound_stop_id_first(self) -> None:
        """It ends the other checks' replies, which a leak would block."""
        sound = []
        for token in self.stop_ids[:MOST_STOP_IDS]:
            said = self._under_a_schema(token, 32)
            sound += (
                [token] if said.finish == "stop" and is_valid(PLAIN, said.text.encode()) else []
            )
            if said.error:  # as it would if it validated a reply that had been cut
                self.doubts.append(
                    f"it fails once stop {self.named(token)} is pushed: {said.error}"
                )
        self.stop_ids.sort(key=lambda each: each not in sound[:1])

    def _under_a_schema(self, token: int, limit: int) -> Said:
        try:
            return self.api.ask(Ask(limit, self.punctuation | {token: PUSH}, constraint=PLAIN))
        except RefusedError as error:
            return Said(error=str(error))

    def _stops_on_request(self) -> bool:
        with suppress(RefusedError):
            ask = Ask(4, {self.letter: PUSH}, stop_ids=(self.letter,))
            return self.api.ask(ask).finish == "stop"
        return False
