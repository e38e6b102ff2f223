"""Whether an invalid output got through because a keyword or an option was not read at all.

The control is the same constraint without it. If the masks are then the same, it was ignored.
"""

from collections.abc import Iterator

from conformance.core.constraint import Constraint, Json, Schema, Structure
from conformance.core.constraint.formats import without_an_option
from conformance.core.constraint.schema import KEYWORDS, Path, put, subschemas


def controls(constraint: Constraint, breach: Path) -> Iterator[tuple[str, str, Constraint]]:
    """Each with what it lacks, and what the same masks would show. Outermost first."""
    if isinstance(constraint, Structure):
        for option, lax in without_an_option(constraint.format):
            yield f"tag:{option}", f"`{option}` makes no difference to them", Structure(lax)
    if isinstance(constraint, Json):
        schema, places = constraint.schema, dict(subschemas(constraint.schema))
        for depth, keyword in enumerate(breach):
            if (path := breach[:depth]) in places and keyword in KEYWORDS:
                # Renamed and not removed, since some backends have a shortcut for a bare type.
                unread = put(schema, path, _renamed(places[path], keyword, f"x-{keyword}"))
                yield str(keyword), f"`{keyword}` makes no difference to them", Json(unread)
                if keyword == "oneOf":
                    laxer = put(schema, path, _renamed(places[path], keyword, "anyOf"))
                    yield "oneOf", "they are those of `anyOf`", Json(laxer)


def _renamed(schema: Schema, old: object, new: str) -> Schema:
    assert isinstance(schema, dict)
    return {new if key == old else key: value for key, value in schema.items()}
