"""Whether an invalid output got through because a keyword or an option was not read at all.

The control is the same constraint without it. If the masks are then the same, it was ignored.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from ....core.constraint import Constraint, Json, Schema, Structure
from ....core.constraint.formats import without_an_option
from ....core.constraint.schema import KEYWORDS, Path, put, subschemas


def controls(constraint: Constraint, breach: Path) -> Iterator[tuple[str, str, Constraint]]:
    """The keyword left out, what equal masks would show, and the control. Outermost first."""
    if isinstance(constraint, Structure) and constraint.syntax == "tag":
        for option, lax in without_an_option(constraint.format):
            yield (
                f"tag:{option}",
                f"removing `{option}` changes no mask",
                replace(constraint, format=lax),
            )
    if isinstance(constraint, Json):
        schema, places = constraint.schema, dict(subschemas(constraint.schema))
        for depth, keyword in enumerate(breach):
            if (path := breach[:depth]) in places and keyword in KEYWORDS:
                # Renamed and not removed, since some backends have a shortcut for a bare type.
                unread = put(schema, path, _renamed(places[path], keyword, f"x-{keyword}"))
                yield str(keyword), f"removing `{keyword}` changes no mask", Json(unread)
                if keyword == "oneOf":
                    laxer = put(schema, path, _renamed(places[path], keyword, "anyOf"))
                    yield "oneOf", "`anyOf` in place of `oneOf` gives the same masks", Json(laxer)


def _renamed(schema: Schema, old: object, new: str) -> Schema:
    assert isinstance(schema, dict)
    return {new if key == old else key: value for key, value in schema.items()}
