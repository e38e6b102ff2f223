"""What a target refuses or lacks: "admit.keeps-working", if an earlier build took it."""

from collections.abc import Hashable, Iterator

from ....core.constraint import Raw, features
from ....core.contract import KEEPS_WORKING
from ....core.operations import Op
from ....core.violation import CALL_GONE, Observed, Trial, Violation
from ....core.vocabulary.tokens import readable
from ....targets.transcript import Answer, Decoded, Raised, Unsupported
from . import causes
from .context import CaseContext
from .output_causes import essence

_COMPILING = ("new", "new_reshaped")  # an error from another call is for the other judges


def violations(context: CaseContext, answers: list[Answer], minimal: bool) -> Iterator[Violation]:
    """One for each output of a decoding, or for the first of each call in a trace."""
    case, seen = context.case, set[str]()
    for index, (op, answer) in enumerate(zip(case.ops, answers, strict=False)):
        if isinstance(case.constraint, Raw) or not (why := _why(context, op, answer)):
            continue
        if case.decodes:
            output = readable(context.vocabulary.text(op.tokens[:-1]))
            trial = Trial((op,), f"{{}}.allowed == {len(op.tokens)}", on_error=False)
            expected, holds = f"{output} should be allowed, as on the earlier build", "answer"
        elif op.op in seen:
            continue
        else:
            trial = Trial(case.ops[: index + 1], on_error="error")
            expected, holds = f"{op.op} should work, as on the earlier build", 'answer != "error"'
        seen.add(op.op)
        traits = features.of_constraint(case.constraint)
        traits = essence(traits) if minimal else traits
        is_gone = isinstance(answer, Unsupported)
        yield Violation(
            KEEPS_WORKING,
            "declined",
            CALL_GONE if is_gone else "refused",
            causes.of_death((op,)) if is_gone else traits,
            expected,
            f"it is not supported: {why}" if is_gone else f"it is refused: {why}",
            {"answer": trial},
            holds,
            evidence=(Observed(("takes", op)),),
        )


def taken(context: CaseContext, answers: list[Answer]) -> dict[Hashable, int]:
    """The steps of a trace that it did not decline."""
    pairs = zip(context.case.ops, answers, strict=True)
    return {("takes", op): -1 for op, a in pairs if not isinstance(a, Raised | Unsupported)}


def _why(context: CaseContext, op: Op, answer: Answer) -> str | None:
    match answer:
        case Unsupported(reason) if op.op != "sample":  # which needs torch, and a compiler
            return reason
        case Raised(message) if context.case.decodes or op.op in _COMPILING:
            return message
        case Decoded(error=error) if context.profile.is_resource_limit(error):
            return error
    return None
