"""A schema in normal form: for each type, the alternative shapes that a value can have.

Negation is pushed down to single keywords. One that is not modelled there counts as met on the
wide side and as failed on the narrow one, so each side errs its own way.
"""

import json
from collections.abc import Iterable
from fractions import Fraction
from itertools import combinations
from operator import add
from typing import Any, NamedTuple

from ....core.constraint import ecma
from ....core.constraint.schema import KEYWORDS, TYPE_OF, implied_types, types
from ....core.dialect import WIDEST, Dialect
from .document import Document, Place

MOST_SHAPES = 64  # in a product, which `oneOf` over objects would make exponential

Claim = tuple[Place, bool]  # a subschema, and whether the value has to satisfy it or fail it
Claims = tuple[Claim, ...]


class Members(NamedTuple):
    """A claim about the members whose key is `name`, or matches `pattern`, or, with neither, is
    none of `unless_named` and matches none of `unless_matching`.
    """

    claim: Claim
    name: str | None = None
    pattern: str | None = None
    unless_named: tuple[str, ...] = ()
    unless_matching: tuple[str, ...] = ()
    declares: bool = True  # a key that is only asked about is still undeclared


class Shape(NamedTuple):
    """Conditions on a value of one type. Each field is a list of them, and all have to hold."""

    least: tuple[int, ...] = ()  # characters, items or members
    most: tuple[int, ...] = ()
    equal: tuple[tuple[Any, bool], ...] = ()  # to a scalar, or not
    bounds: tuple[tuple[str, Fraction], ...] = ()  # with "<", "<=", ">" or ">="
    multiples: tuple[tuple[Fraction, bool], ...] = ()
    patterns: tuple[tuple[str, bool], ...] = ()
    formats: tuple[str, ...] = ()
    items: tuple[tuple[range, Claim], ...] = ()
    contains: tuple[tuple[range, Claim, int, int | None], ...] = ()  # with how few and how many
    members: tuple[Members, ...] = ()
    required: tuple[str, ...] = ()
    orders: tuple[tuple[str, ...], ...] = ()  # of the keys, in each `properties`
    names: Claims = ()
    constants: tuple[str, ...] = ()  # as the schema spells the value

    @property
    def size(self) -> tuple[int, int | None]:
        return max(self.least, default=0), min(self.most, default=None)


ANY, NONE = [Shape()], list[Shape]()
END = 1 << 62

_BOUNDS = {"minimum": ">=", "exclusiveMinimum": ">", "maximum": "<=", "exclusiveMaximum": "<"}
OPPOSITES = {">=": "<", ">": "<=", "<=": ">", "<": ">="}
_TYPE_NAMES = {type(None): "null", bool: "boolean", str: "string", list: "array", dict: "object"}


def exact(number: float) -> Fraction:
    """The number as it is written in the schema that a backend gets."""
    return Fraction(repr(number))


def type_of(value: Any) -> str:
    return _TYPE_NAMES.get(type(value), "number")


