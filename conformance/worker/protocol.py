"""Framing for the worker protocol, which `docs/protocol.md` describes.

A frame is a line `conformance JSON_LENGTH BLOB_LENGTH`, the JSON and the blob. Byte strings travel
in the blob, and stand in the JSON as `{"$bytes": [start, end]}`.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

VERSION = 1
HEADER = re.compile(rb"conformance (\d{1,10}) (\d{1,10})\n")


def encode(message: dict[str, Any]) -> bytes:
    blob = bytearray()

    def stow(data: object) -> dict[str, list[int]]:
        if not isinstance(data, bytes):
            raise TypeError(f"the protocol cannot carry a {type(data).__name__}")
        blob.extend(data)
        return {"$bytes": [len(blob) - len(data), len(blob)]}

    text = json.dumps(message, default=stow).encode()
    return b"conformance %d %d\n%b%b" % (len(text), len(blob), text, bytes(blob))


def decode(header: re.Match[bytes], read: Callable[[int], bytes]) -> dict[str, Any]:
    text, blob = read(int(header[1])), read(int(header[2]))
    message: dict[str, Any] = json.loads(
        text, object_hook=lambda item: blob[slice(*item["$bytes"])] if "$bytes" in item else item
    )
    return message
