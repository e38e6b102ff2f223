"""The pytest marks of the suites' tests."""

from typing import get_args

import pytest

from conformance.core.operations import StopIdSource

# Runs a test for each way to tell a backend its stop ids, and for not telling it.
each_stop_id_source = pytest.mark.parametrize("stop_id_source", get_args(StopIdSource))
# A test's parameters are part of its seed, and so decide the cases that stored baselines cover.
through_validation = pytest.mark.parametrize("validated", [True])


def clauses(*ids: str) -> pytest.MarkDecorator:
    """Marks the clauses whose situations a test sets out to reach."""
    return pytest.mark.clauses(*ids)
