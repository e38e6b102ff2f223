"""JSON under a compiler's options, with `json.dumps` as the authority on layout."""

import json
import re
from itertools import count

from ...core.constraint import Styled
from .patterns import UnspecifiedError
from .schemas import satisfies

_STRING = r'"(?:\\.|[^"\\])*"'
_SCALAR = re.compile(_STRING + r"|[\w.+-]+")


def is_styled(style: Styled, output: bytes) -> bool:
    if not (satisfies(style.laxest, output) and _is_laid_out(style, output.decode())):
        return False
    if not satisfies(style.content.schema, output):
        raise UnspecifiedError  # `any_order` may lose a required key, and need not
    return True


def _is_laid_out(style: Styled, text: str) -> bool:
    if any(word in each for each in re.findall(_STRING, text) for word in style.excludes):
        return False
    # With a number for each scalar, only the layout is left to compare.
    numbers = count()
    bare = _SCALAR.sub(lambda _: f'"{next(numbers)}"', text)
    if style.separators:
        return bare == json.dumps(
            json.loads(bare), indent=style.indent, separators=style.separators
        )
    longest = max(map(len, re.findall(r"\s*", bare)))
    return bare == bare.strip() and longest <= (style.most_spaces or longest)
