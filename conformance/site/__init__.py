"""Site."""

from pathlib import Path

from ..results import Results


def build(results: Results, scripts: list[str], out: Path) -> None: ...
