"""How each model's markup writes a tool's parameters, spelled out in plainer formats.

The loose reading adds what the styles leave open: white space, any order of keys, and how keys and
values are written that the schema does not describe.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, permutations
from typing import Any

from . import ecma, formats
from .formats import AnyText, ConstString, Format, Or, Sequence, Tag
from .pattern import Chars, Repeat
from .plain import Json, Regex
from .schema import types, without

Keywords = dict[str, Any]

_SPACE = Regex(Repeat(Chars(("  ", "\t\n", "\r\r")), 0, None))
_SOME_KEY = Regex(Repeat(Chars(("xz",)), 1, None))
_MINIMAX = "]<]minimax[>["
_DSML = "\uff5cDSML\uff5c"
_NESTING = "minimax_m3_xml", "cohere_xml", "gemma"  # the others write containers as JSON
_SCALARS = "string", "number", "boolean", "null"
_KINDS = {str: "string", bool: "boolean", type(None): "null", list: "array", dict: "object"}
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"})
KEY, GAP = "\0", "\1"  # in a template: the key, and where white space may stand


def spelled_out(style: formats.Style, schema: Keywords, loosely: bool) -> Format:
    if schema.get("type") != "object":
        raise ValueError("a tool's arguments are an object")
    return _Markup(style, schema.get("$defs", {}), loosely).members(schema)


def opening_of_a_string(style: formats.Style, key: str) -> str:
    """All that comes before the text of a first parameter."""
    opening = _template(style, "string", False)[0].replace(KEY, key).replace(GAP, "")
    return "{" + opening if style == "gemma" else opening


def _template(style: formats.Style, kind: str, is_item: bool) -> tuple[str, str]:
    """The opening of a value, and its closing."""
    is_text = kind == "string"
    match style:
        case "qwen_xml":
            return f"<parameter={KEY}>", "</parameter>"
        case "minimax_xml":
            return f'<parameter name="{KEY}">', "</parameter>"
        case "minimax_m3_xml":
            name = "item" if is_item else KEY
            return f"{_MINIMAX}<{name}>", f"{_MINIMAX}</{name}>"
        case "deepseek_xml" | "deepseek_v4_1_xml":
            name = _DSML + ("parameter" if style == "deepseek_xml" else " parameter")
            return f'<{name} name="{KEY}" string="{str(is_text).lower()}">', f"</{name}>"
        case "glm_xml":
            return f"<arg_key>{KEY}</arg_key>{GAP}<arg_value>", "</arg_value>"
        case "cohere_xml":
            named = {"string": "raw", "object": "dict", "array": "list"}.get(kind, "json")
            name = "" if is_item else f' name="{KEY}"'
            return f'<cofl:value{name} type="{named}">', "</cofl:value>"
        case "kimi_k3_xml":
            return f'<|open|>argument key="{KEY}" type="{kind}"<|sep|>', "<|close|>argument<|sep|>"
        case "gemma":
            quote = '<|"|>' if is_text else ""
            return (quote if is_item else f"{KEY}{GAP}:{GAP}{quote}"), quote


@dataclass
class _Markup:
    style: formats.Style
    definitions: Keywords
    loosely: bool

    @property
    def _space(self) -> list[Format]:
        return [_SPACE] if self.loosely else []

    @property
    def _comma(self) -> Format:
        return Sequence((ConstString("," if self.style == "gemma" else ""), *self._space))

    def members(self, schema: Keywords) -> Format:
        properties, required = schema.get("properties", {}), {*schema.get("required", ())}
        named = {key: self._element(key, each) for key, each in properties.items()}
        other = self._other_member(schema)
        choose = permutations if self.loosely else combinations
        orders = (keys for n in range(len(named) + 1) for keys in choose(named, n))
        rows = [[named[key] for key in keys] for keys in orders if required <= {*keys}]
        return self._between("{}", [self._joined(row, other) for row in rows])

    def _other_member(self, schema: Keywords) -> Format | None:
        for pattern, each in schema.get("patternProperties", {}).items():
            if schema["additionalProperties"] is not False:
                raise ValueError("this schema's markup is not modelled")
            return self._element(_regex(pattern), each)
        if (each := schema.get("additionalProperties", self.loosely)) is False:
            return None
        match schema.get("propertyNames"):
            case {"pattern": pattern}:
                return self._element(_regex(pattern), each)
            case {"enum": names}:
                return self._element(Or(tuple(map(ConstString, names))), each)
        after_key = _template(self.style, "", False)[0].partition(KEY)[2].strip(GAP)[0]
        return self._element(AnyText((after_key,)) if self.loosely else _SOME_KEY, each)

    def _items(self, schema: Keywords) -> Format:
        first = [self._element(None, each) for each in schema.get("prefixItems", ())]
        least, most = schema.get("minItems", 0), schema.get("maxItems")
        other = None if schema["items"] is False else self._element(None, schema["items"])
        longest = max(least, len(first)) if most is None else most
        row = [*first, *([other] * longest if other else [])][:longest]
        rows = [self._joined(row[:n], None) for n in range(least, len(row) + 1)]
        if other and most is None:
            rows.append(self._joined([*row, Sequence((other, self._more(other)))], None))
        return self._between("[]", rows)

    def _more(self, other: Format) -> Format:
        return formats.Repeat(Sequence((self._comma, other)), 0, None)

    def _joined(self, row: list[Format], other: Format | None) -> Format:
        """With any number of the `other` after the row, or in the loose reading anywhere."""
        if not row:
            some = Sequence((other, self._more(other))) if other else ConstString("")
            return formats.Repeat(some, 0, 1)
        parts: list[Format] = []
        if other and self.loosely:
            parts.append(formats.Repeat(Sequence((other, self._comma)), 0, None))
        for index, each in enumerate(row):
            parts += [self._comma, each] if index else [each]
            if other and (self.loosely or index == len(row) - 1):
                parts.append(self._more(other))
        return Sequence(tuple(parts))

    def _between(self, brackets: str, rows: list[Format]) -> Format:
        if not rows:
            raise ValueError("nothing satisfies this container")
        first, last = map(ConstString, brackets if self.style == "gemma" else ("", ""))
        return Sequence((first, *self._space, Or(tuple(rows)), last))

    def _element(self, key: str | Format | None, schema: Keywords | bool) -> Format:
        """A member, or with no key an item."""
        if schema in ({}, True) and self.loosely:
            return AnyText()
        choices = list(self._alternatives({} if schema is True else schema))
        # Kimi's `type` is fixed only for a plain, declared property.
        is_plain = isinstance(key, str) and [each for _, each in choices] == [schema]
        is_open = self.loosely and self.style == "kimi_k3_xml" and not is_plain
        options = []
        for kind, each in choices:
            named = "number" if kind == "integer" else kind
            for label in (*_SCALARS, "integer", "array", "object") if is_open else [named]:
                opening, closing = _template(self.style, label, key is None)
                value = self._value(kind, each)
                if isinstance(key, str):
                    closing = closing.replace(KEY, key)
                options.append(Sequence((*self._opening(opening, key), Tag("", value, closing))))
        return Sequence((Or(tuple(options)), *self._space))

    def _opening(self, template: str, key: str | Format | None) -> Iterator[Format]:
        if isinstance(key, str):
            key = ConstString(key.translate(_ENTITIES) if self.style == "cohere_xml" else key)
        for piece in template.replace(KEY, f"\2{KEY}\2").replace(GAP, f"\2{GAP}\2").split("\2"):
            if piece == GAP:
                yield from self._space
            else:
                yield key if key and piece == KEY else ConstString(piece)

    def _alternatives(self, schema: Any) -> Iterator[tuple[str, Keywords]]:
        """Each with a single type, or a constant."""
        match schema:
            case {"$ref": str(path)}:
                yield from self._alternatives(self.definitions[path.removeprefix("#/$defs/")])
            case {"anyOf": parts} | {"allOf": [_] as parts}:
                yield from (each for part in parts for each in self._alternatives(part))
            case {"enum": values}:
                yield from ((_KINDS.get(type(each), "number"), {"const": each}) for each in values)
            case {"const": value}:
                yield _KINDS.get(type(value), "number"), schema
            case {"type": _}:
                yield from ((kind, schema | {"type": kind}) for kind in types(schema))
            case dict() if not schema:
                yield from ((kind, {"type": kind}) for kind in _SCALARS)
            case _:
                raise ValueError("this schema's markup is not modelled")

    def _value(self, kind: str, schema: Keywords) -> Format:
        if kind == "string":
            return self._string(schema)
        if kind not in ("object", "array") or self.style not in _NESTING:
            return Json(schema)
        if "const" in schema:
            if self.style == "cohere_xml":  # which writes it as JSON, under another `type`
                raise ValueError("this schema's markup is not modelled")
            schema = _as_container(schema["const"])
        return self.members(schema) if kind == "object" else self._items(schema)

    def _string(self, schema: Keywords) -> Format:
        text: Format
        match without(schema, "type"):
            case {"const": value}:
                text = ConstString(value)
            case {"pattern": pattern}:
                text = _regex(pattern)
            case {"minLength": _} | {"maxLength": _}:
                letter = Chars(("\0\U0010ffff" if self.loosely else "az",))
                text = Regex(Repeat(letter, schema.get("minLength", 0), schema.get("maxLength")))
            case _:
                is_strict = self.style == "minimax_m3_xml" and not self.loosely
                return AnyText((_MINIMAX,) if is_strict else ())
        return text if self.style == "gemma" else Sequence((*self._space, text, *self._space))


def _regex(pattern: str) -> Regex:
    match ecma.read(pattern):
        case [ecma.Branch(True, whole, True)]:
            return Regex(whole)
    raise ValueError("only a pattern that is anchored at both ends is modelled")


def _as_container(value: Any) -> Keywords:
    if isinstance(value, dict):
        members = {key: {"const": each} for key, each in value.items()}
        return {"properties": members, "required": list(value), "additionalProperties": False}
    items = [{"const": each} for each in value]
    return {"prefixItems": items, "items": False, "minItems": len(value)}
