"""What can be learnt of a server by trying: whether it can be steered, and what its ids do."""

from collections.abc import Iterable, Sequence
from functools import cache

from conformance.core.constraint import Constraint, Json
from conformance.core.constraint.controls import CONTROLS
from conformance.core.errors import UsageError
from conformance.core.vocabulary import Vocabulary
from conformance.oracle.validators import is_valid
from .api import PUSH, Api, ApiRequest
from .client import RefusedError
from .responses import ApiResponse
from .token_ids import TokenIds

# Enough for any model to keep a document short, and too little to outweigh a push.
PUNCTUATION = {b'"': 40, b"}": 35, b"]": 35, b"{": 30, b":": 30}

TEXT_IDS = 70, 80, 1070, 1080, 40, 50, 10, 20, 10_000, 20_000  # some are plain text in any model
MOST_STOP_IDS = 24  # to push
A_TURN = 128  # tokens, within which a model ends a short answer by itself

PLAIN = Json(
    {
        "type": "object",
        "properties": {"a": {"type": "string"}},
        "required": ["a"],
        "additionalProperties": False,
    }
)


def plain_control(constraint: Constraint | None, api: Api) -> Constraint:
    """One that any server takes, and that travels in the same field."""
    is_grammar = constraint and "grammar" in (api.constrained(constraint) or ())
    return CONTROLS["ebnf"][0] if is_grammar else PLAIN


