"""What all constraints are made of: immutable nodes that serialise, and can be walked."""

import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from msgspec import Struct, structs

T = TypeVar("T")


def snake_case(name: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", name).lower()


class Node(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, tag=snake_case):
    pass


def defaults(node: Node) -> dict[str, Any]:
    names = node.__struct_fields__[len(node.__struct_fields__) - len(node.__struct_defaults__) :]
    return dict(zip(names, node.__struct_defaults__, strict=True))


def nodes(tree: object) -> Iterator[Node]:
    """Every node of the tree, outermost first."""
    pending = [tree]
    for each in pending:
        if isinstance(each, Node):
            yield each
            pending += structs.astuple(each)
        elif isinstance(each, tuple):
            pending += each


def rewrite(tree: T, change: Callable[[Node], Node]) -> T:
    """A copy with `change` applied to every node, innermost first."""

    def visit(value: Any) -> Any:
        if isinstance(value, Node):
            return change(type(value)(*map(visit, structs.astuple(value))))
        return tuple(map(visit, value)) if isinstance(value, tuple) else value

    rewritten: T = visit(tree)
    return rewritten
