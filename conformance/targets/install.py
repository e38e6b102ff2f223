"""Releases installed on demand.

Each release is unpacked alone into a folder of the cache. It runs in an environment that sees the
harness's own packages and adds only what those lack, so torch is never installed twice. Libraries
share one such environment, and each engine has its own.
"""

import ast
import hashlib
import importlib.metadata
import shutil
import site
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from ..core.errors import UsageError
from ..core.files import cache_dir
from .source import statements_of

ENTRY_POINTS = "conformance.adapters"
PLATFORM = f"{sys.implementation.cache_tag}-{sysconfig.get_platform()}"


class Recipe(NamedTuple):
    """What an engine needs without a GPU, in place of what its wheel asks for."""

    requires: tuple[str, ...]
    alone: tuple[str, ...]  # without their own requirements
    distribution: str | None  # on the index, if that is not the target's name

    @classmethod
    def of(cls, adapter: Path) -> "Recipe | None":
        """The adapter's `ENVIRONMENT`, read without importing the engine."""
        for node, _ in statements_of(adapter):
            match node:
                case ast.Assign([ast.Name("ENVIRONMENT")], value):
                    given = ast.literal_eval(value)
                    requires, alone = (" ".join(given.get(k, [])).split() for k in cls._fields[:2])
                    return cls(tuple(requires), tuple(alone), given.get("distribution"))
        return None


def install(name: str, version: str | None, recipe: Recipe | None = None) -> tuple[Path, Path]:
    """The interpreter for this release, or the newest, and the folder to put first on its path."""
    shared = _environment(recipe)
    python = shared / "bin" / "python"
    task = f"install {name}=={version}" if version else f"install {name}"
    pip = [str(python), "-m", "pip", "install", "--quiet", "--no-input"]
    # Little of an engine is ever imported, so compiling it all would take a minute for nothing.
    pip += ["--no-compile"] if recipe else []
    try:
        shared.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(cache_dir() / "install.lock"):
            visible = _prepare(shared, task)
            if recipe and not (stamp := shared / "recipe.txt").exists():
                _run(task, *pip, *recipe.requires, _this_torch(task))
                for requirement in recipe.alone:
                    _run(task, *pip, "--no-deps", requirement)
                stamp.write_text(repr(recipe))
            version = version or _newest(name)
            release = _folder(name, version)
            if not release.exists():
                # Renamed only when whole, so that an interrupted install is never used.
                draft = release.with_name(release.name + ".partial")
                shutil.rmtree(draft, ignore_errors=True)
                alone = *pip, "--no-deps", "--target", str(draft)
                wheel_only = ["--only-binary=:all:"] if recipe else []
                _run(task, *alone, *wheel_only, f"{name}=={version}")
                if recipe and (others := _pinned_otherwise(draft, visible)):
                    _run(task, *alone, *others)
                draft.rename(release)
            if not recipe and (missing := _missing(release, visible)):
                _run(task, *pip, *missing)
    except OSError as error:
        raise UsageError(f"cannot {task}: {error}; set CONFORMANCE_CACHE to move it") from error
    return python, release


def _environment(recipe: Recipe | None) -> Path:
    identity = f"{sys.prefix} {sys.version}{f' {recipe[:2]}' if recipe else ''}"
    return cache_dir() / "environments" / hashlib.sha256(identity.encode()).hexdigest()[:12]


def _folder(name: str, version: str) -> Path:
    return cache_dir() / "releases" / f"{name}-{version}-{PLATFORM}"


def is_cached(name: str, version: str) -> bool:
    return _folder(name, version).exists()


def _this_torch(task: str) -> str:
    try:
        return f"torch=={importlib.metadata.version('torch')}"
    except importlib.metadata.PackageNotFoundError as error:
        remedy = "install torch first, as pip would otherwise bring gigabytes of CUDA packages"
        raise UsageError(f"cannot {task}: {remedy}") from error


def releases(name: str) -> list[Version]:
    """The releases on the index, the oldest first."""
    task = f"list the releases of {name}"
    shared = _environment(None)  # which has pip, as the harness's own may not
    try:
        _prepare(shared, task)
    except OSError as error:
        raise UsageError(f"cannot {task}: {error}; set CONFORMANCE_CACHE to move it") from error
    listing = _run(task, str(shared / "bin" / "python"), "-m", "pip", "index", "versions", name)
    return sorted(map(Version, listing.partition("versions: ")[2].partition("\n")[0].split(", ")))


def _newest(name: str) -> str:
    """The newest version on the index, or else in the cache."""
    try:
        return str(releases(name)[-1])
    except UsageError:
        folders = (cache_dir() / "releases").glob(f"{name}-[0-9]*-{PLATFORM}")
        cached = [folder.name[len(name) + 1 : -len(PLATFORM) - 1] for folder in folders]
        if not cached:
            raise
        return max(cached, key=Version)


def _prepare(shared: Path, task: str) -> list[str]:
    """Make the shared environment if need be. Returns the folders of the packages that it sees."""
    ours = site.getsitepackages() + ([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])
    its = sysconfig.get_path("purelib", "venv", {"base": str(shared)})
    link = Path(its, "harness.pth")
    shared.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(shared.with_suffix(".lock")):
        if not link.exists():
            _run(task, sys.executable, "-m", "venv", "--clear", str(shared))
            link.write_text("".join(f"import site; site.addsitedir({path!r})\n" for path in ours))
    return [its, *ours]


def _versions(visible: list[str]) -> dict[str, str]:
    packages = reversed(list(importlib.metadata.distributions(path=visible)))  # the first counts
    return {canonicalize_name(package.name or ""): package.version for package in packages}


def _requirements(release: Path) -> Iterator[Requirement]:
    for package in importlib.metadata.distributions(path=[str(release)]):
        for each in map(Requirement, package.requires or []):
            if not each.marker or each.marker.evaluate({"extra": ""}):
                each.name, each.marker, each.extras = canonicalize_name(each.name), None, set()
                yield each


def _missing(release: Path, visible: list[str]) -> list[str]:
    """The release's requirements of which no version at all is installed."""
    present = _versions(visible)
    return [str(each) for each in _requirements(release) if each.name not in present]


def _pinned_otherwise(release: Path, visible: list[str]) -> list[str]:
    """The libraries of which this release wants another version than the recipe has."""
    present = _versions(visible)
    libraries = {entry.name for entry in importlib.metadata.entry_points(group=ENTRY_POINTS)}
    return [
        str(each)
        for each in _requirements(release)
        if each.name in libraries & present.keys() and present[each.name] not in each.specifier
    ]


def _run(task: str, *command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        lines = (done.stdout + done.stderr).strip().splitlines() or [f"status {done.returncode}"]
        errors = [line.removeprefix("ERROR: ") for line in lines if line.startswith("ERROR: ")]
        raise UsageError(f"cannot {task}: {(errors or lines)[-1]}")
    return done.stdout
