"""Results for a CI system: JUnit XML, and GitHub's step summary."""

import os
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..core.errors import UsageError
from ..core.results import Cell, Finding, Results
from ..core.templates import render
from ..core.text import printable
from ..core.verdict import baseline_changes, fails, no_verdict, verdict
from .faults import faults
from .fields import fields, heading, in_columns
from .overview import columns
from .standings import describe_change, lists

SUMMARISED = 30  # faults, since GitHub drops a summary over 1 MiB
_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(results: Results) -> str:
    """A test for each cell. A failure that does not fail the gate is reported as skipped."""
    root, strict = Element("testsuites", name="conformance"), results.strict
    for target in results.targets:
        suite = SubElement(root, "testsuite", name=printable(target.id))
        findings = [each for each in results.findings if each.target == target.id]
        cells = [each for each in results.cells if each.target == target.id]
        for cell in cells:
            found = [each for each in findings if each.is_in(cell)]
            _test(suite, f"{cell.clause} [{cell.place}]", *_outcome(cell, found, strict))
        for each in (f for f in findings if fails(f, strict) and not any(map(f.is_in, cells))):
            _test(suite, heading(each), "failure", each.observed, [each])
        for change in (each for each in baseline_changes(results) if each.target == target.id):
            tag = "failure" if strict or change.regression else "skipped"
            _test(suite, f"baseline: {change.name}", tag, change.text, [])
    if problem := no_verdict(results):
        _test(SubElement(root, "testsuite", name="run"), "verdict", "error", problem, [])
    for group in (root, *root):
        for name, tag in _COUNTED.items():
            group.set(name, str(len(group.findall(f".//{tag}"))))
    del root.attrib["skipped"]  # which junit-10.xsd allows only on a suite
    indent(root)
    return tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def _outcome(
    cell: Cell, found: list[Finding], strict: bool
) -> tuple[str | None, str, list[Finding]]:
    if failing := [each for each in found if fails(each, strict)]:
        return "failure", "; ".join(each.title for each in failing), failing
    if cell.outcome == "fail":
        return "skipped", f"known, or a SHOULD: {'; '.join(each.cause for each in found)}", []
    tag = {"pass": None, "error": "error"}.get(cell.outcome, "skipped")
    return tag, f"{cell.outcome}: {cell.reason}", []


def _test(suite: Element, name: str, tag: str | None, message: str, found: list[Finding]) -> None:
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=printable(name))
    if tag:
        SubElement(case, tag, message=printable(message)).text = "\n\n".join(map(as_text, found))


def as_text(finding: Finding) -> str:
    rows = fields(finding) | {"Script": [finding.repro], "Case": [finding.case]}
    return "\n  ".join([printable(heading(finding)), *in_columns(rows)])


def append_step_summary(results: Results) -> None:
    """Does nothing outside GitHub Actions."""
    if not (path := os.environ.get("GITHUB_STEP_SUMMARY")):
        return
    news = (each for each in lists(results) if each.is_news and each.heading != "Fixed")
    new = [fault for each in news for fault in faults(each.findings, results.targets)]
    text = render(
        "report/summary.md.jinja",
        verdict=verdict(results),
        columns=columns(results),
        findings=[(heading(each), fields(each), each.finding) for each in new[:SUMMARISED]],
        more=len(new[SUMMARISED:]),
        fixed=list(map(heading, faults(results.fixed))),
        changes=list(map(describe_change, results.changes)),
        baseline_changes=baseline_changes(results),
    )
    try:
        with Path(path).open("a", encoding="utf-8") as summary:
            summary.write(text)
    except OSError as error:
        raise UsageError(f"cannot write the step summary {path}: {error.strerror}") from error
