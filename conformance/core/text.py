"""Escaping and shortening text from users and backends, so that it is safe to show."""

import re


def printable(text: str) -> str:
    """One line, with no control characters for a terminal to act on."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def shortened(text: str, most: int = 600) -> str:
    """The text without its middle, if it is long. A finding's case and script keep it all."""
    return text if len(text) <= most else f"{text[: most // 2]} ... {text[-most // 2 :]}"


def markdown(text: str) -> str:
    """The text, escaped for a Markdown paragraph or table cell."""
    return re.sub(r"[\\`*_\[\]<>|&~$#!]", r"\\\g<0>", printable(text))
