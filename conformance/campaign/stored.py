"""A stored case, and what replaying one shows."""

from typing import Generic, Literal

from msgspec import UNSET, Struct, UnsetType

from ..core.check_result import CheckResult
from ..core.contract import KEEPS_WORKING, Level
from ..core.errors import NowRefusedError, UnavailableError
from ..core.violation import Violation
from .findings import C


class CaseFile(Struct, Generic[C]):
    """A case on disk, with the clause that it was found to violate."""

    format: Literal[1]
    clause: str
    cause: str
    case: C
    level: Level = "SHOULD"  # the least that counts as its violation
    device: Literal["gpu"] | UnsetType = UNSET  # if a kernel showed it there


def violations_of(clause: str, result: CheckResult, subject: str) -> list[Violation]:
    """A stored case's violations of the clause. With none, the clause was reached and held.

    Raises `UnavailableError` if the case shows neither.
    """
    if violations := [each for each in result.all_violations if each.clause == clause]:
        return violations
    death = result.death and result.death.observed
    skipped = result.skipped and result.skipped.reason
    obstacles = [result.unsupported, skipped, result.timed_out, *result.lacking, death]
    if obstacle := next(filter(None, obstacles), None):
        raise UnavailableError(f"the case cannot run on {subject}: {obstacle}")
    # A case about a refused token may rest on one that only its dialect rules out.
    cut_short = None if clause == "draft.rejection-keeps-state" else result.cut_short
    if clause == KEEPS_WORKING and result.is_answered:
        return []
    if clause in result.held | result.weakly_held and not (result.no_control or cut_short):
        return []
    if refusal := result.no_control or result.refused or cut_short:
        raise NowRefusedError(f"the case is now refused by {subject}: {refusal}")
    others = "".join(f", and violates {each.clause}" for each in result.violations[:1])
    raise UnavailableError(f"the case never reaches {clause} on {subject}{others}")
