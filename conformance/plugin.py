"""Runs the suites under pytest: each test once for each vocabulary and target."""

import os
from collections.abc import Callable, Iterator
from importlib.resources import files
from typing import Any
from unittest import mock

import pytest

from .contract import family
from .errors import HarnessError
from .generate.vocabularies import Entry
from .results import GENERATED
from .search import Search
from .search.cases import Cases
from .search.inquiry import Inquiry
from .search.tally import Tally

# Constraints for each test. Budgets count cases, not seconds, so a slow machine finds the same.
BUDGETS = {"quick": 5, "standard": 40, "deep": 1000}
# For the families that decode, whose faults lie in the constraint and not in the operations.
DECODING_BUDGETS = {"quick": 4, "standard": 64, "deep": 1000}
MODEL_SHARE = 1 / 16  # a real tokenizer's cases are far slower


class Suites:
    def __init__(
        self,
        inquiries: list[Inquiry],
        vocabularies: dict[str, list[Entry]],
        depth: str,
        seed: int,
        progress: Callable[[int, int, str], None],
    ) -> None:
        self._inquiries = inquiries
        self._vocabularies = vocabularies
        self._depth = depth
        self._seed = seed
        self._progress = progress
        self._shared: tuple[object, dict[str, list[Any]]] = None, {}
        self._done = 0
        self._broken: list[str] = []

    def run(self) -> bool:
        """Returns whether it ran to the end. The user's own pytest set-up plays no part."""
        folder = str(files("conformance.suites"))
        arguments = ["-c", os.devnull, "--rootdir", folder, "--noconftest", "--assert=plain"]
        arguments += ["-s", "-p", "no:terminal", "-p", "no:cacheprovider", "-p", "no:faulthandler"]
        arguments += ["-p", "no:unraisableexception"]  # which collects garbage for seconds
        environment = {
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_ADDOPTS": "",
            "PYTEST_PLUGINS": "",
        }
        with mock.patch.dict(os.environ, environment):
            status = pytest.main([*arguments, "--import-mode=importlib", folder], plugins=[self])
        if self._broken or status > pytest.ExitCode.INTERRUPTED:
            raise HarnessError(f"pytest could not run the suites: {self._broken or status}")
        return status != pytest.ExitCode.INTERRUPTED

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "clauses(*ids): the clauses that a test aims at")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._broken += [report.longreprtext] if report.failed else []

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        pairs = [(label, inquiry) for label in self._vocabularies for inquiry in self._inquiries]
        ids = [f"{label}-{inquiry.target.spec.id}" for label, inquiry in pairs]
        metafunc.parametrize("search", pairs, ids=ids, indirect=True)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Generated vocabularies first, since their findings are smaller; and a test's targets
        together, since they share its cases.
        """
        families, labels = self._inquiries[0].families, list(self._vocabularies)
        items[:] = [item for item in items if family(_clauses(item)[0]) in families]
        items.sort(key=lambda item: families.index(family(_clauses(item)[0])))
        tests = list(dict.fromkeys(map(_name, items)))
        items.sort(key=lambda item: (labels.index(_subject(item)[0]), tests.index(_name(item))))
        for item in items:
            for tally in _tallies(item):
                tally.pending += 1

    @pytest.fixture
    def search(self, request: pytest.FixtureRequest) -> Iterator[Search]:
        label, inquiry = request.param
        total = len(request.session.items)
        self._progress(
            self._done, total, f"{_clauses(request.node)[0]} on {inquiry.target.spec.id}"
        )
        name = f"{self._seed} {_name(request.node)}"
        if self._shared[0] != (name, label):  # the last test's cases go
            self._shared = (name, label), {}
        decodes = family(_clauses(request.node)[0]) in ("mask", "admit")
        budget = (DECODING_BUDGETS if decodes else BUDGETS)[self._depth]
        budget = budget if label == GENERATED else round(budget * MODEL_SHARE)
        if decodes and not budget:
            self._done += 1
            pytest.skip("at this depth it is checked on the generated vocabularies")
        cases = Cases(self._vocabularies[label], budget, name, self._shared[1])
        earlier = self._inquiries[: self._inquiries.index(inquiry)]
        yield Search(inquiry, _clauses(request.node), label, cases, earlier)
        self._done += 1

    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        error = call.excinfo.value if call.excinfo else None
        for tally in _tallies(item):
            tally.pending -= call.when == "call" or (call.when == "setup" and bool(error))
            if isinstance(error, pytest.skip.Exception):
                tally.obstacles.append(("not-run", str(error)))
            elif isinstance(error, HarnessError):
                tally.error = str(error)
            elif isinstance(error, Exception):  # a failed test is an outcome, not an Exception
                assert call.excinfo
                where = call.excinfo.traceback[-1]
                tally.error = f"{error!r} in {where.name}, line {where.lineno + 1}"


def _parameters(item: pytest.Item) -> dict[str, Any]:
    assert isinstance(item, pytest.Function)
    return item.callspec.params


def _subject(item: pytest.Item) -> tuple[str, Inquiry]:
    label, inquiry = _parameters(item)["search"]
    return label, inquiry


def _name(item: pytest.Item) -> str:
    """The same for every target, vocabulary and installation."""
    own = [value for name, value in _parameters(item).items() if name != "search"]
    return f"{item.name.partition('[')[0]}{own}"


def _clauses(item: pytest.Item) -> tuple[str, ...]:
    return next(item.iter_markers("clauses")).args


def _tallies(item: pytest.Item) -> list[Tally]:
    label, inquiry = _subject(item)
    return [inquiry.tallies[clause, label] for clause in _clauses(item)]
