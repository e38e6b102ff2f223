"""Where C++ can be mutated, and the text that holds many mutants at once. See `mutants.h`."""

from collections.abc import Iterator
from typing import NamedTuple

import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

_BOUNDARIES = {"<": ("lt", "<="), "<=": ("le", "<"), ">": ("gt", ">="), ">=": ("ge", ">")}
_STATEMENTS = "expression_statement", "break_statement", "continue_statement"
_COMPILED_OUT = b"XGRAMMAR_DCHECK", b"static_assert", b"constexpr", b"static constexpr"


class Site(NamedTuple):
    """A span of the source. `before` and `after` go around it, with `#` for the mutant's number."""

    file: str
    line: int
    change: str
    span: tuple[int, int]
    before: str
    after: str = ")"
    comma: tuple[int, int] | None = None  # an operator that becomes one


def sites(file: str, source: bytes) -> Iterator[Site]:
    root = Parser(Language(tree_sitter_cpp.language())).parse(source).root_node
    for node in _in_functions(root, inside=False):
        for part, change, before, after, comma in _changes(node):
            text = " ".join((part.text or b"").decode().split())
            line = part.start_point.row + 1
            yield Site(file, line, f"{change}: {text:.70}", part.byte_range, before, after, comma)


def _in_functions(node: Node, inside: bool) -> Iterator[Node]:
    if inside and (node.text or b"").startswith(_COMPILED_OUT):
        return
    if inside and not node.has_error:
        yield node
    for child in node.named_children:
        yield from _in_functions(child, inside or node.type == "compound_statement")


def _changes(node: Node) -> Iterator[tuple[Node, str, str, str, tuple[int, int] | None]]:
    if node.type in _STATEMENTS:
        yield node, "drop", "if (mutant(#, false, true)) {} else ", "", None
    elif node.type == "if_statement" and node.children[1].type == "condition_clause":
        condition = node.children[1].child_by_field_name("value")
        if condition and condition.type != "declaration":
            yield condition, "make false", "mutant(#, bool(", "), false)", None
    elif node.type == "binary_expression" and node.child_count == 3:
        left, operator, right = node.children
        if operator.type in _BOUNDARIES:
            name, other = _BOUNDARIES[operator.type]
            yield node, f"use {other}", f"mutant_{name}(#, ", ")", operator.byte_range
        elif operator.type in ("==", "!="):
            yield node, "negate", "mutant_not(#, ", ")", None
        for operand in left, right:
            if operator.type in ("&&", "||"):
                value = "true" if operator.type == "&&" else "false"
                yield operand, f"make {value}", "mutant(#, bool(", f"), {value})", None
            elif operand.type == "number_literal" and (operand.text or b"").isdigit():
                yield operand, "add 1", "(mutant(#, false, true) + ", ")", None


def mutated(source: bytes, numbered: dict[int, Site]) -> bytes:
    """Each line keeps its number, so that the compiler's errors name the mutants at fault."""
    edits: list[tuple[int, int, int, int, str]] = []  # a place, two keys to nest by, an end, a text
    outermost_first = sorted(numbered.items(), key=lambda e: (e[1].span[0], -e[1].span[1]))
    for depth, (number, site) in enumerate(outermost_first):
        start, end = site.span
        edits.append((start, 1, depth, start, site.before.replace("#", str(number))))
        edits.append((end, 0, -depth, end, site.after))
        if site.comma:
            edits.append((site.comma[0], 2, 0, site.comma[1], ","))
    for start, _, _, end, text in sorted(edits, reverse=True):
        source = source[:start] + text.encode() + source[end:]
    return source
