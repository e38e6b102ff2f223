import shutil
from contextlib import ExitStack, closing

import pytest
from hypothesis import settings
from support import BACKENDS

from conformance.kinds.engine.server.target import HOW_TO_GET
from conformance.targets import Spec, Target
from conformance.targets.http.tiny_server import llama_server
from conformance.targets.kernel import KernelWorker

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture
def start(monkeypatch):
    """Starts a target by its name on the command line."""
    monkeypatch.setenv("PYTHONPATH", str(BACKENDS))
    with ExitStack() as workers:

        def start(name, sampling=False):
            target = workers.enter_context(closing(Target(Spec.parse(name), sampling)))
            target.connect()
            return target

        yield start


@pytest.fixture
def start_kernel(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(BACKENDS))
    with ExitStack() as workers:

        def start_kernel(target, name):
            worker = workers.enter_context(closing(KernelWorker(Spec.parse(target), "cpu", name)))
            return worker.kernel(name)

        yield start_kernel


@pytest.fixture(scope="session")
def needs_llama():
    if not shutil.which("llama-server"):
        pytest.skip(f"llama-server is not on PATH; {HOW_TO_GET}")


@pytest.fixture(scope="module")
def llama(needs_llama):
    """The URL of a real server, which no test may take down."""
    with llama_server() as (url, _, _):
        yield url
