"""A schema document: its draft, and where each `$ref` leads. Nothing is ever fetched."""

import json
from dataclasses import dataclass
from typing import Any

from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, specification_with

from ....core.constraint.schema import Schema, has_own_metaschema

_NEWER = ("prefixItems", "minContains", "maxContains", "dependentRequired", "dependentSchemas")
# The keywords that each draft lacks. Some backends enforce them anyway.
_LACKS = {
    "draft-04": (*_NEWER, "if", "const", "contains", "propertyNames"),
    "draft-06": (*_NEWER, "if"),
    "draft-07": _NEWER,
    "draft2019-09": ("prefixItems", "dependencies"),
    "draft2020-12": ("additionalItems", "dependencies"),
}


@dataclass(eq=False)
class Place:
    """A subschema, with the base against which its references resolve."""

    schema: Schema
    resolver: Any
    document: "Document"

    def enter(self, subschema: Schema) -> "Place":
        resource = self.document.draft.create_resource(subschema)
        moves = isinstance(subschema, dict) and resource.id()
        return self.document.place(
            subschema, self.resolver.in_subresource(resource) if moves else self.resolver
        )

    def follow(self, reference: str) -> "Place | None":
        try:
            found = self.resolver.lookup(reference)
        except Unresolvable:
            return None
        return self.document.place(found.contents, found.resolver)


class Document:
    def __init__(self, schema: Schema) -> None:
        declared = schema.get("$schema", "") if isinstance(schema, dict) else ""
        self.draft = specification_with(declared, default=DRAFT202012)
        self._places: dict[object, Place] = {}
        resolver = Registry().resolver_with_root(self.draft.create_resource(schema))
        self.root = self.place(schema, resolver)

    def place(self, schema: Schema, resolver: Any) -> Place:
        return self._places.setdefault(id(schema), Place(schema, resolver, self))

    def counts(self, schema: dict[str, Any], keyword: str) -> bool:
        """Whether the keyword surely applies. The old drafts ignore what is beside a `$ref`."""
        if schema.get("$comment") is _OURS:
            return True
        if has_own_metaschema(self.root.schema):
            return False
        if self.draft.name.startswith("draft-") and "$ref" in schema:
            return keyword == "$ref"
        return not self.lacks(keyword)

    def lacks(self, keyword: str) -> bool:
        return keyword in _LACKS[self.draft.name]

    def constant(self, value: list[Any] | dict[str, Any]) -> Place:
        """A schema for just this array or object."""
        key = json.dumps(value)
        if key not in self._places:
            ours = {"$comment": _OURS}
            schema: dict[str, Any] = dict(ours)
            if isinstance(value, list):
                schema["prefixItems"] = [{**ours, "const": each} for each in value]
                schema |= {"minItems": len(value), "maxItems": len(value)}
            else:
                schema["properties"] = {
                    name: {**ours, "const": each} for name, each in value.items()
                }
                schema |= {"required": list(value), "maxProperties": len(value)}
            self._places[key] = self.place(schema, None)
        return self._places[key]


_OURS = object()  # marks a schema that is in the latest draft, whatever the document's
