"""Coverage feedback: the cases that reach new code of an instrumented build, and their mutants."""

from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from random import Random

import msgspec

from ...core import files, vocabulary
from ...core.constraint import Raw
from ...core.errors import TooLargeError
from ...core.operations import MatcherCase
from ...core.vocabulary import is_large
from ...oracle.reference import Reference
from ...strategies.mutations import mutated
from ...targets import Target
from .generate.cases import Prepared
from .generate.decodings import DIALECTS, decoding, draw_outputs


class Guide:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._reached = 0
        self.kept: list[MatcherCase] = []

    def look(self) -> bool:
        """Whether the target has run new code since the last look."""
        before, self._reached = self._reached, self._target.places_reached()
        return self._reached > before

    def consider(self, case: MatcherCase) -> None:
        """For the case that has just been checked."""
        is_usable = case.decodes and not (is_large(case.vocabulary) or case.ops[0].narrowing)
        if self.look() and is_usable and not isinstance(case.constraint, Raw):
            self.kept.append(case)

    def mutants(self, count: int, rng: Random) -> Iterator[Prepared]:
        """Each is made once the last has been checked, and the latest finds are favoured."""
        for _ in range(count if self.kept else 0):
            parent = self.kept[max(rng.randrange(len(self.kept)) for _ in range(2))]
            if not (
                constraint := mutated(parent.constraint, [c.constraint for c in self.kept], rng)
            ):
                continue
            outputs = None
            with suppress(TooLargeError, RecursionError):
                reference = Reference(constraint, vocabulary.load(parent.vocabulary))
                outputs = draw_outputs(reference, parent.stop_ids, rng, DIALECTS)
            if outputs:
                case = msgspec.structs.replace(parent, constraint=constraint)
                yield Prepared(decoding(case, outputs), reference)

    def save(self, folder: Path) -> None:
        for case in self.kept:
            name = sha256(msgspec.json.encode(case)).hexdigest()[:16]
            files.write_text(folder / f"{name}.json", msgspec.json.encode(case).decode())
