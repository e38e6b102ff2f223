"""xgrammar's own Python tests that need no hub, as its release job runs them.

It is also the pytest plugin that notes, or chooses, the tests that each mutant matters to.
"""

import json
import os
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

from conformance.targets.worker import COUNTERS
from conformance.worker.portable import cap_memory

from .build import sdist, take_counters

MEMORY = 4 << 30
SURVEY, CHOSEN = "SURVEY_TO", "CHOSEN_TESTS"  # each names a file

_reached: dict[str, list[int]] = {}
_seconds: dict[str, float] = {}  # of those that passed


def run(
    python: Path, environment: dict[str, str], more: Sequence[str] = (), seconds: float = 7200
) -> int:
    command = python, "-m", "pytest", "-p", __name__, "-m", "not hf_token_required"
    offline = {"XGRAMMAR_TEST_OFFLINE": "1", "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    plain = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": str(Path.cwd())}
    done = subprocess.run(
        [*command, "-p", "no:cacheprovider", "--tb=no", *(more or ["tests/python"])],
        cwd=sdist(),
        env=os.environ | offline | plain | environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        timeout=seconds,
    )
    return done.returncode


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    cap_memory(MEMORY)
    if CHOSEN in os.environ:
        by_name = {item.nodeid: item for item in items}
        items[:] = [by_name[name] for name in json.loads(Path(os.environ[CHOSEN]).read_text())]
    if SURVEY in os.environ:
        _reached[""] = take_counters(Path(os.environ[COUNTERS]))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Iterator[None]:
    yield
    if SURVEY in os.environ:
        _reached[item.nodeid] = take_counters(Path(os.environ[COUNTERS]))


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.when == "call" and report.passed:
        _seconds[report.nodeid] = report.duration


def pytest_sessionfinish() -> None:
    """What is reached while the tests are imported may matter to any of them."""
    if SURVEY in os.environ:
        tests = {name: (_seconds[name], _reached[name] + _reached[""]) for name in _seconds}
        Path(os.environ[SURVEY]).write_text(json.dumps(tests))
