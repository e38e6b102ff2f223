"""`conformance list`."""

import shutil
from collections.abc import Iterable

from rich.table import Column, Table

from ..core.contract import CLAUSES
from ..report.terminal import console, text
from ..targets.spec import SERVERS, adapters, installed_version


def list_targets() -> None:
    rows = [(name, installed_version(name) or "no", module) for name, module in adapters().items()]
    local = {"llamacpp": "yes" if shutil.which("llama-server") else "no"}
    rows += [(name, local.get(name, ""), f"a server, by {api}") for name, api in SERVERS.items()]
    rows.append(("exec", "", "any program that speaks the worker protocol"))
    _show(("Target", "Installed", "Adapter"), rows)


def list_clauses() -> None:
    rows = [(clause.id, clause.level, clause.requirement) for clause in CLAUSES.values()]
    _show(("Clause", "Level", "Requirement"), rows)


def _show(headings: tuple[str, str, str], rows: Iterable[tuple[str, str, str]]) -> None:
    table = Table(Column(headings[0], no_wrap=True), *headings[1:], box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(text, row))
    console().print(table, end="\n\n")
