"""The ways in which a correct backend may narrow the valid output."""

from collections.abc import Iterator

from msgspec import Struct, structs

JSON_WHITESPACE = " \t\n\r"


class Dialect(Struct, frozen=True, forbid_unknown_fields=True):
    """What a backend promises to allow. It narrows *must* and never widens *may*.

    The defaults are the standard's full freedom. `docs/adapters.md` explains each field.
    """

    whitespace: str = JSON_WHITESPACE
    outer_whitespace: bool = True
    unicode_escapes: bool = True
    control_escapes: bool = True
    escaped_slash: bool = True
    raw_controls: bool = True
    respelled_literals: bool = True
    number_forms: bool = True
    exponents: bool = True
    fraction_digits: int | None = None
    any_key_order: bool = True
    undeclared_keys: bool = True
    undeclared_items: bool = True
    untyped_values: bool = True
    unanchored_patterns: bool = True
    any_format: bool = True
    overlapping_lexemes: bool = True

    # The contract leaves these open, so no backend need promise them.
    wide_classes: bool = False
    lone_surrogates: bool = False
    duplicate_keys: bool = False
    free_text: bool = False

    token_forcing: bool = False

    def widenings(self) -> Iterator[tuple[str, "Dialect"]]:
        """The steps from this dialect to `WIDEST`, each with the narrowing that it drops."""
        dialect = self
        for name in NARROWINGS:
            if getattr(dialect, name) != getattr(WIDEST, name):
                dialect = structs.replace(dialect, **{name: getattr(WIDEST, name)})
                yield name, dialect


NARROWINGS = tuple(name for name in Dialect.__struct_fields__ if name != "token_forcing")
LEFT_OPEN = ("wide_classes", "lone_surrogates", "duplicate_keys", "free_text")

STANDARD = Dialect()
WIDEST = Dialect(wide_classes=True, lone_surrogates=True, duplicate_keys=True, free_text=True)

# What every known backend allows, so that one walk can serve all targets.
NARROWEST = Dialect(
    whitespace="",
    outer_whitespace=False,
    unicode_escapes=False,
    control_escapes=False,
    escaped_slash=False,
    raw_controls=False,
    respelled_literals=False,
    number_forms=False,
    exponents=False,
    fraction_digits=6,
    any_key_order=False,
    undeclared_keys=False,
    undeclared_items=False,
    untyped_values=False,
    unanchored_patterns=False,
    any_format=False,
)
