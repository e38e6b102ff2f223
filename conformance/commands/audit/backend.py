"""How one backend treats a model's tokens."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from ...core import vocabulary
from ...core.operations import StopIdSource
from ...core.results import Trouble
from ...core.vocabulary import Model, TokenKind
from ...core.vocabulary.tokens import readable
from ...kinds.matcher.render import how_to_pass_stop_ids
from ...targets import Target
from ...targets.transcript import Unsupported, explain
from .report import BackendAudit, Leaks
from .walks import WALKS, run_walk

SHOWN = 4  # ids in a line of evidence

_NOT_TEXT: tuple[TokenKind, TokenKind] = "special", "padding"
# A `logit_bias` is no fix: it also holds during reasoning, around a call and at the end,
# where the model needs its control tokens.
_MASK_THEM = "Use another backend, or have the engine mask them"


@dataclass
class BackendCheck:
    target: Target
    model: Model
    stop_ids: tuple[int, ...]
    unchecked: list[str] = field(default_factory=list)
    complete: bool = True  # whether every check ran that the backend supports

    def __post_init__(self) -> None:
        self._vocab = vocabulary.load(self.model)
        self._name = self.target.release
        self._places: dict[int, str] = {}  # where each id first leaked
        routes = list(self.target.profile.stop_routes)
        self.default = self._leaks("default")
        self.told = self._leaks(routes[0]) if routes and self.default is not None else None
        self._wrong = None if self.default is None else self._wrong_bytes()

    @property
    def result(self) -> BackendAudit:
        wrong = None if self._wrong is None else list(self._wrong)
        spec, version = self.target.spec, self.target.profile.version
        return BackendAudit(spec.id, version, self.default, self.told, wrong, self.complete)

    def troubles(self) -> Iterator[Trouble]:
        if (default := self.default) is None:
            return
        told = default if self.told is None else self.told
        if default_only := [each for each in default.stop_ids if each not in told.stop_ids]:
            yield self._trouble(
                "lets a stop id cut an incomplete output unless it is told",
                default_only,
                f"Tell it the stop ids {list(self.stop_ids)}. "
                f"{how_to_pass_stop_ids(self.target.profile)}",
            )
        if told.stop_ids:
            even = "" if self.told is None else " even when told"
            what = f"lets a stop id cut an incomplete output{even}"
            yield self._trouble(what, told.stop_ids, f"{_MASK_THEM} until the output is complete.")
        if ids := sorted({*default.special_ids, *told.special_ids}):
            what = "takes control tokens for text, so a string can be shorter than it counts"
            yield self._trouble(what, ids, f"{_MASK_THEM} while the constraint applies.")
        if ids := sorted({*default.padding_ids, *told.padding_ids}):
            fix = "Upgrade it, or give those ids a `logit_bias` of -100."
            yield self._trouble("allows ids that have no token", ids, fix)
        if self._wrong:
            evidence = [
                f"It reads {self._vocab.show(token)} as {readable(text)}."
                for token, text in list(self._wrong.items())[:SHOWN]
            ]
            what = f"{self._name} has the wrong bytes for {len(self._wrong):,} of the tokens."
            yield Trouble(what, True, evidence, "Use another backend.")

    def _trouble(self, what: str, ids: list[int], fix: str) -> Trouble:
        evidence = []
        for place, group in groupby(sorted(ids, key=self._places.__getitem__), self._places.get):
            here = list(group)
            listed = ", ".join(map(self._vocab.show, here[:SHOWN]))
            more = f" and {len(here) - SHOWN:,} more" if here[SHOWN:] else ""
            evidence.append(f"{place}, its mask allows {listed}{more}.")
        return Trouble(f"{self._name} {what}.", True, evidence, fix)

    def _skip(self, part: str, reason: str, unsupported: bool = False) -> None:
        self.unchecked.append(f"{self._name}, {part}: {reason}")
        self.complete &= unsupported

    def _leaks(self, source: StopIdSource) -> Leaks | None:
        """None if the backend gave no mask at all."""
        vocab, how = self._vocab, "by default" if source == "default" else "when told"
        special, padding = (set(vocab.ids(kind)) - {*self.stop_ids} for kind in _NOT_TEXT)
        watched, leaked, seen = [*self.stop_ids, *special, *padding], set[int](), False
        for walk in WALKS:
            walked = run_walk(self.target, self.model, vocab, self.stop_ids, source, walk)
            for place, mask in walked.masks.items():
                allowed = [watched[n] for n in mask[watched].nonzero()[0]]
                self._places = dict.fromkeys(allowed, place) | self._places
                leaked, seen = leaked.union(allowed), True
            if walked.problem:
                unsupported = walked.unsupported and (walk.optional or source != "default")
                self._skip(f"{how}, in {walk.name}", walked.problem, unsupported)
            if walked.died or not seen:
                break
        kinds = {*self.stop_ids}, special, padding
        return Leaks(*(sorted(leaked & ids) for ids in kinds)) if seen else None

    def _wrong_bytes(self) -> dict[int, bytes] | None:
        """The tokens that the backend misreads. One that it leaves empty is just never allowed."""
        vocab, part = self._vocab, "each token's bytes"
        if not isinstance(texts := self.target.token_bytes(vocab), list):
            self._skip(part, explain(texts), unsupported=isinstance(texts, Unsupported))
            return None
        if not any(texts) or len(texts) <= vocab.ids("ordinary")[-1]:
            self._skip(part, "it does not give the bytes of every token")
            return None
        return {
            t: text
            for t, text in enumerate(texts)
            if vocab.is_text(t) and text not in (b"", vocab.texts[t])
        }
