"""Runs the suites under pytest: each test once for each part of a target that it is about."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from typing import Any
from unittest import mock

import pytest

from conformance.campaign.counts import Obstacle, Tally
from conformance.campaign.ledger import Label, Ledger
from conformance.core import budgets
from conformance.core.contract import FAMILIES, family
from conformance.core.errors import HarnessError, UnavailableError, UsageError
from conformance.core.results import GENERATED
from conformance.kinds.engine.scenario_executor import ScenarioInquiry
from conformance.kinds.engine.search import EngineSearch
from conformance.kinds.engine.server.executor import ServerInquiry
from conformance.kinds.engine.server.risk import AT_RISK
from conformance.kinds.kernel.search import KernelSearch
from conformance.kinds.matcher.generate.cases import Cases
from conformance.kinds.matcher.search import Search
from conformance.targets.starting import Progress
from .lineup import Lineup
from .rig import Rig

FIXTURES = ("search", "engine", "server", "kernel")

Subject = tuple[Label, Ledger[Any]]


class NothingReached(pytest.skip.Exception):  # type: ignore[misc,name-defined]
    """A skip whose reason the tallies have already."""


@dataclass(eq=False)
class Suites:
    rig: Rig
    progress: Progress

    def __post_init__(self) -> None:
        self._depth, self._vocabularies = self.rig.options.depth, self.rig.vocabularies
        self._shared: tuple[object, dict[str, list[Any]]] = None, {}
        self._calls: dict[str, dict[str, list[Any]]] = defaultdict(dict)  # by test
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
        nothing = pytest.ExitCode.NO_TESTS_COLLECTED  # the cells then say why
        if self._broken or (status > pytest.ExitCode.INTERRUPTED and status != nothing):
            raise HarnessError(f"pytest could not run the suites: {self._broken or status}")
        return status != pytest.ExitCode.INTERRUPTED

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "clauses(*ids): the clauses that a test aims at")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._broken += [report.longreprtext] if report.failed else []

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if not metafunc.definition.get_closest_marker("clauses"):
            return
        (fixture,) = set(FIXTURES).intersection(metafunc.fixturenames)
        tested = family(clauses_of(metafunc.definition)[0])
        lineups = [each for each in self.rig.lineups if tested in each.tested]
        matchers = [each for lineup in lineups for each in lineup.matchers if each.families]
        subjects: dict[str, list[Subject]] = {
            "search": [(label, each) for label in self._vocabularies for each in matchers],
            "engine": [(None, e) for lineup in lineups for e in (*lineup.engines, *lineup.servers)],
            "server": [(None, each) for lineup in lineups for each in lineup.servers],
            "kernel": [(None, each) for lineup in lineups for each in lineup.kernels],
        }
        ids = [f"{label or each.kernel_name}-{each.spec.id}" for label, each in subjects[fixture]]
        metafunc.parametrize(fixture, subjects[fixture], ids=ids, indirect=True)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Generated vocabularies first, since their findings are smaller; and a test's targets
        together, since they share its cases. Kernels come last, once their workers are warm, and
        one at a time, so that a crash in one does not cost another its compiled graphs.
        """
        others = [item for item in items if not is_ours(item)]
        items[:] = [item for item in items if is_ours(item) and _is_wanted(item)]
        items.sort(key=lambda item: FAMILIES.index(family(clauses_of(item)[0])))
        tests = list(dict.fromkeys(map(_name, items)))
        kernels = [each for lineup in self.rig.lineups for each in lineup.kernels]
        groups: list[object] = [*self._vocabularies, "engine", *kernels]

        def place(item: pytest.Item) -> tuple[int, bool, int]:
            label, inquiry = subject_of(item)
            may_end_it = isinstance(inquiry, ServerInquiry) and clauses_of(item)[0] in AT_RISK
            return groups.index(label or inquiry), may_end_it, tests.index(_name(item))

        items.sort(key=place)
        for item in items:
            for tally in tallies_of(item):
                tally.aimed_at, tally.pending = True, tally.pending + 1
        items += others

    @pytest.fixture
    def search(self, request: pytest.FixtureRequest) -> Search:
        label, inquiry = request.param
        name = self._begin(request)
        tested, wrapper = family(clauses_of(request.node)[0]), bool(inquiry.target.profile.engine)
        budget, standard = (
            budgets.of_matchers(tested, depth, wrapper, model=label != GENERATED)
            for depth in (self._depth, "standard")
        )
        if tested in budgets.DECODING and not budget:
            pytest.skip("at this depth it is checked on the generated vocabularies")
        made = self._made(name, label, budget, standard)
        cases = Cases(self._vocabularies[label], budget, name, made, standard)
        matchers = self.lineup_of(inquiry).matchers
        earlier = [each for each in matchers[: matchers.index(inquiry)] if each.families]
        return Search(inquiry, clauses_of(request.node), label, cases, earlier)

    @pytest.fixture
    def engine(self, request: pytest.FixtureRequest) -> EngineSearch:
        """In process, or behind a server."""
        return self._scenarios(request)

    @pytest.fixture
    def server(self, request: pytest.FixtureRequest) -> EngineSearch:
        return self._scenarios(request)

    def _scenarios(self, request: pytest.FixtureRequest) -> EngineSearch:
        (_, inquiry), name = subject_of(request.node), self._begin(request)
        assert isinstance(inquiry, ScenarioInquiry)
        cases = Cases([], budgets.OF_ENGINES[self._depth], name, self._made(name))
        if not isinstance(inquiry, ServerInquiry):  # whose requests are counted
            cases.standard_budget = budgets.OF_ENGINES["standard"]
        return EngineSearch(inquiry, clauses_of(request.node), cases)

    @pytest.fixture
    def kernel(self, request: pytest.FixtureRequest) -> KernelSearch:
        _, inquiry = request.param
        try:
            name = self._begin(request, inquiry.kernel.prepare)
        except UnavailableError as error:
            if inquiry.kernel.is_optional:
                pytest.skip(str(error))
            for tally in tallies_of(request.node):
                tally.inconclusive = Obstacle("not-run", str(error), "machine")
            pytest.fail(f"No verdict: {error}", pytrace=False)
        by_depth = budgets.OF_KERNELS
        cases = Cases([], by_depth[self._depth], name, self._calls[name], by_depth["standard"])
        libraries = [each for each in self.lineup_of(inquiry).matchers if each.target.has_matchers]
        return KernelSearch(inquiry, clauses_of(request.node), cases, libraries, self._vocabularies)

    def lineup_of(self, inquiry: Ledger[Any]) -> Lineup:
        return next(each for each in self.rig.lineups if inquiry in each.everything)

    def _made(self, *test: object) -> dict[str, list[Any]]:
        """The cases that a test's targets share. The last test's go."""
        if self._shared[0] != test:
            self._shared = test, {}
        return self._shared[1]

    def _begin(
        self, request: pytest.FixtureRequest, prepare: Callable[[], None] = lambda: None
    ) -> str:
        """Reports progress, and returns the test's seed."""
        _, inquiry = request.param
        subject = " ".join(filter(None, [inquiry.spec.id, inquiry.kernel_name]))
        doing = f"{clauses_of(request.node)[0]} on {subject}"
        self.progress(self._done, len(request.session.items), doing)
        self._done += 1
        prepare()
        self.rig.known.tell(inquiry)
        return f"{self.rig.options.seed} {_name(request.node)}"

    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        error = call.excinfo.value if call.excinfo else None
        for tally in tallies_of(item) if is_ours(item) else ():
            tally.pending -= call.when == "call" or (call.when == "setup" and bool(error))
            if isinstance(error, NothingReached):
                continue
            if isinstance(error, pytest.skip.Exception):
                tally.obstacles.append(Obstacle("not-run", str(error)))
            elif isinstance(error, HarnessError | UsageError):
                tally.error = str(error)
            elif isinstance(error, Exception):  # a failed test is an outcome, not an Exception
                assert call.excinfo
                where = call.excinfo.traceback[-1]
                tally.error = f"{error!r} in {where.name}, line {where.lineno + 1}"


def is_ours(item: pytest.Item) -> bool:
    return item.get_closest_marker("clauses") is not None


def _parameters(item: pytest.Item) -> dict[str, Any]:
    assert isinstance(item, pytest.Function)
    return item.callspec.params


def subject_of(item: pytest.Item) -> Subject:
    parameters = _parameters(item)
    label, inquiry = next(parameters[name] for name in FIXTURES if name in parameters)
    return "engine" if isinstance(inquiry, ScenarioInquiry) else label, inquiry


def _is_wanted(item: pytest.Item) -> bool:
    """pytest makes one item, with no subject, of a test that has none."""
    return any(isinstance(_parameters(item).get(name), tuple) for name in FIXTURES)


def _name(item: pytest.Item) -> str:
    """The same for every target, vocabulary and installation."""
    own = [value for name, value in _parameters(item).items() if name not in FIXTURES]
    return f"{item.name.partition('[')[0]}{own}"


def clauses_of(item: pytest.Item) -> tuple[str, ...]:
    return next(item.iter_markers("clauses")).args


def tallies_of(item: pytest.Item) -> list[Tally]:
    label, inquiry = subject_of(item)
    return [inquiry.tallies[clause, label] for clause in clauses_of(item)]
