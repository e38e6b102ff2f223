"""Every kind of case. A new one is a folder with a `kind.py`, and its name in this list."""

import operator
from functools import reduce
from importlib import import_module
from typing import Any

from ..campaign.interfaces import Kind
from ..core.contract import CLAUSES
from ..core.errors import UsageError

# In the order in which their tests run. An engine's may take a server down, so its come later.
_FOLDERS = ["matcher", "live_tools", "engine", "chat", "cost", "kernel"]

KINDS: list[Kind[Any]] = [import_module(f".{name}.kind", __package__).KIND for name in _FOLDERS]
AnyCase: Any = reduce(operator.or_, (kind.case_type for kind in KINDS))  # to decode stored cases


def kind_of(case: object) -> Kind[Any]:
    return next(kind for kind in KINDS if isinstance(case, kind.case_type))


def validate(case: object, clause: str) -> None:
    """Raises `UsageError` if a stored case is malformed, or cannot show its clause."""
    if clause not in CLAUSES:
        raise UsageError(f"unknown clause {clause!r}")
    if clause not in kind_of(case).clauses:
        raise UsageError(f"this type of case cannot show {clause}")
    kind_of(case).validate(case, clause)
