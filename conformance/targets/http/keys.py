"""Which key a server gets: only one that the user gave for it.

This is also copied into a finding's script, so it imports nothing of ours.
"""

from __future__ import annotations

import os
from urllib.parse import urlsplit

ONE_KEY, KEY_BY_URL = "CONFORMANCE_API_KEY", "CONFORMANCE_API_KEYS"


def origin(url: str) -> str:
    """The scheme, host and port, which are what tells servers apart."""
    scheme, address = urlsplit(url.lower())[:2]
    return f"{scheme}://{address.removesuffix(':443' if scheme == 'https' else ':80')}"


def key_for(url: str, sole: bool) -> tuple[str, str]:
    """The variable and its key, which may be empty. `sole`: the user named just this server."""
    for entry in os.environ.get(KEY_BY_URL, "").split():
        address, _, key = entry.partition("=")
        if address.lower().startswith(("http://", "https://")) and origin(address) == origin(url):
            return KEY_BY_URL, key
    return (ONE_KEY, os.environ.get(ONE_KEY, "").strip()) if sole else (KEY_BY_URL, "")


def key_problem(url: str, sole: bool) -> str:
    """What to say of a server that answers 401 or 403."""
    variable, key = key_for(url, sole)
    if key:
        return f"does not accept the key in {variable}"
    if variable == ONE_KEY:
        return f"wants a key; put it in {ONE_KEY}"
    return (
        f"wants a key; set {KEY_BY_URL} to '{origin(url)}=KEY', since {ONE_KEY} goes to a server "
        "only if it is the only one and you name it on the command line"
    )
