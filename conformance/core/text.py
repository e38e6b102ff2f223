"""Escaping and shortening text from users and backends, so that it is safe to show."""

import re
from collections.abc import Iterable


def printable(text: str) -> str:
    """One line, with no control characters for a terminal to act on."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def shortened(text: str, most: int = 600) -> str:
    """The text without its middle, if it is long. A finding's case and script keep it all."""
    return text if len(text) <= most else f"{text[: most // 2]} ... {text[-most // 2 :]}"


def markdown(text: str) -> str:
    """The text, escaped for a Markdown paragraph or table cell."""
    return re.sub(r"[\\`*_\[\]<>|&~$#!]", r"\\\g<0>", printable(text))


def markdown_with_code(text: str) -> str:
    """The same for a title, whose code spans stay: Markdown reads nothing inside them."""
    parts = re.split("((?<!`)`[^`]+`(?!`))", printable(text))
    return "".join(part if n % 2 else markdown(part) for n, part in enumerate(parts))


def listed(items: Iterable[str]) -> str:
    """`a, b and c`."""
    *rest, last = [*items] or [""]
    return f"{', '.join(rest)} and {last}" if rest else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def code(text: str | bytes, most: int = 60) -> str:
    """The text between backticks, for a title."""
    text = text if isinstance(text, str) else text.decode(errors="backslashreplace")
    return "`" + shortened(printable(text), most).replace("`", r"\x60") + "`"
