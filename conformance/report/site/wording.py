"""The site's own text: descriptions, signs, badges and bug reports."""

import re
from typing import Any

from ...core.contract import CLAUSES
from ...core.results import Finding
from ...core.text import printable
from ..fields import fields
from ..overview import Column, Fault

# What a user relies on each family for.
PURPOSES = {
    "stop": "Stops only when complete",
    "special": "Control tokens stay out",
    "draft": "Speculative decoding",
    "state": "Rollback, reset, no crash",
    "trigger": "Tool-call triggers",
    "mask": "Exact masks",
    "admit": "No keyword ignored",
    "reasoning": "Reasoning models",
    "finish": "True finish reasons",
    "kernel": "Bitmask kernels",
}

# So that no state is shown by its colour alone.
SIGNS = {
    **dict.fromkeys(("pass", "not found", "enforced"), "✓"),
    **dict.fromkeys(("fail", "found", "ignored"), "✗"),
    "should": "!",
    **dict.fromkeys(("partial", "except"), "◐"),
    **dict.fromkeys(("error", "timeout"), "?"),
}

_COLOURS = {"fail": "#b3261e", "pass": "#1a6b35", "should": "#1a6b35"}


def badge(column: Column) -> dict[str, Any]:
    """Of the MUST clauses that were reached, how many hold."""
    reached = {c.clause for c in column.whole.cells if c.outcome in ("pass", "fail")}
    reached = {clause for clause in reached if CLAUSES[clause].level == "MUST"}
    held = reached - {each.clause for each in column.whole.findings if each.level == "MUST"}
    message = f"{len(held)} of {len(reached)} clauses hold" if reached else "nothing ran"
    whole = not any(each.state == "not-run" for each in column.families.values())
    colour = _COLOURS.get(column.whole.state if whole or column.whole.must else "", "#595959")
    return {"label": printable(column.name)[:60], "message": message, "colour": colour}


def bug_report(column: Column, finding: Finding, fault: Fault, script: str) -> str:
    """In Markdown, with all text from a backend inside fences."""
    clause = CLAUSES[finding.clause]
    facts = [f"Release: {finding.subject(column.name)}", f"Cause: {finding.cause}"]
    facts += [f"Also on: {c.target.version}" for c in fault.found if c is not column]
    facts += [f"{name}: {line}" for name, lines in fields(finding).items() for line in lines]
    parts = [
        f"**{clause.id}** ({finding.level}) is violated. {clause.requirement}",
        _fenced("\n".join(map(printable, facts)), "text"),
        "This script exits 1 while the fault is there, and 0 once it is fixed.",
        _fenced(script.rstrip(), "python"),
    ]
    return "\n\n".join(parts)


def _fenced(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def visible(text: str) -> str:
    """A token's text, with every character made visible."""
    return printable(text).replace(" ", "␣") or "∅"
