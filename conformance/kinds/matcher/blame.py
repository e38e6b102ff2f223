"""Whose fault a finding on an engine's matcher is: replay its case on the bare library."""

from msgspec.structs import replace

from ...campaign.findings import Counterexample
from ...core.constraint import Choice, Regex
from ...core.constraint.pattern import Either, Text
from ...core.operations import MatcherCase, Op, StopIdSource
from ...core.results import Blame, Side
from ...core.violation import Violation
from ...core.vocabulary.tokens import Tokens
from ...targets import Target
from ...targets.transcript import Raised, Transcript, Unsupported
from .check import check_case
from .cures.traces import reads_further_stop_ids

Attribution = tuple[Side, str]  # who is at fault, and what the bare library does
ONE_STOP_ID: Attribution = "wiring", "takes one stop id, which leaves the others to the engine"
WITHHELD: Attribution = "wiring", "reads every stop id, but the engine gives it only the first"


def play_bare(library: Target, case: MatcherCase) -> tuple[MatcherCase, Transcript]:
    """If the library has no choice constraint, play a choice as a regex, as an engine would."""
    answers = library.play(case, case.ops, patient=True)
    if isinstance(answers, Unsupported) and isinstance(case.constraint, Choice):
        written = Regex(Either(tuple(map(Text, case.constraint.options))))
        return play_bare(library, replace(case, constraint=written))
    return case, answers


def cannot_compile(answer: Raised | Unsupported) -> Attribution:
    why = f" ({answer.reason})" if isinstance(answer, Unsupported) else ""
    return "undecided", f"does not take the constraint as it stands{why}"


def _as_told(case: MatcherCase) -> MatcherCase:
    source: StopIdSource = "default" if case.stop_id_source == "default" else "tokenizer"
    return replace(case, stop_id_source=source)


def on_library(
    library: Target, case: MatcherCase, violation: Violation
) -> tuple[MatcherCase, Violation] | None:
    """The case as the bare library takes it, and the same violation there."""
    case, _ = play_bare(library, _as_told(case))
    alike = filter(
        violation.is_like, check_case(library, case, patient=True, minimal=True).violations
    )
    there = min(alike, key=lambda each: (each.cause != violation.cause, each.weight), default=None)
    return (case, there) if there else None


def _attribute(library: Target, case: MatcherCase, violation: Violation) -> Attribution:
    case, answers = play_bare(library, _as_told(case))
    if isinstance(answers, Raised | Unsupported):
        own = isinstance(answers, Raised) and answers.message in violation.observed
        return ("library", "raises the same error") if own else cannot_compile(answers)
    result = check_case(library, case, patient=True, minimal=True)
    if any(map(violation.is_like, result.violations)):
        return "library", "does the same"
    if result.lacking:
        return "wiring", f"has no part in it ({result.lacking[0]})"
    if library.profile.single_stop_id and case.stop_ids[1:]:
        return ONE_STOP_ID
    return "wiring", "gets it right"


def withholds(engine: Target, stop_ids: Tokens, token: int | None) -> bool:
    """Whether the token is a stop id of which the engine never tells its library."""
    return token in stop_ids[1:] and engine.has_matchers and not reads_further_stop_ids(engine)


def blame(engine: Target, found: Counterexample[MatcherCase]) -> Blame:
    library, case, token = engine.beneath(), found.case, next(iter(found.violation.tokens), None)
    is_told = case.stop_id_source != "default" and not library.profile.single_stop_id
    if is_told and withholds(engine, case.stop_ids, token):
        return as_blame(library, *WITHHELD)
    side, what = _attribute(library, case, found.violation)
    if side == "library" and _never_asks(engine, library, case, found.violation.ops):
        side, what = "wiring", f"{what}, but the engine answers this without asking it"
    return as_blame(library, side, what)


def _never_asks(engine: Target, library: Target, case: MatcherCase, ops: tuple[Op, ...]) -> bool:
    """Whether the engine reads only status flags, so that no fix of the library would reach it.

    Going back could leave those flags wrong, so only a case that does not is asked about.
    """
    is_forward = all(op.op in ("new", "accept") for op in ops[:-1])
    if case.decodes or not (ops[1:] and ops[-1].tokens and is_forward):
        return False
    flags = library.calls_into(library.owner, _as_told(case), (*ops[:-1], Op("flags")))
    called = engine.calls_into(library.owner, case, ops)
    return bool(flags and called and called <= flags)


def as_blame(library: Target, side: Side, what: str) -> Blame:
    name = f"{library.spec.library} {library.profile.version}"
    return Blame(side, name, f"Without the engine, {name} {what}.")
