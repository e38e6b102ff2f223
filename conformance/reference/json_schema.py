"""JSON Schemas as terms. A keyword that is not modelled is refused, never ignored."""

import json
from functools import cached_property

from jsonschema import Draft202012Validator, SchemaError

from ..constraint import Schema
from ..dialect import Dialect
from ..errors import UsageError
from .json_text import JsonText
from .terms import Term, Terms

_KEYWORDS = {
    "null": (),
    "boolean": (),
    "integer": (),
    "string": (),
    "array": ("items", "minItems", "maxItems"),
    "object": ("properties", "required", "additionalProperties"),
}


def check_modelled(schema: Schema) -> None:
    """For schemas from a file. Lowering takes it for granted."""
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise UsageError(f"the case's schema is invalid: {error.message}") from error
    pending: list[Schema | bool] = [schema]
    for each in pending:
        if not isinstance(each, dict) or not _is_modelled(each):
            raise UsageError(f"the reference does not model the schema {json.dumps(each)}")
        pending += each.get("properties", {}).values()
        pending += [each["items"]] if "items" in each else []


def _is_modelled(schema: Schema) -> bool:
    if list(schema) == ["enum"]:
        return all(isinstance(value, str | int | None) for value in schema["enum"])
    kind = str(schema.get("type"))
    return (
        kind in _KEYWORDS
        and set(schema) <= {"type", *_KEYWORDS[kind]}
        and (kind != "array" or "items" in schema)
        and all(isinstance(schema.get(bound, 0), int) for bound in ("minItems", "maxItems"))
        and set(schema.get("required", [])) <= set(schema.get("properties", {}))
        and isinstance(schema.get("additionalProperties", True), bool)
    )


class JsonLowering:
    def __init__(self, terms: Terms, dialect: Dialect, wide: bool) -> None:
        self.terms = terms
        self.text = JsonText(terms, dialect, wide)

    def document(self, schema: Schema) -> Term:
        space = self.text.space if self.text.dialect.outer_whitespace else self.terms.empty
        return self.terms.seq(space, self._value(schema), space)

    def _value(self, schema: Schema) -> Term:
        if "enum" in schema:
            return self.terms.alt(*map(self._constant, schema["enum"]))
        match schema["type"]:
            case "null":
                return self._constant(None)
            case "boolean":
                return self.terms.alt(self._constant(True), self._constant(False))
            case "integer":
                return self.text.integer
            case "string":
                return self.text.string
            case "array":
                item = self._value(schema["items"])
                return self._list(b"[]", item, schema.get("minItems", 0), schema.get("maxItems"))
            case _:
                return self._object(schema)

    def _constant(self, value: str | int | None) -> Term:
        if isinstance(value, str):
            return self.text.exactly(value)
        if value is None or isinstance(value, bool):
            return self.terms.literal(json.dumps(value).encode())
        return self.text.integer_equal_to(value)

    def _list(self, brackets: bytes, item: Term, least: int = 0, most: int | None = None) -> Term:
        terms, text = self.terms, self.text
        if most is not None and most < least:
            return terms.dead
        item = terms.seq(item, text.space)
        later = terms.repeat(
            terms.seq(text.mark(b","), item), max(least - 1, 0), most - 1 if most else None
        )
        items = terms.alt(
            terms.dead if least else terms.empty,
            terms.dead if most == 0 else terms.seq(item, later),
        )
        return terms.seq(text.mark(brackets[:1]), items, terms.literal(brackets[1:]))

    def _member(self, key: Term, value: Term) -> Term:
        return self.terms.seq(key, self.text.space, self.text.mark(b":"), value)

    def _object(self, schema: Schema) -> Term:
        """*may* lets keys repeat, which is unspecified. *must* has no undeclared keys."""
        terms, text = self.terms, self.text
        members = {
            key: self._member(text.exactly(key), self._value(value))
            for key, value in schema.get("properties", {}).items()
        }
        required = tuple(key for key in members if key in schema.get("required", []))
        if any(members[key] is terms.dead for key in required):
            return terms.dead
        undeclared = terms.dead
        if text.wide and schema.get("additionalProperties", True):
            undeclared = self._member(text.any_string_but(members), self._anything)
        identity = object()

        def rest(comma: Term, offered: tuple[str, ...], missing: tuple[str, ...]) -> Term:
            def then(member: Term, offered: tuple[str, ...], missing: tuple[str, ...]) -> Term:
                return terms.seq(comma, member, text.space, rest(text.mark(b","), offered, missing))

            def body() -> Term:
                options = [terms.dead if missing else terms.literal(b"}")]
                options.append(then(undeclared, offered, missing))
                for index, key in enumerate(offered):
                    kept = offered[:index] if text.dialect.any_key_order else ()
                    left = offered if text.wide else kept + offered[index + 1 :]
                    still_missing = tuple(other for other in missing if other != key)
                    if set(still_missing) <= set(left):
                        options.append(then(members[key], left, still_missing))
                return terms.alt(*options)

            needed = b",".join(members[key].example for key in missing)
            example = (comma.example if missing else b"") + needed + b"}"
            return terms.rule((identity, comma, offered, missing), example, body)

        return terms.seq(text.mark(b"{"), rest(terms.empty, tuple(members), required))

    @cached_property
    def _anything(self) -> Term:
        def body() -> Term:
            return self.terms.alt(
                *map(self._constant, (None, True, False)),
                self.text.number,
                self.text.string,
                self._list(b"[]", self._anything),
                self._list(b"{}", self._member(self.text.string, self._anything)),
            )

        return self.terms.rule((self, "any value"), b"0", body)
