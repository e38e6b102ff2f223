"""The independent judge of whole outputs: `jsonschema` and `re`, and nothing of the reference."""

import json
import re
from decimal import Decimal
from typing import Any

from jsonschema import Draft202012Validator

from ..constraint import Constraint, Json, Regex, Schema, Tags
from ..pattern import source

LARGEST_EXPONENT = 10_000


class _UnspecifiedError(Exception):
    pass


def is_valid(constraint: Constraint, output: bytes) -> bool | None:
    """None where the contract leaves it open. A reading on which engines differ counts as valid."""
    try:
        match constraint:
            case Json(schema):
                return _satisfies(schema, output)
            case Regex(pattern):
                return bool(re.fullmatch(source(pattern), output.decode(), re.DOTALL))
            case Tags():
                return _tags_hold(constraint, output, closed=0)
    except UnicodeDecodeError:
        return False
    except _UnspecifiedError:
        return None


def _satisfies(schema: Schema, output: bytes) -> bool:
    try:
        value = json.loads(
            output.decode(), parse_float=_exact, parse_constant=_refuse, object_pairs_hook=_unique
        )
    except ValueError:
        return False
    return Draft202012Validator(schema).is_valid(value)


def _exact(text: str) -> int | Decimal:
    exponent = text.lower().partition("e")[2]
    if exponent and abs(int(exponent)) > LARGEST_EXPONENT:
        raise _UnspecifiedError
    number = Decimal(text)
    return int(number) if number == int(number) else number


def _refuse(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(pairs)) < len(pairs):
        raise _UnspecifiedError
    return dict(pairs)


def _tags_hold(tags: Tags, rest: bytes, closed: int) -> bool:
    if closed and tags.stop_after_first:
        return not rest
    triggers = [trigger.encode() for trigger in tags.triggers]
    found = [(rest.index(t) + len(t), rest.index(t)) for t in triggers if t in rest]
    if not found:
        return bool(closed) or not tags.at_least_one
    rest = rest[min(found)[1] :]  # from the start of the trigger that ends first
    for tag in tags.tags:
        begin, end = tag.begin.encode(), tag.end.encode()
        for cut in range(len(begin), len(rest)) if rest.startswith(begin) else ():
            if (
                rest.startswith(end, cut)
                and _satisfies(tag.schema, rest[len(begin) : cut])
                and _tags_hold(tags, rest[cut + len(end) :], closed + 1)
            ):
                return True
    return False
