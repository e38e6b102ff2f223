"""What is the same in the finding of every kind of case."""

from collections.abc import Callable, Sequence
from typing import Any

from ..core.contract import CLAUSES
from ..core.results import Finding, Piece
from ..core.text import shortened
from ..core.vocabulary import Vocabulary
from .findings import Counterexample, RootCause
from .interfaces import Part

MOST = 60  # before the offending one


def new_finding(
    target: str, part: Part, found: Counterexample[Any], meaning: Callable[[str], str]
) -> Finding:
    """The kind then fills in the constraint, stop ids and steps. `meaning` explains a trait."""
    violation, root = found.violation, found.root_cause or RootCause("", "")
    excuse = f" Here it is a SHOULD, as {violation.excuse}." if violation.excuse else ""
    return Finding(
        target=target,
        clause=violation.clause,
        level=violation.level,
        cause=violation.cause,
        in_baseline=found.in_baseline,
        found_by="search" if found.first_seen else "baseline",
        vocabularies=found.vocabularies,
        constraint=None,
        stop_ids=None,
        steps=[],
        expected=shortened(violation.expected),
        observed=shortened(violation.observed),
        needs=[meaning(trait) for trait in sorted(violation.traits)],
        witness=shortened(found.witness),
        remedy=CLAUSES[violation.clause].remedy + excuse,
        stderr=root.warning or violation.stderr,
        case="",
        repro="",
        **part._asdict(),
        blame=found.blame,
        check=violation.check,
        first_seen=found.first_seen,
        standing=violation.standing,
        title=root.title,
        impact=violation.impact,
        fault=root.fault,
        cure=root.cure,
    )


def pieces(words: Vocabulary, tokens: Sequence[int], offending: int | None) -> list[Piece]:
    start = max((len(tokens) if offending is None else offending) - MOST, 0)
    return [
        Piece(
            token,
            words.text([token]).decode(errors="backslashreplace"),
            words.kind(token),
            n == offending,
        )
        for n, token in list(enumerate(tokens))[start : start + 2 * MOST]
    ]