class Shapes:
    """The shapes of values of one type."""

    def __init__(self, kind: str, document: Document, dialect: Dialect, wide: bool) -> None:
        self._kind = kind
        self._document = document
        self._dialect = dialect
        self._wide = wide
        self._unknown = ANY if wide else NONE
        self._known: dict[Claim, list[Shape]] = {}

    def of(self, claims: Claims) -> list[Shape]:
        return self._all(self._of(*claim) for claim in claims)

    def _of(self, place: Place, valid: bool) -> list[Shape]:
        if (place, valid) not in self._known:
            self._known[place, valid] = self._unknown  # in case a `$ref` leads straight back here
            self._known[place, valid] = self._work_out(place, valid)
        return self._known[place, valid]

    def _work_out(self, place: Place, valid: bool) -> list[Shape]:
        schema = place.schema
        if isinstance(schema, bool):
            return ANY if schema == valid else NONE
        if valid and not self._dialect.untyped_values and implied_types(schema) - {self._kind}:
            return NONE
        found = (
            self._in_this_draft(place, schema, keyword, valid)
            for keyword in schema
            if keyword in KEYWORDS and TYPE_OF.get(keyword, self._kind) == self._kind
        )
        return self._all(found) if valid else _any(found)

    def _in_this_draft(self, place: Place, schema: Any, keyword: str, valid: bool) -> list[Shape]:
        """A backend may enforce a keyword that the draft ignores, and refuse what breaks it."""
        if self._document.counts(schema, keyword):
            return self._keyword(place, keyword, valid)
        if not self._wide or self._dialect == WIDEST:
            return self._unknown
        in_any_draft = keyword in ("const", "dependencies", "additionalItems")
        well_formed = in_any_draft or not self._document.lacks(keyword)
        return self._keyword(place, keyword, valid) if well_formed else NONE

    def _all(self, factors: Iterable[list[Shape]]) -> list[Shape]:
        product = ANY
        for factor in factors:
            room = max(MOST_SHAPES, len(product), len(factor))
            if len(product) * len(factor) <= room or not self._wide:
                met = (Shape(*map(add, one, other)) for one in product for other in factor)
                product = [shape for shape, _ in zip(met, range(room), strict=False)]
            if not product:
                break
        return product

    def _keyword(self, place: Place, keyword: str, valid: bool) -> list[Shape]:
        schema: Any = place.schema
        value, always_met = schema[keyword], ANY if valid else NONE

        def inner(part: Any, valid: bool = valid) -> list[Shape]:
            return self._of(place.enter(part), valid)

        def every(parts: Iterable[list[Shape]], valid: bool = valid) -> list[Shape]:
            return self._all(parts) if valid else _any(parts)

        match keyword:
            case "type":
                only_integers = "integer" in types(schema) and "number" not in types(schema)
                if self._kind == "number" and only_integers:
                    return [Shape(multiples=((Fraction(1), valid),))]
                return ANY if (self._kind in types(schema)) == valid else NONE
            case "const" | "enum":
                values = value if keyword == "enum" else [value]
                return every((self._constant(each, valid) for each in values), not valid)
            case "allOf" | "anyOf":
                return every(map(inner, value), valid == (keyword == "allOf"))
            case "oneOf":
                if valid:
                    return _any(
                        self._all(
                            inner(each) if i == j else _as_condition(inner(each, False))
                            for i, each in enumerate(value)
                        )
                        for j in range(len(value))
                    )
                pairs = (self._all(inner(p, True) for p in two) for two in combinations(value, 2))
                return self._all(map(inner, value)) + _any(pairs)
            case "not":
                return _as_condition(inner(value, not valid))
            case "if":
                branches = (True, schema.get("then", True)), (False, schema.get("else", True))
                return _any(
                    self._all([_as_condition(inner(value, met)), inner(then)])
                    for met, then in branches
                )
            case "$ref":
                target = place.follow(value)
                return self._of(target, valid) if target else self._unknown
            case "dependentRequired" | "dependentSchemas" | "dependencies":
                return every(
                    inner({"anyOf": [{"properties": {key: False}}, _as_schema(needs)]})
                    for key, needs in value.items()
                )
            case "minLength" | "minItems" | "minProperties":
                return [Shape(least=(int(value),)) if valid else Shape(most=(int(value) - 1,))]
            case "maxLength" | "maxItems" | "maxProperties":
                return [Shape(most=(int(value),)) if valid else Shape(least=(int(value) + 1,))]
            case _ if keyword in _BOUNDS and not isinstance(value, bool):
                strict = schema.get(f"exclusive{keyword.title()}") is True  # as draft 4 says it
                sign = _BOUNDS[keyword][:1] if strict else _BOUNDS[keyword]
                return [Shape(bounds=((sign if valid else OPPOSITES[sign], exact(value)),))]
            case "multipleOf":
                return [Shape(multiples=((exact(value), valid),))]
            case "pattern" if ecma.read(value):
                return [Shape(patterns=((value, valid),))]
            case "format" if valid and not self._dialect.any_format:
                return [Shape(formats=(value,))]
            case "format" | "then" | "else" | "minContains" | "maxContains":
                return always_met
            case "exclusiveMinimum" | "exclusiveMaximum":
                return always_met
        rule = self._of_array if self._kind == "array" else self._of_object
        shapes = rule(place, schema, keyword, valid)
        return self._not_modelled(schema, keyword, valid) if shapes is None else shapes

    def _not_modelled(self, schema: Any, keyword: str, valid: bool) -> list[Shape]:
        return self._unknown

    def _constant(self, value: Any, valid: bool) -> list[Shape]:
        if type_of(value) != self._kind:
            return NONE if valid else ANY
        if isinstance(value, list | dict):
            shapes = self._of(self._document.constant(value), valid)
        else:
            shapes = [Shape(equal=((exact(value) if self._kind == "number" else value, valid),))]
        spelled = Shape(constants=(json.dumps(value, ensure_ascii=False, separators=(",", ":")),))
        return self._all([shapes, [spelled]]) if valid else shapes

    def _of_array(self, place: Place, schema: Any, keyword: str, valid: bool) -> list[Shape] | None:
        value = schema[keyword]
        if keyword == "uniqueItems":
            if value and valid:
                return ANY if self._wide else [Shape(most=(1,))]
            return None if value else ANY if valid else NONE
        if keyword == "contains":
            claim, everywhere = (place.enter(value), True), range(END)
            modern = self._document.counts(schema, "minContains")
            least = int(schema.get("minContains", 1)) if modern else 1
            most = int(schema["maxContains"]) if modern and "maxContains" in schema else None
            too_few = [(0, least - 1)] if least > 0 else []
            too_many = [] if most is None else [(most + 1, None)]
            counts = [(least, most)] if valid else too_few + too_many
            return [Shape(contains=((everywhere, claim, *count),)) for count in counts]
        if isinstance(value, list):
            spans = [(range(index, index + 1), each) for index, each in enumerate(value)]
        elif keyword == "items" and self._document.counts(schema, "prefixItems"):
            spans = [(range(len(schema.get("prefixItems", [])), END), value)]
        elif keyword == "items":
            spans = [(range(END), value)]
        elif keyword == "additionalItems":
            listed = schema.get("items")
            spans = [(range(len(listed), END), value)] if isinstance(listed, list) else []
        else:
            return None
        claims = [(span, (place.enter(each), valid)) for span, each in spans]
        if valid:
            return [Shape(items=tuple(claims))]
        return [Shape(contains=((*each, 1, None),)) for each in claims]

    def _of_object(
        self, place: Place, schema: Any, keyword: str, valid: bool
    ) -> list[Shape] | None:
        value, patterns = schema[keyword], tuple(schema.get("patternProperties", ()))
        if keyword == "required" and not valid:
            return [Shape(members=(Members((place.enter(False), True), key),)) for key in value]
        if keyword == "required":
            return [Shape(required=tuple(value))]
        if keyword == "properties":
            members = [Members((place.enter(each), valid), key) for key, each in value.items()]
            if valid:
                return [Shape(members=tuple(members), orders=(tuple(value),))]
            return [Shape(members=(m,), required=(k,)) for m, k in zip(members, value, strict=True)]
        if not valid or self._kind != "object":
            return None
        if keyword == "propertyNames":
            return [Shape(names=((place.enter(value), True),))]
        if not all(map(ecma.read, patterns)):
            return None
        if keyword == "patternProperties":
            members = [Members((place.enter(each), True), pattern=p) for p, each in value.items()]
            return [Shape(members=tuple(members))]
        if keyword == "additionalProperties":
            named = tuple(schema.get("properties", ()))
            rest = Members((place.enter(value), True), unless_named=named, unless_matching=patterns)
            return [Shape(members=(rest,))]
        return None


def _any(options: Iterable[list[Shape]]) -> list[Shape]:
    shapes = [shape for option in options for shape in option]
    return ANY if Shape() in shapes else shapes


def _as_condition(shapes: list[Shape]) -> list[Shape]:
    return [
        s._replace(members=tuple(m._replace(declares=False) for m in s.members)) for s in shapes
    ]


def _as_schema(dependency: Any) -> Any:
    return {"required": dependency} if isinstance(dependency, list) else dependency
