"""The site's own text: descriptions, signs and badges."""

import re
from typing import Any

from markupsafe import Markup

from ...core.contract import CLAUSES
from ...core.text import counted, printable
from ...core.verdict import count_faults
from ..overview import Column

# What a user relies on each family for.
PURPOSES = {
    "stop": "Stops only when complete",
    "special": "Control tokens stay out",
    "draft": "Speculative decoding",
    "state": "Rollback, reset, no crash",
    "trigger": "Tool-call triggers",
    "mask": "Exact masks",
    "admit": "No keyword ignored",
    "cost": "Time and memory",
    "reasoning": "Reasoning models",
    "tools": "Tool calls come back whole",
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
    """Its faults, and how many of the MUST clauses that were reached hold."""
    reached = {c.clause for c in column.whole.cells if c.outcome in ("pass", "fail")}
    reached = {clause for clause in reached if CLAUSES[clause].level == "MUST"}
    held = reached - {each.clause for each in column.whole.findings if each.level == "MUST"}
    faults = counted(count_faults(column.whole.findings), "fault")
    message = f"{faults}, {len(held)} of {len(reached)} clauses hold"
    message = message if reached or column.whole.findings else "nothing ran"
    whole = not any(each.state == "not-run" for each in column.families.values())
    colour = _COLOURS.get(column.whole.state if whole or column.whole.must else "", "#595959")
    return {"label": printable(column.name)[:60], "message": message, "colour": colour}


def with_code(title: str) -> Markup:
    """The title, with what stands between backticks as code."""
    parts = enumerate(re.split("`([^`]+)`", printable(title)))
    return Markup("").join(Markup("<code>{}</code>").format(p) if n % 2 else p for n, p in parts)


def visible(text: str) -> str:
    """A token's text, with every character made visible."""
    return printable(text).replace(" ", "␣") or "∅"
