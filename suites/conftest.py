"""For `pytest --pyargs conformance.suites`. `conformance run` does not load this."""

import pytest

from conformance.runner.standalone import register


def pytest_configure(config: pytest.Config) -> None:
    register(config)
