"""Cuts from a module just the definitions that some code needs.

A finding's script therefore runs the very lines that the adapter ran, and cannot drift from them.
"""

import ast
from collections.abc import Iterable
from pathlib import Path

from ..targets.source import statements_of


def names_in(node: ast.AST) -> set[str]:
    """The names that `node` reads and does not itself bind."""
    read: set[str] = set()
    bound: set[str] = set()
    for each in ast.walk(node):
        if isinstance(each, ast.Name):
            (read if isinstance(each.ctx, ast.Load) else bound).add(each.id)
        elif isinstance(each, ast.arg):
            bound.add(each.arg)
    return read - bound if isinstance(node, ast.FunctionDef) else read


def excerpt(path: Path, wanted: Iterable[str]) -> tuple[list[str], list[str]]:
    """The import lines and the other statements behind `wanted`, in their original order."""
    statements, needed = dict(statements_of(path)), set(wanted)
    while True:
        chosen = [node for node in statements if _defines(node) & needed]
        more = set().union(*map(names_in, chosen)) - needed
        if not more:
            break
        needed |= more

    imports, definitions = [], []
    for node in chosen:
        if isinstance(node, ast.Import | ast.ImportFrom):
            node.names = [alias for alias in node.names if _bound_by(alias) in needed]
            imports.append(ast.unparse(node))
        else:
            definitions.append(statements[node])
    return imports, definitions


def _defines(node: ast.AST) -> set[str]:
    match node:
        case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
            return {name}
        case ast.alias():
            return {_bound_by(node)}
    return set().union(*map(_defines, ast.iter_child_nodes(node)))


def _bound_by(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]
