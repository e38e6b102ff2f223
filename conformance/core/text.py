"""Text from users and backends stays text, wherever it is shown."""

import re


def printable(text: str) -> str:
    """One line, with no control characters for a terminal to act on."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def shortened(text: str, most: int = 600) -> str:
    """Without its middle, if it is long. A finding's case and script have all of it."""
    return text if len(text) <= most else f"{text[: most // 2]} ... {text[-most // 2 :]}"


def markdown(text: str) -> str:
    """Safe in a paragraph or a table cell."""
    return re.sub(r"[\\`*_\[\]<>|&~$#!]", r"\\\g<0>", printable(text))
