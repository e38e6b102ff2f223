"""What a stored case has to satisfy, beyond the types in `core/operations.py`."""

from conformance.core import vocabulary
from conformance.core.constraint import named_tokens, schemas_in
from conformance.core.errors import UsageError
from conformance.core.operations import MatcherCase
from conformance.core.vocabulary import Generated
from conformance.oracle.validators.schemas import check_schema

MAX_SIZE = 2000  # operations and tokens; the checks on fresh matchers grow with its square
MAX_DECODED = 200_000


def validate(case: MatcherCase, clause: str) -> None:
    limit = MAX_DECODED if case.decodes else MAX_SIZE
    if sum(1 + len(op.tokens) for op in case.ops) > limit:
        raise UsageError(f"the case has more than the limit of {limit:,} operations and tokens")
    if not case.ops and clause != "state.answers-in-time":
        raise UsageError("the case has no operations")
    for schema in schemas_in(case.constraint):
        check_schema(schema)
    if isinstance(case.vocabulary, Generated):
        check_ids(case)


def check_ids(case: MatcherCase) -> None:
    size = vocabulary.load(case.vocabulary).size
    if not all(0 <= token < size for token in case.stop_ids):
        raise UsageError(f"the case has a stop id outside its vocabulary of {size}")
    decoded = [token for op in case.ops if case.decodes for token in op.tokens]
    if not all(0 <= token < size for token in (*decoded, *named_tokens(case.constraint))):
        raise UsageError(f"the case names a token outside its vocabulary of {size}")
