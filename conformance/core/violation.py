"""What the judges give: a violation with its evidence, or a clause that was reached and held."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .contract import CLAUSES, Level
from .faults import Impact
from .operations import Op
from .results import Standing
from .vocabulary.tokens import Tokens

CALL_GONE = "call-gone"  # a symptom


@dataclass(frozen=True)
class Held:
    clause: str


@dataclass(frozen=True)
class WeaklyHeld:
    """The clause held, on weak evidence: enough to call a case clean, but not to pass a cell."""

    clause: str


@dataclass(frozen=True)
class Narrowed:
    """The target refused a valid output that only this field of its dialect rules out."""

    field: str


@dataclass(frozen=True)
class Trial:
    """Operations whose last answer, put through the Python expression `view`, is evidence."""

    ops: tuple[Op, ...]
    view: str = "{}"
    on_error: str | bool | None = None  # what an error counts as, if it counts as an answer
    bit: int | None = None  # if the view is a mask, the evidence is whether that allows this token

    def evidence(self, answer: str, name: Callable[[int], str] = str) -> str:
        """As a Python expression, given one for the last answer."""
        view = self.view.replace("{}", answer)
        return view if self.bit is None else f"{name(self.bit)} in allowed({view})"


@dataclass(frozen=True)
class WholeOutput:
    output: bytes
    tokens: Tokens = ()  # that spell it, where the constraint may be about whole tokens


class Valid(WholeOutput):
    """The violation rests on this output being valid."""


class Invalid(WholeOutput):
    """The violation rests on this output being invalid."""


@dataclass(frozen=True)
class DeadPrefix:
    """The violation rests on no valid output beginning with these tokens."""

    tokens: Tokens


class Observed(NamedTuple):
    """A wrong answer as data, which another build's can be compared with."""

    step: Hashable = None  # where in the case, or None for the case as a whole
    bits: int = 1  # one for each token, position or logit that is wrong there
    answer: Hashable = None  # what was answered, where the symptom and the bits do not say


def bits_at(places: Iterable[int]) -> int:
    indices = np.fromiter(places, np.int64) if not isinstance(places, np.ndarray) else places
    return int.from_bytes(np.packbits(np.bincount(indices) > 0, bitorder="little"), "little")


def places_in(bits: int) -> NDArray[np.intp]:
    packed = np.frombuffer(bits.to_bytes(-(-bits.bit_length() // 8), "little"), np.uint8)
    return np.flatnonzero(np.unpackbits(packed, bitorder="little"))


@dataclass(frozen=True)
class Violation:
    clause: str
    check: str  # the comparison that failed; one check can serve several clauses
    symptom: str
    traits: frozenset[str]  # features of the case that the fault might depend on
    expected: str
    observed: str
    trials: dict[str, Trial] = field(default_factory=dict)  # the first reproduces it on a matcher
    holds: str = ""  # a Python expression over the trials' names, true once the fault is fixed
    claim: Valid | Invalid | DeadPrefix | None = None
    tokens: Tokens = ()  # the ids that a fresh matcher was wrong about
    # An output to show, and the place in it of the token that the violation is about.
    drawn: tuple[Sequence[int], int | None] | None = field(default=None, compare=False)
    stderr: str = field(default="", compare=False)
    excuse: str = ""  # why it is only a SHOULD, where its clause allows for that
    impact: Impact | None = field(default=None, compare=False)  # where its symptom does not say
    # The finding shows the first. Any others are the same fault, seen through other calls.
    evidence: tuple[Observed, ...] = field(default=(Observed(),), repr=False)
    # The gate sets these three.
    standing: Standing | None = None
    is_alone: bool = False  # the old build has no violation anywhere in the case
    was_refused: bool = False  # the old build refuses the case, so its script takes that as clean

    @property
    def level(self) -> Level:
        return "SHOULD" if self.excuse else CLAUSES[self.clause].level

    @property
    def cause(self) -> str:
        return f"{self.symptom}: {', '.join(sorted(self.traits))}" if self.traits else self.symptom

    @property
    def ops(self) -> tuple[Op, ...]:
        return next((trial.ops for trial in self.trials.values()), ())

    @property
    def weight(self) -> tuple[int, int]:
        """A sort key that puts the violation that is easiest to read first."""
        return len(self.traits), sum(3 + len(op.tokens) for op in self.ops)

    @property
    def is_slow(self) -> bool:
        """Whether it is a hang, or ran out of memory. Either takes seconds to show."""
        return self.check == "alive" and self.symptom != "crash"

    @property
    def is_changed(self) -> bool:
        """Whether the old build ran its case, and did not do the same."""
        return self.standing in ("worse", "incomparable")

    @property
    def rank(self) -> int:
        """How plainly it is a regression."""
        return 1 + self.is_alone if self.standing == "worse" else 0

    def is_like(self, other: "Violation") -> bool:
        return (self.check, self.symptom) == (other.check, other.symptom)

    def explains(self, other: "Violation") -> bool:
        """Whether `other` is the same fault, seen with the same traits or more."""
        return self.is_like(other) and self.traits <= other.traits


Ruling = Held | WeaklyHeld | Narrowed | Violation