class CapabilityProbe:
    def __init__(self, api: Api, models: Sequence[Vocabulary], allow_crash: bool) -> None:
        self.api = api
        self.unusable: str | None = None  # why nothing can be tested
        self.unsteered: str | None = None  # why `logit_bias` cannot be relied on
        self.enforces = True  # a plain schema
        self.takes_stop_ids = False  # in a request
        self.pieces: dict[int, bytes] = {}  # of the ids that are known to be text
        self.letter = 0  # one of them
        self.stop_ids: list[int] = []  # a sound one first, if there is one
        self.eos: int | None = None  # where it names every stop id but this one
        self.bannable: list[int] = []  # stop ids that leak, and that replies can end without
        self.invisible: list[int] = []
        self.tried = 0
        self.doubts: list[str] = []  # why a stop id may leak unseen
        self.reports_limit = True  # as `length`
        self.names_stops = True  # so that a null `stop_reason` means the eos
        self._name = cache(api.name)

        if self.first_contact().reasoned:
            api.stop_reasoning()
        self.unusable = self._check_schemas()
        self.candidates = TokenIds(api, self._ask, () if self.unusable else models, allow_crash)
        self.unsteered = self.unusable or self._prove_steering()
        if not self.unsteered:
            self._learn_how_it_ends()
            self._try(self.candidates.all(self.letter, PUNCTUATION))
            self._look_for_other_stop_ids()
            for token in self.stop_ids:
                self.named(token)  # while the server is sure to be there
            self.unsteered = self._prove_steering_under_a_schema()
        if not self.unsteered:
            self._push_each_stop_id()
            self.takes_stop_ids = not api.exact and self._stops_on_request()

    @property
    def how_to_try_more(self) -> str:
        candidates = self.candidates
        hint = "pass --model with the model that it serves"
        if candidates.held_back:
            hint += (
                f", or --allow-crash to try ids from {candidates.bound:,} up, which may lie "
                "outside its vocabulary"
            )
        if candidates.has_other_models:
            hint += "; a model that was passed has other tokens than the server, and was not used"
        return hint

    @property
    def punctuation(self) -> dict[int, int]:
        return {t: PUNCTUATION[piece] for t, piece in self.pieces.items() if piece in PUNCTUATION}

    def spell(self, text: str) -> list[int]:
        self.pieces.update(spelled := self.api.spell(text))
        return [token for token, _ in spelled]

    def named(self, token: int) -> str:
        name = self._name(token) or self.pieces.get(token, b"").decode(errors="replace")
        return f"{name!r} ({token})" if name else f"id {token}"

    def first_contact(self, constraint: Constraint | None = None) -> ApiResponse:
        """Raises if even this fails, so that a server in trouble gets no more requests."""
        try:
            said = self.api.ask(ApiRequest(8, constraint=constraint))
            if said.error:
                raise RefusedError(200, said.error)
        except RefusedError as error:
            where, what = (
                self.api.client.url + self.api.path,
                "constraint" if constraint else "request",
            )
            raise UsageError(f"{where} fails a plain {what} with {error}") from error
        return said

    def _ask(self, ask: ApiRequest) -> ApiResponse:
        """A refusal comes back as an `error`, provided that a plain request still works."""
        try:
            said = self.api.ask(ask)
        except RefusedError as error:
            said = ApiResponse(error=str(error))
        if said.error:
            self.first_contact()
        return said

    def _check_schemas(self) -> str | None:
        said = self._ask(ApiRequest(8, constraint=PLAIN))
        if said.error:
            return f"it refuses a plain JSON schema: {said.error}"
        if said.reasoned:  # where a stop id is free to end it
            return "it reasons before it answers, so no probe reaches the schema; switch that off"
        return None

    def _prove_steering(self) -> str | None:
        """Two ids, each pushed, have to give two texts, each over and over."""
        problem, ids = "it ignores `logit_bias`", self.candidates.sendable(TEXT_IDS)
        if self.candidates.held_back and len(ids) < len(TEXT_IDS):
            problem += f", or its first ids are not text; {self.how_to_try_more}"
        for token in ids:
            said = self._ask(ApiRequest(4, {token: PUSH}))
            if said.error and token == ids[0]:
                problem = f"it refuses `logit_bias`: {said.error}"
            text = "".join(said.text.split())
            if (piece := text[: len(text) // 4]) * 4 == text and piece.isalnum():
                self.pieces[token] = piece.encode()
            if len(texts := {piece: token for token, piece in self.pieces.items()}) == 2:
                self.letter, other = sorted(texts.values(), key=lambda t: self.pieces[t].isdigit())
                return self._prove_penalty(other) if self.api.exact else None
        return problem

    def _prove_penalty(self, other: int) -> str | None:
        ask = ApiRequest(4, {self.letter: 9 * PUSH, other: 8 * PUSH}, penalty=2 * PUSH)
        in_turn = self._ask(ask).tokens == [self.letter, other] * 2
        return None if in_turn else "it ignores `frequency_penalty` or `return_tokens`"

    def _learn_how_it_ends(self) -> None:
        self.reports_limit = self._ask(ApiRequest(2, {self.letter: PUSH})).finish != "stop"
        cut = ApiRequest(
            4, {self.letter: PUSH}, stop_string=self.pieces[self.letter].decode().strip()
        )
        self.names_stops = self._ask(cut).stop_string is not None

    def _try(self, ids: Iterable[int]) -> None:
        """Behind each is a letter, so that an id which is ignored is not taken for a stop."""
        named = {token for each in self.candidates.models for token in each.stop_ids}
        for token in ids:
            said = self._ask(ApiRequest(2, {self.letter: PUSH // 2, token: PUSH}))
            if said.error:  # such as half a character
                if token in named:
                    self.doubts.append(f"it fails on the stop id {token}: {said.error}")
                continue
            self.tried += 1
            piece = said.text[: len(said.text) // 2]
            at_once = not said.text if said.spent is None else said.spent < 2
            if said.finish == "stop" and at_once:
                self.stop_ids.append(token)
                unnamed = self.names_stops and said.by_stop_id and said.stop_id is None
                self.eos = token if unnamed else self.eos
            elif not (said.text or said.reasoned or said.calls):
                self.invisible.append(token)
            elif piece * 2 == said.text and piece.encode() != self.pieces[self.letter]:
                self.pieces[token] = piece.encode()

    def _look_for_other_stop_ids(self) -> None:
        """A reply that ends although the known stop ids are banned has ended on another."""
        while len(self.stop_ids) <= MOST_STOP_IDS:
            said = self._ask(ApiRequest(A_TURN, dict.fromkeys(self.stop_ids, -PUSH)))
            if said.error:
                self.doubts.append(f"it fails once its stop ids are banned: {said.error}")
            cut = not self.reports_limit and (said.spent or A_TURN) >= A_TURN
            last = said.tokens[-1] if said.tokens and said.stop_id is None else said.stop_id
            if said.finish != "stop" or cut or said.stop_string or last in self.stop_ids:
                break
            if last is not None:
                self._try([last])
            if last not in self.stop_ids:
                self.doubts.append(f"it has a stop id that was not found; {self.how_to_try_more}")
                return
        if not self.stop_ids:
            self.doubts.append(f"none of {self.tried} ids stops it; {self.how_to_try_more}")
        elif self.stop_ids[MOST_STOP_IDS:]:
            self.doubts.append(
                f"only {MOST_STOP_IDS} of its {len(self.stop_ids)} stop ids are tried"
            )

    def _prove_steering_under_a_schema(self) -> str | None:
        said = self._under_a_schema({self.letter: PUSH}, 24)
        text = said.text
        if said.finish == "stop" and not text:
            return (
                "it answers a plain JSON schema with an empty reply, as if it could not compile it"
            )
        self.enforces = text.lstrip().startswith(("{", "`")) or not text.strip()
        steered = text.count(self.pieces[self.letter].decode()) >= 4
        return None if steered else "`logit_bias` does not steer it under a schema"

    def _push_each_stop_id(self) -> None:
        """A sound one is put first. It ends the other checks' replies, which a leak would block."""
        sound, leaking = [], []
        for token in self.stop_ids[:MOST_STOP_IDS]:
            said = self._under_a_schema({token: PUSH}, 32)
            if said.error:  # as it would if it validated a reply that had been cut
                self.doubts.append(
                    f"it fails once stop {self.named(token)} is pushed: {said.error}"
                )
            elif _ends_well(said):
                sound.append(token)
            elif said.finish == "stop":
                leaking.append(token)
        self.stop_ids.sort(key=lambda each: each not in sound[:1])
        if (
            sound
            and leaking
            and _ends_well(self._under_a_schema(dict.fromkeys(leaking, -PUSH), 64))
        ):
            self.bannable = leaking

    def _under_a_schema(self, bias: dict[int, int], limit: int) -> ApiResponse:
        return self._ask(ApiRequest(limit, self.punctuation | bias, constraint=PLAIN))

    def _stops_on_request(self) -> bool:
        return (
            self._ask(ApiRequest(4, {self.letter: PUSH}, stop_ids=(self.letter,))).finish == "stop"
        )


def _ends_well(said: ApiResponse) -> bool:
    return said.finish == "stop" and bool(is_valid(PLAIN, said.text.encode()))
