"""The same value with its keys in another order, for a target that refuses it in this one."""

from collections.abc import Iterator
from typing import Any

from msgspec.json import encode

from .examples import read
from .spelling import COMPACT


def reorderings(text: bytes, taken: bytes) -> list[bytes]:
    """With one key moved, in each object that is open after `taken`."""
    return [encode(each) for each in _moved(read(text), len(COMPACT.write(taken)))]


def _moved(value: Any, offset: int) -> Iterator[Any]:
    if not value or not isinstance(value, dict | list):
        return
    keys = list(value if isinstance(value, dict) else range(len(value)))
    index, start, end = 0, 0, 0  # of the member that has this offset, with the comma before it
    for index, key in enumerate(keys):  # noqa: B007
        start = end + 1 + (len(encode(key)) + 1 if isinstance(value, dict) else 0)
        end = start + len(encode(value[key]))
        if offset < end:
            break
    here = keys[index]
    for inner in _moved(value[here], offset - start) if offset >= start else ():
        changed = value.copy()
        changed[here] = inner
        yield changed
    for other in range(len(keys)) if isinstance(value, dict) else ():
        for source, target in [(index, other), (other, index)] if other != index else ():
            order = keys.copy()
            order.insert(target, order.pop(source))
            yield {key: value[key] for key in order}
