"""`nox -s conformance` is the main job. `nox -s tests` and `nox -s lint` check the harness."""

import importlib.metadata
import os
import shutil
import site
from pathlib import Path

import nox

nox.options.sessions = ["conformance"]
nox.options.default_venv_backend = "virtualenv"  # pip, which honours a local CPU build of torch
nox.options.reuse_venv = "yes"

# The baseline describes these releases, and Hypothesis's version decides which cases are drawn.
TORCH = "torch==2.13.0"
BACKENDS = "xgrammar==0.2.9", "llguidance==1.9.1", "outlines-core==0.2.14"
KERNELS = "numba==0.68.1", "mlx[cpu]==0.32.5; sys_platform == 'linux'"
HYPOTHESIS = "hypothesis==6.177.3"
PINS = *BACKENDS, *KERNELS, HYPOTHESIS, "transformers==5.27.1", "pytest-xdist"
# The first has SentencePiece and Tekken tokenizers, and the last three are for the benchmarks.
FOR_TESTS = "mistral-common", "playwright", "psutil", "tree-sitter", "tree-sitter-cpp==0.23.4"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BASELINE = "reports/baseline.json"
ENGINES = (
    *(f"vllm:{backend}" for backend in ("xgrammar", "guidance", "outlines", "auto")),
    *(
        "vllm-rs",
        "vllm-serve",
        "sglang:xgrammar",
        "sglang:llguidance",
        "transformers:xgrammar",
        "llamacpp",
    ),
)


def install_with_backends(session: nox.Session) -> None:
    """Skipped when nothing has changed, since pip takes seconds to find that out."""
    # Compiling only what is imported, and only once, saves minutes.
    session.env["PYTHONDONTWRITEBYTECODE"] = None
    wanted = repr((TORCH, PINS, FOR_TESTS, Path.cwd(), Path("pyproject.toml").read_text()))
    stamp = Path(session.virtualenv.location, "installed.txt")
    if not stamp.exists() or stamp.read_text() != wanted:
        session.install("--no-compile", TORCH)  # first, or xgrammar pulls in the newest
        session.install("--no-compile", "--editable", ".", *PINS, *FOR_TESTS)
        stamp.write_text(wanted)


@nox.session
def conformance(session: nox.Session) -> None:
    """Test the pinned backends against the baseline. Arguments go to `conformance run`."""
    install_with_backends(session)
    options = f"--model={MODEL}", f"--baseline={BASELINE}", f"--jobs={min(os.cpu_count() or 1, 4)}"
    session.run("conformance", "run", *options, *session.posargs)


@nox.session
def engines(session: nox.Session) -> None:
    """Test the newest engines, or each `--target`. Arguments go to `conformance run`."""
    install_with_backends(session)
    chosen = any(argument.startswith("--target") for argument in session.posargs)
    targets = [] if chosen else [f"--target={engine}" for engine in ENGINES]
    options = "--baseline=reports/engines/baseline.json", "--out=reports/latest/engines"
    session.run("conformance", "run", *targets, *options, *session.posargs)


@nox.session
def matrix(session: nox.Session) -> None:
    """Make the published matrix, or go on with it. `-- --help` lists the options."""
    install_with_backends(session)
    session.run("python", "publish/matrix.py", *session.posargs)


@nox.session
def bench(session: nox.Session) -> None:
    """Measure the harness's speed and power. `-- --help` lists the benchmarks."""
    install_with_backends(session)
    session.run("python", "-m", "benchmarks", *session.posargs)


@nox.session
def gpu(session: nox.Session) -> None:
    """Test the kernels on this machine's CUDA GPU. Arguments go to `conformance run`.

    It borrows the packages of the Python that runs nox, since that torch suits the driver, and
    installs only what is missing. Where nothing is, it needs no network.
    """
    (own,) = Path(session.virtualenv.location).glob("lib/python*/site-packages")
    borrowed = (f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages())
    (own / "host.pth").write_text("".join(borrowed))
    if not on_host(TORCH):
        session.install(TORCH)
    missing = [pin for pin in BACKENDS if not on_host(pin)]
    session.install("--no-build-isolation", "--editable", ".", HYPOTHESIS, *missing)
    options = (
        "--suite=kernel",
        "--device=cuda",
        f"--baseline={BASELINE}",
        "--out=reports/latest/gpu",
    )
    session.run("conformance", "run", *options, *session.posargs)


@nox.session
def gpu_kit(session: nox.Session) -> None:
    """Pack what `gpu` needs on a host with no network. `-- --help` lists the options."""
    pins = f"--hypothesis={HYPOTHESIS}", *(f"--backend={pin}" for pin in BACKENDS)
    session.run("python", "publish/gpu_kit.py", *pins, *session.posargs)


def on_host(pin: str) -> bool:
    """In any release."""
    return any(importlib.metadata.distributions(name=pin.partition("==")[0]))


@nox.session
def tests(session: nox.Session) -> None:
    """Test the harness itself. Arguments go to pytest, and `-m slow` runs the long tests."""
    install_with_backends(session)
    session.run("pytest", "--numprocesses=2", "--dist=worksteal", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Run ruff on all code, mypy and import-linter on the source, and actionlint."""
    stubs = "types-jsonschema", "types-psutil", "types-regex"
    tools = "nox", "ruff==0.17.8", "mypy==2.5.0", "import-linter==2.18"
    session.install("--no-compile", "--editable", ".", *tools, *stubs)
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports", "--no-cache")
    if shutil.which("actionlint"):
        session.run("actionlint", external=True)
    else:
        session.warn("actionlint is not on PATH, so the workflows were not checked")
