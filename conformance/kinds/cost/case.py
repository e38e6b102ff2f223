"""A cost's case: one load, a control that differs from it in one thing, and their widest ratio."""

from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from ...core.constraint import Constraint, describe
from ...core.vocabulary import BYTES, Generated

Measure = Literal["compile", "step", "memory"]
CLAUSES: dict[Measure, str] = {
    "compile": "cost.compile-scales",
    "step": "cost.steps-are-steady",
    "memory": "cost.memory-scales",
}
# Below these, a cost is lost among the adapter's own, and no user would notice it.
FLOORS: dict[Measure, float] = {"compile": 1e-3, "step": 5e-6, "memory": 4 << 20}


class Load(Struct, frozen=True, forbid_unknown_fields=True):
    """A constraint, and the start of an output as texts with their counts, a byte to a token."""

    constraint: Constraint
    output: tuple[tuple[str, Annotated[int, Meta(ge=0, le=100_000)]], ...]
    words: Annotated[int, Meta(ge=1024, le=1 << 18)]  # in the vocabulary, besides the bytes

    @property
    def vocabulary(self) -> Generated:
        return replace(BYTES, filler=self.words)

    @property
    def tokens(self) -> list[int]:
        return list("".join(text * count for text, count in self.output).encode())

    @property
    def expression(self) -> str:
        """The output as Python."""
        terms = (f"{text!r} * {n}" if n > 1 else repr(text) for text, n in self.output if text)
        return " + ".join(terms) or repr("")

    def __str__(self) -> str:
        output = f", along {self.expression}" if self.output else ""
        return f"{describe(self.constraint)}{output}, on {self.vocabulary.size:,} tokens"


class CostCase(Struct, frozen=True, forbid_unknown_fields=True, tag="cost"):
    measure: Measure
    varies: str  # what the control differs in
    subject: Load
    control: Load | None  # or else `meter.yardstick`, where the limit is an earlier build's
    limit: Annotated[float, Meta(gt=0)]

    @property
    def clause(self) -> str:
        return CLAUSES[self.measure] if self.control else "cost.no-slower"
