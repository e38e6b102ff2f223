"""The pytest marks of the suites' tests."""

from typing import get_args

import pytest

from conformance.core.operations import StopIdSource

# Runs a test for each way to pass a backend its stop ids, and once without passing them.
each_stop_id_source = pytest.mark.parametrize("stop_id_source", get_args(StopIdSource))
# Has one value, but must stay: parameters are part of a test's seed, on which baselines depend.
through_validation = pytest.mark.parametrize("validated", [True])


def clauses(*ids: str) -> pytest.MarkDecorator:
    """Marks the clauses whose situations a test sets out to reach."""
    return pytest.mark.clauses(*ids)
