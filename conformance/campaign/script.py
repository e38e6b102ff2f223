"""Assembling a finding's standalone script, which imports only the backend."""

import ast
import sys
import textwrap
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from ..core.results import Finding
from ..core.templates import render
from ..core.text import printable
from .excerpt import excerpt, names_in

# Not the whole standard library, since a variable may share a name with a module, as `token` does.
_FOR_SHORT_SCRIPTS = {
    "contextlib",
    "itertools",
    "json",
    "multiprocessing",
    "os",
    "pickle",
    "sys",
    "types",
}


EXIT_STATUS = (
    "sys.excepthook = lambda kind, *rest: "
    "(sys.__excepthook__(kind, *rest), sys.exit(1 if kind is AssertionError else 2))"
)


def short_script(title: str, imports: list[str], body: list[str]) -> str:
    """A script whose `body` ends in an assertion. It gets the standard modules that it names."""
    used = {"sys"}.union(*map(names_in, ast.parse("\n".join(body)).body))
    standard = ", ".join(sorted(used & _FOR_SHORT_SCRIPTS))
    statuses = "# Exits 1 while the fault is there, 0 once it is fixed, and 2 if it cannot run."
    head = [f"# {printable(title)}", statuses, f"import {standard}", EXIT_STATUS, *sorted(imports)]
    return "\n".join([*head, "", *body, ""])


def assemble(
    release: str, finding: Finding, body: str, files: list[Path], request: Sequence[str] = ()
) -> str:
    """A script of `body`, and of the definitions that it needs from `files`, the adapter first.

    An engine's script begins with the `request` that its users would send.
    """
    used = {"sys"}.union(*map(names_in, ast.parse(body).body))
    excerpts = [excerpt(path, used) for path in files]
    standard = [f"import {name}" for name in sorted(used & sys.stdlib_module_names)]
    theirs = [line for lines, _ in excerpts for line in lines]
    imports = sorted(_merged([*standard, *theirs]), key=_import_order)
    return render(
        "campaign/script.py.jinja",
        header=_header(release, finding, request),
        imports=[list(group) for _, group in groupby(imports, lambda line: _import_order(line)[0])],
        adapter=excerpts[0][1],
        helpers=[each for _, definitions in excerpts[1:] for each in definitions],
        body=body,
        used=used,
    )


def _merged(imports: list[str]) -> set[str]:
    """The imports, with one line for each module that names are taken from."""
    names: dict[str, set[str]] = {}
    for line in imports:
        module, _, listed = line.rpartition("import ")
        names.setdefault(module or line, set()).update(listed.split(", "))
    return {
        f"{key}import {', '.join(sorted(each))}" if key.startswith("from ") else key
        for key, each in names.items()
    }


def _import_order(line: str) -> tuple[bool, bool, str]:
    keyword, module = line.split()[:2]
    return module.partition(".")[0] not in sys.stdlib_module_names, keyword == "from", module


def _header(release: str, finding: Finding, request: Sequence[str]) -> list[str]:
    """The finding as comment lines, out of which no text can break."""
    setting = [f"Constraint: {finding.constraint}", f"Stop ids:   {finding.stop_ids}"]
    paragraphs = [
        f"{finding.subject(release)} violates {finding.clause} ({finding.level}).",
        "",
        *([f"Argument:   {step}" for step in finding.steps] if finding.kernel else setting),
        *(f"Step:       {step}" for step in finding.steps if finding.layer),
        f"Expected:   {finding.expected}",
        f"Observed:   {finding.observed}",
        *([f"Only with:  {'; '.join(finding.needs)}"] if finding.needs else []),
        f"Witness:    {finding.witness}",
        *([f"Blame:      {finding.blame}"] if finding.blame else []),
        f"Remedy:     {finding.remedy}",
        "",
        "This script exits 1 while the fault is there, 0 once it is fixed, and 2 if it cannot run.",
    ]
    wrap = textwrap.TextWrapper(96, subsequent_indent=" " * 12, break_on_hyphens=False).wrap
    lines = [line for text in paragraphs for line in wrap(printable(text)) or [""]]
    first = [finding.title, "", *([*(f"    {line}" for line in request), ""] if request else [])]
    return [f"# {printable(line)}".rstrip() for line in [*first, *lines]]
