"""The options of `pytest --pyargs conformance.suites`. Every pytest loads this, so it is small."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("conformance", "conformance.suites; defaults are in [tool.conformance]")
    for name in ("target", "against", "model"):
        group.addoption(f"--conformance-{name}", action="append", help="As `run` takes it.")
    for name in ("depth", "baseline", "out"):
        group.addoption(f"--conformance-{name}", help="As `run` takes it.")
    group.addoption("--conformance-seed", type=int, help="As `run` takes it.")
