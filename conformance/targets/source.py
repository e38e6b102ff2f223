"""An adapter's source, read without importing it and so the backend."""

import ast
from collections.abc import Iterator
from pathlib import Path


def statements_of(path: Path, seen: set[Path] | None = None) -> Iterator[tuple[ast.stmt, str]]:
    """Each with its text. In place of `from .sibling import ...` come those of that module."""
    seen = {path} if seen is None else seen
    source = path.read_text(encoding="utf-8")
    lines = source.split("\n")
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom) and node.level == 1 and node.module:
            if (sibling := path.with_name(f"{node.module}.py")) not in seen and sibling.exists():
                seen.add(sibling)
                yield from statements_of(sibling, seen)
        else:
            first = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
            yield node, "\n".join(lines[first - 1 : node.end_lineno])
