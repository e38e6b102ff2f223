"""Reads a request's text back into a constraint, for the test backends. What the reference does not
model exactly is refused, as a correct backend would.
"""

import codecs
import json
import re

import msgspec
from lark import Lark, Transformer

from conformance.core.constraint import (
    AnyJson,
    Choice,
    Grammar,
    Json,
    Regex,
    Structure,
    Tag,
    Tags,
    ecma,
    formats,
    pattern,
    schemas_in,
)
from conformance.core.constraint.schema import subschemas
from conformance.oracle.validators.schemas import check_schema


def parse(kind, text):
    try:
        constraint = READERS[kind](text)
        for schema in schemas_in(constraint):
            check_exact(schema)
    except Exception as error:
        raise ValueError(f"cannot compile it: {type(error).__name__}") from error
    return constraint


def check_exact(schema):
    assert len(subschemas(schema)) < 200
    check_schema(schema)
    parts = [each for _, each in subschemas(schema) if isinstance(each, dict)]
    used = {keyword for each in parts for keyword in each}
    open_keys = {"additionalProperties", "patternProperties", "propertyNames"}
    assert not used & {"uniqueItems", "unevaluatedItems", "unevaluatedProperties"}
    assert not used & {"$dynamicRef", "$recursiveRef"}
    assert not (used & {"not", "oneOf", "if"} and used & open_keys)
    assert all(ecma.read(each["pattern"]) for each in parts if "pattern" in each)


def regex(text):
    return Regex(pattern.Either(tuple(branch.pattern for branch in ecma.read(text))))


GRAMMAR = Lark(
    r"""
    start: rule ("\n" rule)*
    rule: NAME ("::=" | ":") either
    either: sequence ("|" sequence)*
    sequence: item+
    ?item: atom | atom QUANTIFIER -> repeat
    ?atom: "(" either ")" | NAME -> name | STRING -> text | CLASS -> chars | TOKEN -> token
    NAME: /root|start|[rR]\d+/
    STRING: /"(\\.|[^"\\])*"/
    CLASS: /\[(\\.|[^\]\\])*\]|\/(\\.|[^\/\\])*\//
    TOKEN: /Token\(\d+\)|<\[\d+\]>/
    QUANTIFIER: /[*+?]|\{\d+(,\d*)?\}|~\d+(\.\.\d+)?/
    %ignore " "
    """,
    parser="lalr",
)


class Rules(Transformer):
    start = tuple

    def rule(self, parts):
        return parts[1]

    def either(self, parts):
        return pattern.Either(tuple(parts)) if parts[1:] else parts[0]

    def sequence(self, parts):
        return pattern.Sequence(tuple(parts)) if parts[1:] else parts[0]

    def repeat(self, parts):
        part, mark = parts
        mark = re.sub(r"~(.*)", lambda n: "{" + n[1].replace("..", ",") + "}", mark)
        bounds = ecma.read("a" + mark)[0].pattern
        return pattern.Repeat(part, bounds.least, bounds.most)

    def name(self, parts):
        return pattern.Rule(int(parts[0][1:]) if parts[0][1:].isdigit() else 0)

    def text(self, parts):
        escaped = parts[0][1:-1].encode("latin-1", "backslashreplace")
        return pattern.Text(codecs.decode(escaped, "unicode_escape"))

    def chars(self, parts):
        text = re.sub(r"\\U(.{8})", lambda n: chr(int(n[1], 16)), parts[0])
        return ecma.read(text[1:-1] if text[0] == "/" else text)[0].pattern

    def token(self, parts):
        return pattern.Token(int(re.search(r"\d+", parts[0])[0]))


def grammar(text):
    assert text.count("(") < 200
    return Grammar(Rules().transform(GRAMMAR.parse(text)), "ebnf" if "::=" in text else "lark")


def stored(sent):
    """A format as it is sent, in the form in which a case stores it."""
    if isinstance(sent, list):
        return list(map(stored, sent))
    if not isinstance(sent, dict):
        return sent
    match sent:
        case {"type": "json_schema", "style": style, "json_schema": schema}:
            types = [(name, each["type"]) for name, each in schema["properties"].items()]
            return {"type": "parameters", "style": style, "types": types}
        case {"type": "json_schema", "json_schema": schema}:
            return {"type": "json", "schema": schema}
        case {"type": "regex", "pattern": text}:
            return msgspec.to_builtins(regex(text))
        case {"type": "grammar", "grammar": text}:
            return msgspec.to_builtins(grammar(text))
        case {"type": "any_text", "max_tokens": _}:
            raise ValueError
    fields = {name: stored(value) for name, value in sent.items() if name != "trigger_tokens"}
    if bounds := {"optional": (0, 1), "plus": (1, -1), "star": (0, -1)}.get(sent["type"]):
        fields |= {"type": "repeat", "min": bounds[0], "max": bounds[1]}
    if fields.get("max") == -1:
        fields["max"] = None
    if "exclude_tokens" in sent:
        fields["exclude_tokens"] = [{"type": "token", "token": t} for t in sent["exclude_tokens"]]
    if sent["type"] == "token_dispatch":
        fields["rules"] = [[{"type": "token", "token": t}, rule] for t, rule in fields["rules"]]
    return fields


def format_tags(text):
    assert text.count("{") < 200
    root = msgspec.convert(stored(json.loads(text)["format"]), formats.Format)
    plain = isinstance(root, formats.TriggeredTags) and not root.excludes
    if plain and all(isinstance(t.content, Json) and isinstance(t.end, str) for t in root.tags):
        tags = tuple(Tag(tag.begin, tag.content.schema, tag.end) for tag in root.tags)
        return Tags(root.triggers, tags, "format", root.at_least_one, root.stop_after_first)
    return Structure(root)


def legacy_tags(text):
    data = json.loads(text)
    return Tags(tuple(data["triggers"]), tuple(Tag(**tag) for tag in data["structures"]))


READERS = {
    "json_schema": lambda text: Json(json.loads(text)),
    "any_json": lambda text: AnyJson(),
    "regex": regex,
    "choice": lambda text: Choice(tuple(json.loads(text))),
    "ebnf": grammar,
    "lark": grammar,
    "legacy_tags": legacy_tags,
    "format_tags": format_tags,
}
