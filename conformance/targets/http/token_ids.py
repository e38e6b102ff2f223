"""Which ids to try on a server. No API lists its stop ids, but they lie in a few known places.

A bias on an id outside the vocabulary can take a server down. So unless that is allowed, an id is
sent only if the server or its model has shown that the vocabulary goes that far.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence

from ...core.vocabulary import Vocabulary
from ...core.vocabulary.markers import LIKELY_IDS
from ...core.vocabulary.tokens import MAX_SIZE
from .api import PUSH, Api, ApiRequest
from .responses import ApiResponse

SMALLEST = 256  # every vocabulary can spell each byte, or far more characters
FIRST_IDS, LAST_IDS, MOST_NAMED = 132, 32, 300  # to try. The first also hold the punctuation.
SAMPLE_IDS = 0, 256, 1_000, 3_000, 10_000, 30_000, 100_000  # ids to compare a model at


class TokenIds:
    def __init__(
        self,
        api: Api,
        send: Callable[[ApiRequest], ApiResponse],
        models: Sequence[Vocabulary],
        allow_crash: bool,
    ) -> None:
        self._send, self._allow_crash = send, allow_crash
        self.size = api.size  # of the vocabulary, once it is known
        self.likely_stop_ids = api.ending_ids()
        self.models = [each for each in models if self._is_served(each)]
        self.has_other_models = len(self.models) < len(models)
        # Not a model's size, since its tokenizer may have more ids than it has logits.
        ids = (t for each in self.models for t in (*each.stop_ids, *each.ids("ordinary")))
        self._reached = max(SMALLEST - 1, *self.likely_stop_ids, *ids, 0) + 1

    @property
    def bound(self) -> int:
        """No id from here on is sent."""
        return self.size or (MAX_SIZE if self._allow_crash else self._reached)

    @property
    def held_back(self) -> bool:
        return not (self.size or self._allow_crash)

    def sendable(self, ids: Iterable[int]) -> list[int]:
        return [token for token in dict.fromkeys(ids) if 0 <= token < self.bound]

    def all(self, letter: int, marks: Iterable[bytes]) -> list[int]:
        if self._allow_crash and not self.size:
            self.size = self._size_by_refusals(letter)
        end = self.size or self._reached
        last = range(end - LAST_IDS, end) if self.size or end > SMALLEST else ()
        ids = [*range(FIRST_IDS), *last, *LIKELY_IDS, *self.likely_stop_ids]
        for vocab in self.models:
            spelled = [token for mark in marks for token in vocab.spellings.get(mark, ())]
            named = [*vocab.stop_ids, *spelled, *vocab.ids("added"), *vocab.ids("special")]
            ids += named[:MOST_NAMED]
        return self.sendable(ids)

    def _is_served(self, model: Vocabulary) -> bool:
        """Low ids are compared first, so a wrong model is ruled out before a large id is sent."""
        ids = sorted(t for t in model.ids("ordinary") if model.texts[t].strip().isalnum())
        for place in sorted({bisect_left(ids, each) for each in SAMPLE_IDS} - {len(ids)}):
            if (token := ids[place]) >= (self.size or MAX_SIZE):
                return False
            response = self._send(ApiRequest(2, {token: PUSH}))
            if "".join(response.text.split()).encode() != model.texts[token].strip() * 2:
                return False
        return bool(ids)

    def _size_by_refusals(self, letter: int) -> int | None:
        """vLLM refuses an id outside the vocabulary."""

        def is_refused(token: int) -> bool:
            return bool(self._send(ApiRequest(1, {token: 1, letter: PUSH})).error)

        return bisect_left(range(MAX_SIZE), True, key=is_refused) if is_refused(MAX_SIZE) else None
