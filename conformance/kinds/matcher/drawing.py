"""A finding's tokens one by one, with the one that it is about."""

from collections.abc import Sequence

from conformance.core.operations import Case
from conformance.core.results import Piece
from conformance.core.violation import Violation
from conformance.core.vocabulary import Vocabulary
from conformance.targets.transcript import Profile
from .judge.setting import Setting

MOST = 60  # before the offending one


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


def of_matcher(case: Case, violation: Violation, profile: Profile) -> list[Piece]:
    setting = Setting(case, profile)
    given = [token for op in violation.ops for token in op.tokens]
    tokens, offending = violation.drawn or (given, None)
    if violation.tokens:  # a fresh matcher was fed the output, and asked about this one
        asked = violation.ops[-1].tokens
        tokens = [*given[: len(given) - len(asked)], violation.tokens[0]]
        offending = len(tokens) - 1
    elif violation.symptom == "invalid-output":
        doomed = (n for n in range(len(tokens) - 1) if setting.at(tuple(tokens[: n + 1])).illegal)
        offending = next(doomed, offending)
    return pieces(setting.vocabulary, tokens, offending)
