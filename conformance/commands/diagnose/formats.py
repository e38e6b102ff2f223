"""Whether a string has the `format` that its schema names.

Each check is lenient, so it refuses only what is invalid under any reading of the format.
"""

import re
from collections.abc import Callable
from datetime import date
from ipaddress import IPv4Address, IPv6Address

from ...oracle.validators.patterns import UnspecifiedError

_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TIME = r"([01][0-9]|2[0-3]):[0-5][0-9]:([0-5][0-9]|60)(\.[0-9]+)?(Z|[+-][0-9]{2}:[0-9]{2})?"
_AMOUNT = r"([0-9]+([.,][0-9]+)?[YMWDHS])"
_PATTERNS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}[T ]{_TIME}",
    "duration": rf"-?P(?=.){_AMOUNT}*(T{_AMOUNT}+)?",
    "email": r'("[^"]*"|[^\s@]+)@[^\s@]+',
    "hostname": r"[\w-]{1,63}(\.[\w-]{1,63})*\.?",
    "ipv4": ".+",
    "ipv6": ".+",
    "uri": r"[a-z][a-z0-9+.-]*:\S*",
    "uri-reference": r"\S*",
    "uuid": "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    "json-pointer": "(/([^~/]|~[01])*)*",
}
_PARSERS: dict[str, Callable[[str], object]] = {
    "date": date.fromisoformat,
    "date-time": lambda text: date.fromisoformat(text[:10]),
    "ipv4": IPv4Address,
    "ipv6": IPv6Address,
}
_ALIKE = {
    "idn-email": "email",
    "idn-hostname": "hostname",
    "iri": "uri",
    "iri-reference": "uri-reference",
    **{f"uuid{version}": "uuid" for version in range(1, 9)},  # pydantic's
}
_UNCHECKED = ("regex", "relative-json-pointer", "uri-template")


def has_format(text: str, name: str) -> bool:
    """A name that JSON Schema does not define, such as `password`, demands nothing."""
    if name in _UNCHECKED:
        raise UnspecifiedError
    name = _ALIKE.get(name, name)
    if name in _PATTERNS and not re.fullmatch(_PATTERNS[name], text, re.IGNORECASE):
        return False
    try:
        _PARSERS.get(name, str)(text)
    except ValueError:
        return False
    return True
