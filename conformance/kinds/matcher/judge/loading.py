"""A tokenizer's file that a target cannot load, though it loads the same tokens in a plain one."""

from msgspec.structs import replace

from ....core.operations import MatcherCase
from ....core.violation import Trial, Violation
from ....core.vocabulary import Generated

LOADS = "admit.tokenizer-loads"


def shapes(case: MatcherCase) -> tuple[str, ...]:
    return case.vocabulary.shapes if isinstance(case.vocabulary, Generated) else ()


def in_plain_shape(case: MatcherCase) -> MatcherCase:
    return replace(case, vocabulary=replace(case.vocabulary, shapes=()))


def not_loaded(case: MatcherCase, why: str) -> Violation:
    traits = frozenset(f"tokenizer:{each}" for each in shapes(case))
    expected, trials = "the tokenizer should be loaded", {"loaded": Trial(case.ops[:1])}
    return Violation(LOADS, "loads", "not-loaded", traits, expected, why, trials, "loaded")
