"""`NAME[:VARIANT][==VERSION | @PYTHON]`, and the adapter that NAME stands for."""

import importlib.metadata
import importlib.util
import os
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import InvalidVersion, Version

from ..errors import UsageError
from ..files import folder_named
from .install import ENTRY_POINTS, Recipe

_SPEC = re.compile(r"(?P<name>[\w.-]+)(:(?P<variant>[\w.-]+))?(==(?P<version>.+)|@(?P<where>.+))?")


def adapters() -> dict[str, str]:
    """The adapter module of each target name, which is also its backend's name on PyPI."""
    entries = importlib.metadata.entry_points(group=ENTRY_POINTS)
    return dict(sorted((entry.name, entry.module) for entry in entries))


def installed_version(name: str) -> str | None:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


@dataclass(frozen=True)
class Spec:
    id: str
    name: str
    variant: str | None
    version: str | None
    python: str | None
    adapter: Path
    recipe: Recipe | None = None  # an engine's
    library: str | None = None  # beneath that engine, if that is what this stands for

    @property
    def on_demand(self) -> bool:
        absent = self.recipe and not self.python and not installed_version(self.name)
        return bool(self.version or absent)

    def beneath(self, library: str) -> "Spec":
        """The bare library, in this engine's environment."""
        adapter = _locate(adapters()[library])
        name = f"{library} beneath {self.id}"
        return replace(self, id=name, variant=None, adapter=adapter, library=library)

    @property
    def backend(self) -> str:
        """What stays the same from one release or build to the next."""
        return f"{self.name}:{self.variant}" if self.variant else self.name

    @classmethod
    def parse(cls, text: str) -> "Spec":
        parts = _SPEC.fullmatch(text)
        if not parts:
            raise UsageError(f"target {text!r} is not NAME, NAME==VERSION or NAME@PYTHON")
        name, known = parts["name"].lower().replace("_", "-"), adapters()
        if name not in known:
            raise UsageError(f"unknown target {parts['name']!r}; choose from {', '.join(known)}")
        version = parts["version"] and _version(parts["version"])
        python = parts["where"] and _interpreter(parts["where"])
        adapter = _locate(known[name])
        return cls(text, name, parts["variant"], version, python, adapter, Recipe.of(adapter))


def _version(text: str) -> str:
    try:
        return str(Version(text))
    except InvalidVersion as error:
        raise UsageError(f"{text!r} is not a version") from error


def _interpreter(where: str) -> str:
    folder = folder_named(where)
    found = shutil.which(folder / "bin" / "python" if folder else os.path.expanduser(where))  # noqa: PTH111
    if not found:
        raise UsageError(f"there is no Python interpreter at {where!r}")
    return str(Path(found).absolute())  # resolving the link would leave the virtual environment


def _locate(module: str) -> Path:
    """Without importing it, which would import the backend."""
    try:
        found = importlib.util.find_spec(module)
    except ImportError:
        found = None
    if not found or not found.origin:
        raise UsageError(f"an entry point names the adapter {module}, which is not installed")
    return Path(found.origin)
