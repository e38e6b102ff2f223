"""The ways in which a correct backend may narrow the valid output."""

from msgspec import Struct

JSON_WHITESPACE = " \t\n\r"


class Dialect(Struct, frozen=True, forbid_unknown_fields=True):
    """What a backend promises to allow. It narrows *must* and never widens *may*.

    The defaults are the standard's full freedom.
    """

    whitespace: str = JSON_WHITESPACE  # allowed in any amount between JSON tokens
    outer_whitespace: bool = True  # ... and around the document
    any_key_order: bool = True  # otherwise keys come in the order of `properties`
    unicode_escapes: bool = True  # \uXXXX for any character of a free string
    respelled_literals: bool = True  # keys and enum values under any escaping
    raw_controls: bool = True  # U+007F to U+009F unescaped in a string
    integer_forms: bool = True  # 1.0 and -0 as integers
    token_forcing: bool = False  # the mask may shrink to one token while bytes are forced


# What every known backend allows, so that one walk can serve all targets.
NARROWEST = Dialect(
    whitespace="",
    outer_whitespace=False,
    any_key_order=False,
    unicode_escapes=False,
    respelled_literals=False,
    raw_controls=False,
    integer_forms=False,
    token_forcing=True,
)
