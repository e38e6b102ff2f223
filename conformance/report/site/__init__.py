"""A static site, from results alone. It needs no server, and JavaScript only for its filters."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ...core import files
from ...core.contract import CLAUSES, FAMILIES, family
from ...core.faults import IMPACTS
from ...core.results import Results
from ...core.text import printable
from .. import tables
from ..bug_report import bug_report
from ..faults import faults
from ..fields import fields
from ..matrix import grids
from ..overview import found_on
from . import wording
from .site_map import SiteMap, anchor

GENERATOR = "decoding-conformance"  # marks the pages that a later build may delete


def _as_text(value: object) -> object:
    """Escaping makes markup harmless, and this does the same for control characters."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(printable, value.split("\n")))
    return value


_environment = Environment(
    loader=PackageLoader(__name__, ""),
    autoescape=True,
    finalize=_as_text,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.globals.update(CLAUSES=CLAUSES, GENERATOR=GENERATOR, wording=wording)
_environment.globals.update(anchor=anchor, family=family, fields=fields, IMPACTS=IMPACTS)
_environment.globals.update(bug_report=bug_report, faults=faults, found_on=found_on)


def build(results: Results, scripts: list[str]) -> dict[str, str]:
    """The text of each file, by name. `scripts` are those of the findings, in order."""
    site_map = SiteMap(results)
    site = {n: files.read_text(Path(__file__).with_name(n)) for n in ("style.css", "site.js")}
    for name, template, values in _pages(site_map, scripts):
        place = {"site_map": site_map, "root": "../" * name.count("/"), "here": name}
        site[name] = _environment.get_template(template).render(values | place)
    return site


def _pages(site_map: SiteMap, scripts: list[str]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    results = site_map.results
    for name in ("index", "findings", "history"):
        yield f"{name}.html", f"{name}.html.jinja", {}
    for name in FAMILIES:
        clauses = [clause for clause in CLAUSES.values() if family(clause.id) == name]
        yield f"families/{name}.html", "family.html.jinja", {"name": name, "clauses": clauses}
    for column in site_map.columns:
        yield site_map.page(column), "target.html.jinja", {"column": column}
        for name in site_map.badges(column):
            yield name, "badge.svg.jinja", wording.badge(column)
    for finding, script in zip(results.findings, scripts, strict=True):
        values = {"finding": finding, "script": script, "column": site_map.column(finding.target)}
        yield site_map.finding_page(finding), "finding.html.jinja", values

    newest_first = sorted(site_map.columns, key=lambda column: not column.newest)
    measured = {each.target for each in results.keywords}
    of_libraries = results.of_targets([c.target for c in newest_first if c.target.id in measured])
    made = {
        "keywords": tables.keywords(of_libraries),
        "dialects": tables.dialects(of_libraries),
        "agreement": tables.agreement(results),
    }
    for name, table in made.items():
        yield f"{name}.html", "table.html.jinja", {"table": table}
    newest = results.of_targets([each.target for each in site_map.columns if each.newest])
    yield "parsers.html", "parsers.html.jinja", {"tables": tables.of_parsers(newest)}
    kernels = [
        (c, [g for g in grids(results.of_targets([c.target])) if g.rows[0][1][0].kernel])
        for c in site_map.columns
    ]
    yield "kernels.html", "kernels.html.jinja", {"kernels": [(c, g[0]) for c, g in kernels if g]}
