"""`[tool.conformance]`, in the `pyproject.toml` of the current folder."""

import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from ..core.budgets import Depth
from ..core.errors import UsageError
from ..core.files import read_text
from ..worker.kernels import DeviceChoice

FILE = Path("pyproject.toml")


class _Settings(Struct, forbid_unknown_fields=True):
    """Each is named as its flag is."""

    target: str | list[str] | UnsetType = UNSET
    against: str | list[str] | UnsetType = UNSET
    suite: str | list[str] | UnsetType = UNSET
    model: str | list[str] | UnsetType = UNSET
    depth: Depth | UnsetType = UNSET
    seed: int | UnsetType = UNSET
    baseline: str | UnsetType = UNSET
    strict: bool | UnsetType = UNSET
    jobs: Annotated[int, Meta(ge=1)] | UnsetType = UNSET
    device: DeviceChoice | UnsetType = UNSET
    out: str | UnsetType = UNSET


def settings() -> dict[str, Any]:
    """The settings that the file gives."""
    try:
        document = tomllib.loads(read_text(FILE) if FILE.is_file() else "")
        _refuse_near_misses(document)
        tools = document.get("tool")
        table = tools.get("conformance", {}) if isinstance(tools, dict) else {}
        found: dict[str, Any] = msgspec.to_builtins(msgspec.convert(table, _Settings))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{FILE} is not valid TOML: {error}") from error
    except msgspec.ValidationError as error:
        names = ", ".join(_Settings.__struct_fields__)
        raise UsageError(f"{FILE}, [tool.conformance]: {error}; it takes {names}") from error
    lists = "target", "against", "suite", "model"
    several = (name for name in lists if isinstance(found.get(name), str))
    return found | {name: [found[name]] for name in several}


def _refuse_near_misses(document: dict[str, Any]) -> None:
    """A table whose name is almost ours would be ignored, and the run would test something else."""
    for outer, inner in document.items():
        paths = [[outer]]
        if outer.lower() in ("tool", "tools"):
            paths = [[outer, name] for name in inner] if isinstance(inner, dict) else []
        for path in (path for path in paths if path != ["tool", "conformance"]):
            name = path[-1].lower().removeprefix("tool.")
            if get_close_matches(name, ["conformance", "decoding-conformance"], cutoff=0.8):
                raise UsageError(f"{FILE} has [{'.'.join(path)}]; did you mean [tool.conformance]?")
