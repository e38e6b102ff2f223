"""Whether a string is in a `format`, by a validator that passes the standard's own tests."""

from functools import cache
from typing import Any

import jsonschema_rs


def is_in_format(name: str, value: str) -> bool:
    """Any value is in a format that the standard does not define."""
    return bool(_validator(name).is_valid(value))


@cache
def _validator(name: str) -> Any:
    return jsonschema_rs.Draft202012Validator({"format": name}, validate_formats=True)
