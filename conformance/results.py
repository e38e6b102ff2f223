"""The contents of `results.json`. `docs/results.schema.json` is generated from these types."""

from typing import Literal

from msgspec import Struct

from .contract import Level
from .dialect import Dialect
from .transcript import Device

Outcome = Literal["pass", "fail", "unsupported", "timeout", "not-run", "error"]

Support = Literal["enforced", "partial", "ignored", "refused", "unsupported", "not-run"]

Safety = Literal["safe", "unsafe", "refused", "timeout", "unchecked"]

# How an engine's own loop was reached. Without one, a cell is about a matcher or a kernel.
Layer = Literal["engine", "simulated frontend"]

GENERATED = "generated"  # the vocabulary label of the generated pool


class Narrowing(Struct):
    """A field of a target's dialect. `seen` cases had a valid output refused for it alone."""

    field: str
    seen: int
    documented: str | None


class Trouble(Struct, frozen=True):
    """Something that can go wrong for an operator. What is not `serious` is worth knowing."""

    what: str
    serious: bool
    evidence: list[str]
    fix: str


class Answer(Struct, frozen=True):
    """Whether a server is affected. `unchecked` says why some checks gave no result."""

    affected: Literal["yes", "no", "unknown"]
    troubles: list[Trouble]
    unchecked: list[str]


class TargetInfo(Struct):
    """A target that was tested. An engine has `libraries` beneath it, by name and version.

    A server has an `answer`. Its `version` is its build, or else the model that it serves.
    """

    id: str
    version: str
    dialect: Dialect
    narrowings: list[Narrowing]
    notes: list[str]
    libraries: dict[str, str] = {}
    real: str | None = None
    scripted: str | None = None
    answer: Answer | None = None


class Cell(Struct):
    """One clause on one target, and one vocabulary, kernel or layer of an engine.

    `cases` reached the situation it is about. `gpu` names the device, if one ran it.
    """

    target: str
    clause: str
    vocabulary: str | None
    outcome: Outcome
    cases: int
    timeouts: int
    reason: str | None
    kernel: str | None = None
    device: Device = "cpu"
    gpu: str | None = None
    layer: Layer | None = None


Side = Literal["library", "wiring", "undecided"]


class Blame(Struct):
    """Whose fault an engine's finding is, by a replay on the bare `library`."""

    side: Side
    library: str
    reason: str

    def __str__(self) -> str:
        return f"{'Undecided' if self.side == 'undecided' else f'The {self.side}'}. {self.reason}"


class Report(Struct):
    """A finding. `case` and `repro` are paths relative to the results.

    A kernel's has no constraint or stop ids, and its `steps` are the arguments of one call.
    """

    target: str
    clause: str
    level: Level
    cause: str
    in_baseline: bool
    found_by: Literal["search", "baseline"]
    vocabularies: list[str]
    constraint: str | None
    stop_ids: str | None
    steps: list[str]
    expected: str
    observed: str
    needs: list[str]
    witness: str
    remedy: str
    stderr: str
    case: str
    repro: str
    kernel: str | None = None
    device: Device = "cpu"
    gpu: str | None = None
    layer: Layer | None = None
    blame: Blame | None = None

    def subject(self, target: str) -> str:
        if self.layer:
            return f"{target} ({self.layer})"
        return f"{target}, kernel {placed(self)}" if self.kernel else target


def placed(each: Cell | Report) -> str:
    """A kernel's name never goes without where it ran."""
    return f"{each.kernel} ({each.device}{f': {each.gpu}' if each.gpu else ''})"


class Fixed(Struct):
    """A baseline entry whose case no longer violates its clause."""

    target: str
    clause: str
    cause: str
    kernel: str | None = None

    @property
    def subject(self) -> str:
        return f"{self.target}, kernel {self.kernel}" if self.kernel else self.target


class Keyword(Struct):
    """What a target did with a schema keyword or a tag feature.

    `compiled` and `refused` count constraints. `stopped` and `passed` count outputs that only this
    feature rules out.
    """

    target: str
    keyword: str
    support: Support
    compiled: int
    refused: int
    stopped: int
    passed: int


class Agreement(Struct):
    """Two targets' masks in the same states. The three counts are of the bits that differ."""

    targets: list[str]
    vocabulary: str
    states: int
    equal_states: int
    violations: int
    dialect: int
    unexplained: int
    by_field: dict[str, int]
    unexplained_example: str | None


class Counts(Struct):
    """A schema's instances: those that came with it, by their labels, and the generated ones."""

    valid: int = 0
    invalid: int = 0
    valid_rejected: int = 0
    invalid_accepted: int = 0
    generated: int = 0


class Verdict(Struct):
    """One schema of a corpus on one target. `findings` are named by their `case`."""

    schema: str
    target: str
    safety: Safety
    reason: str | None
    findings: list[str]
    instances: Counts


class Problem(Struct):
    """A file of a corpus, or a part of one, that could not be used."""

    path: str
    line: int | None
    message: str


class Results(Struct):
    """What one run of the conformance suite found."""

    format: Literal[1]
    complete: bool
    depth: str
    seed: int
    targets: list[TargetInfo]
    cells: list[Cell]
    findings: list[Report]
    fixed: list[Fixed] = []
    keywords: list[Keyword] = []
    agreement: list[Agreement] = []
    schemas: list[Verdict] = []
    problems: list[Problem] = []

    def new_violations(self) -> list[Report]:
        return [each for each in self.findings if each.level == "MUST" and not each.in_baseline]

    def no_verdict(self) -> str | None:
        """Why these results can neither pass nor fail a gate."""
        if not self.complete:
            return "the run was interrupted"
        for cell in self.cells:
            if cell.outcome == "error":
                return f"error on {cell.target}: {cell.reason}"
        if self.depth == "corpus":
            unusable = self.problems and not self.new_violations()
            return "some of the input could not be used" if unusable else None
        for target in self.targets:
            cells = [cell for cell in self.cells if cell.target == target.id]
            if not any(cell.outcome in ("pass", "fail") for cell in cells):
                return f"nothing ran on {target.id}: {cells[0].reason}"
        return None
