"""What a schema's `$ref`s lead to, and whether the validator can follow them."""

from ...core.constraint import Schema
from ...core.constraint.schema import DEFINITIONS, children, has_own_metaschema
from ...oracle.reference.json.document import Document, Place
from ...oracle.validators.schemas import check_schema


def reachable(schema: Schema) -> list[tuple[Place, str | None]]:
    """Each subschema in use, with its `$ref` if that leads outside. Raises if one is malformed.

    A `$ref` can point where the metaschema does not look, such as into `components`.
    """
    check_schema(schema)
    root = schema if isinstance(schema, dict) else {}
    draft = {"$schema": root["$schema"]} if "$schema" in root else {}
    places, found = [Document(schema).root], []
    seen = set(places)
    for place in places:
        reference = place.schema.get("$ref") if isinstance(place.schema, dict) else None
        target = place.follow(reference) if isinstance(reference, str) else None
        found.append((place, None if target else reference))
        if target and target not in seen:
            inner = {**draft, **target.schema} if isinstance(target.schema, dict) else target.schema
            check_schema(inner, f" of {reference}")
        inside = [
            place.enter(each) for path, each in children(place.schema) if path[0] not in DEFINITIONS
        ]
        new = [each for each in dict.fromkeys([*inside, target]) if each and each not in seen]
        seen.update(new)
        places += new
    return found


def unjudgeable(schema: Schema) -> str | None:
    """Why the validator cannot judge instances of this schema, if it cannot."""
    if has_own_metaschema(schema):
        return "its `$schema` is not a standard one, and is never fetched"
    outside = next((reference for _, reference in reachable(schema) if reference), None)
    return outside and f"the `$ref` to {outside} leads outside the schema, and is never fetched"
