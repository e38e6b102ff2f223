"""Simpler versions of any tree of nodes: regexes, grammars and structural tags."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from msgspec import structs

from ...core.constraint import Schema, formats
from ...core.constraint.pattern import Chars, Dot, Pattern, Rule, Text
from ...core.constraint.tree import Node, defaults, nodes

T = TypeVar("T")
N = TypeVar("N", bound=Node)
Schemas = Callable[[Schema], Iterator[Schema]]

# Fields that can only be reset to their defaults.
_IRREDUCIBLE = (
    *("token", "index", "style", "syntax", "shape", "shorthands", "spelling", "names"),
    *("terminal", "separators", "capture", "stop_capture"),
)


def cuts(items: tuple[T, ...]) -> Iterator[tuple[T, ...]]:
    """`items` without a run of them: all, then halves, and so on down to single ones."""
    size = len(items)
    while size:
        for start in range(0, len(items), size):
            yield items[:start] + items[start + size :]
        size //= 2


def spliced(items: tuple[T, ...], index: int, *new: T) -> tuple[T, ...]:
    return (*items[:index], *new, *items[index + 1 :])


def simpler_nodes(node: N, schemas: Schemas) -> Iterator[N]:
    """The node with one field reset to its default, or made simpler."""
    for name, value in _changes(node, schemas):
        with suppress(ValueError, AttributeError):  # the change makes the node invalid
            yield type(node)(**structs.asdict(node) | {name: value})


def _changes(node: Node, schemas: Schemas) -> Iterator[tuple[str, Any]]:
    fields = structs.asdict(node)
    yield from ((name, value) for name, value in defaults(node).items() if fields[name] != value)
    for name, value in fields.items():
        if name not in _IRREDUCIBLE:
            simpler: Iterator[Any] = cuts(value) if name == "notation" else _values(value, schemas)
            simpler = schemas(value) if name == "schema" else simpler
            yield from ((name, each) for each in simpler)


def _values(value: Any, schemas: Schemas) -> Iterator[Any]:
    if isinstance(value, Node):
        yield from _replacements(value)
        yield from simpler_nodes(value, schemas)
    elif isinstance(value, tuple):
        yield from cuts(value)
        for index, item in enumerate(value):
            yield from (spliced(value, index, each) for each in _values(item, schemas))
    elif isinstance(value, str):
        yield from ("".join(kept) for kept in cuts(tuple(value)) if kept)
        if value and not (value.isalnum() and value.isascii()):
            yield "a" * len(value)
    elif type(value) is int:
        yield from dict.fromkeys(n for n in (0, 1, 2, value // 2, value - 1) if 0 <= n < value)


def _replacements(node: Node) -> Iterator[Node]:
    """The nodes inside it, and the plainest of its kind."""
    inside = list(nodes(node))[1:8]
    if isinstance(node, formats.Format):
        yield from (each for each in inside if isinstance(each, formats.Format))
        if not isinstance(node, formats.ConstString):
            yield formats.ConstString("a")
    if isinstance(node, formats.Tag) and node.crosses_levels:  # as the docs allow it
        begin, end = (
            formats.ConstString(e) if isinstance(e, str) else e for e in (node.begin, node.ends[0])
        )
        yield formats.Sequence((begin, node.content, end))
    if isinstance(node, Pattern):
        yield from (each for each in inside if isinstance(each, Pattern))
        if isinstance(node, Chars) and node.ranges:
            yield Text(node.ranges[0][0])
        if isinstance(node, Dot | Chars | Rule) or node == Text(""):
            yield Text("a")
