"""What one backend makes of a model's tokens."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from .. import vocabulary
from ..case import Case, Route
from ..constraint import Json
from ..errors import UnavailableError
from ..judge.fresh import MASK, fresh_ops
from ..reference.masks import unpack
from ..report.story import how_to_tell
from ..results import Trouble
from ..targets import Target
from ..transcript import explain
from ..vocabulary import Kind, Model
from ..vocabulary.tokens import readable
from .report import BackendAudit, Leaks

SHOWN = 4  # ids in a line of evidence

_NOT_TEXT: tuple[Kind, Kind] = "special", "padding"
_BAN = "give them a `logit_bias` of -100 in constrained requests"


@dataclass
class Check:
    target: Target
    model: Model
    stop_ids: tuple[int, ...]
    unchecked: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._words = vocabulary.load(self.model)
        self._name = self.target.release
        routes = list(self.target.profile.stop_routes)
        self.default = self._leaks("default")
        self.told = self._leaks(routes[0]) if routes and self.default is not None else None
        self._wrong = None if self.default is None else self._wrong_bytes()

    @property
    def result(self) -> BackendAudit:
        wrong = None if self._wrong is None else list(self._wrong)
        target = self.target
        return BackendAudit(target.spec.id, target.profile.version, self.default, self.told, wrong)

    def troubles(self) -> Iterator[Trouble]:
        default, told = self.default, self.default if self.told is None else self.told
        if default is None or told is None:
            return
        if mended := [each for each in default.stop_ids if each not in told.stop_ids]:
            yield self._trouble(
                "lets a stop id into a string unless it is told, which cuts the reply there",
                mended,
                f"Tell it the stop ids {list(self.stop_ids)}. {how_to_tell(self.target.profile)}",
            )
        if told.stop_ids:
            yield self._trouble(
                "lets a stop id into a string even when told, which cuts the reply there",
                told.stop_ids,
                f"Use another backend, or have the engine mask them until the output is complete. "
                f"If another stop id ends each turn, {_BAN}.",
            )
        if ids := sorted({*default.special_ids, *told.special_ids}):
            what = "takes control tokens for text, so a string can be shorter than it counts"
            yield self._trouble(what, ids, f"Use another backend, or {_BAN}.")
        if ids := sorted({*default.padding_ids, *told.padding_ids}):
            yield self._trouble("allows ids that have no token", ids, f"Upgrade it, or {_BAN}.")
        if self._wrong:
            evidence = [
                f"It reads {self._words.show(token)} as {readable(text)}."
                for token, text in list(self._wrong.items())[:SHOWN]
            ]
            what = f"{self._name} has the wrong bytes for {len(self._wrong):,} of the tokens."
            yield Trouble(what, True, evidence, f"Use another backend, or {_BAN}.")

    def _trouble(self, what: str, ids: list[int], fix: str) -> Trouble:
        listed = ", ".join(map(self._words.show, ids[:SHOWN]))
        more = f" and {len(ids) - SHOWN:,} more" * (len(ids) > SHOWN)
        evidence = f"Inside an open JSON string, its mask allows {listed}{more}."
        return Trouble(f"{self._name} {what}.", True, [evidence], fix)

    def _leaks(self, told: Route) -> Leaks | None:
        words, how = self._words, "by default" if told == "default" else "when told"
        try:
            allowed = self._inside_a_string(told)
        except UnavailableError as error:
            self.unchecked.append(f"{self._name}, {how}: {error}")
            return None
        special, padding = (set(words.ids(kind)) - {*self.stop_ids} for kind in _NOT_TEXT)
        return Leaks(*(sorted(allowed & ids) for ids in ({*self.stop_ids}, special, padding)))

    def _inside_a_string(self, told: Route) -> set[int]:
        if not (opening := self._words.spell(b'"a', self.stop_ids)):
            raise UnavailableError("the vocabulary cannot spell the start of a string")
        ops = fresh_ops(opening, MASK)
        case = Case(self.model, self.stop_ids, told, Json({"type": "string"}), ops)
        match self.target.play(case, ops, patient=True):
            case [_, int(taken), bytes(mask)] if taken == len(opening):
                return set(unpack(mask).nonzero()[0].tolist())
            case [_, int(), bytes()]:
                raise UnavailableError("it refuses the start of a string")
            case failed:
                raise UnavailableError(explain(failed))

    def _wrong_bytes(self) -> dict[int, bytes] | None:
        """A token that it leaves out altogether is only never said."""
        words = self._words
        if not isinstance(its := self.target.token_bytes(words), list):
            self.unchecked.append(f"{self._name}, each token's bytes: {explain(its)}")
            return None
        return {
            t: text
            for t, text in enumerate(its)
            if words.is_text(t) and text not in (b"", words.texts[t])
        }
