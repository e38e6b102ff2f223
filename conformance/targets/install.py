"""Releases installed on demand.

Each release is unpacked alone into a folder of the cache. It runs in one shared environment that
sees the harness's own packages and adds only what those lack, so torch is never installed twice.
"""

import hashlib
import importlib.metadata
import shutil
import site
import subprocess
import sys
import sysconfig
from pathlib import Path

from filelock import FileLock
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ..errors import UsageError
from ..files import cache_dir


def install(name: str, version: str) -> tuple[Path, Path]:
    """The interpreter for this release, and the folder to put first on its path."""
    identity = hashlib.sha256(f"{sys.prefix} {sys.version}".encode()).hexdigest()[:12]
    shared = cache_dir() / "environments" / identity
    python = shared / "bin" / "python"
    platform = f"{sys.implementation.cache_tag}-{sysconfig.get_platform()}"
    release = cache_dir() / "releases" / f"{name}-{version}-{platform}"
    task = f"install {name}=={version}"
    pip = [str(python), "-m", "pip", "install", "--quiet", "--no-input"]
    try:
        shared.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(cache_dir() / "install.lock"):
            visible = _prepare(shared, task)
            if not release.exists():
                # Renamed only when whole, so that an interrupted install is never used.
                draft = release.with_name(release.name + ".partial")
                shutil.rmtree(draft, ignore_errors=True)
                _run(task, *pip, "--no-deps", "--target", str(draft), f"{name}=={version}")
                draft.rename(release)
            if missing := _missing(release, visible):
                _run(task, *pip, *missing)
    except OSError as error:
        raise UsageError(f"cannot {task}: {error}; set CONFORMANCE_CACHE to move it") from error
    return python, release


def _prepare(shared: Path, task: str) -> list[str]:
    """Make the shared environment if need be. Returns the folders of the packages that it sees."""
    ours = site.getsitepackages() + ([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])
    its = sysconfig.get_path("purelib", "venv", {"base": str(shared)})
    link = Path(its, "harness.pth")
    if not link.exists():
        _run(task, sys.executable, "-m", "venv", "--clear", str(shared))
        link.write_text("".join(f"import site; site.addsitedir({path!r})\n" for path in ours))
    return [its, *ours]


def _missing(release: Path, visible: list[str]) -> list[str]:
    """The release's requirements of which no version at all is installed."""
    present = {
        canonicalize_name(package.name or "")
        for package in importlib.metadata.distributions(path=visible)
    }
    requirements = (
        Requirement(line)
        for package in importlib.metadata.distributions(path=[str(release)])
        for line in package.requires or []
    )
    return [
        f"{each.name}{each.specifier}"
        for each in requirements
        if canonicalize_name(each.name) not in present
        and (not each.marker or each.marker.evaluate({"extra": ""}))
    ]


def _run(task: str, *command: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        lines = (done.stdout + done.stderr).strip().splitlines() or [f"status {done.returncode}"]
        errors = [line.removeprefix("ERROR: ") for line in lines if line.startswith("ERROR: ")]
        raise UsageError(f"cannot {task}: {(errors or lines)[-1]}")
