"""Reads a request's text back into a constraint, for the test backends. What the reference does not
model exactly is refused, as a correct backend would.
"""

import json
from functools import partial

import msgspec
from grammars import grammar, regex
from referencing import Registry
from referencing.jsonschema import DRAFT202012

from conformance.core.constraint import (
    AnyJson,
    Choice,
    Json,
    Structure,
    Styled,
    Tag,
    Tags,
    ecma,
    formats,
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
    resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
    for each in parts:
        if str(each.get("$ref")).startswith("#/") and "$id" not in used:
            resolver.lookup(each["$ref"])
    assert all(ecma.read(each["pattern"]) for each in parts if "pattern" in each)


def stored(sent):
    """A format as it is sent, in the form in which a case stores it."""
    if isinstance(sent, list):
        return list(map(stored, sent))
    if not isinstance(sent, dict):
        return sent
    match sent:
        case {"type": "json_schema", "style": style, "json_schema": schema}:
            return {"type": "arguments", "style": style, "schema": schema}
        case {"type": "json_schema", "json_schema": dict(schema) | bool(schema), **options}:
            plain = {"type": "json", "schema": schema}
            if "max_whitespace_cnt" in options:
                options["most_spaces"] = options.pop("max_whitespace_cnt")
            return {"type": "styled", "content": plain, **options} if options else plain
        case {"type": "regex", "pattern": text}:
            return msgspec.to_builtins(regex(text))
        case {"type": "grammar", "grammar": text}:
            return msgspec.to_builtins(grammar(sent.get("syntax", "ebnf"), text))
        case {"type": "any_text", "max_tokens": _}:
            raise ValueError
    fields = {name: stored(value) for name, value in sent.items() if name != "trigger_tokens"}
    if bounds := {"optional": (0, 1), "plus": (1, -1), "star": (0, -1)}.get(sent["type"]):
        fields |= {"type": "repeat", "min": bounds[0], "max": bounds[1]}
    if fields.get("max") == -1:
        fields["max"] = None
    if "exclude_tokens" in sent:
        fields["exclude_tokens"] = [{"type": "token", "token": t} for t in sent["exclude_tokens"]]
    if sent["type"] == "token_triggered_tags":
        assert sent["trigger_tokens"] == [tag["begin"]["token"] for tag in sent["tags"]]
    if sent["type"] == "token_dispatch":
        fields["rules"] = [[{"type": "token", "token": t}, rule] for t, rule in fields["rules"]]
    return fields


def format_tags(text):
    assert text.count("{") < 200
    assert json.loads(text)["type"] == "structural_tag"
    root = msgspec.convert(stored(json.loads(text)["format"]), formats.Format)
    plain = isinstance(root, formats.TriggeredTags) and not root.excludes
    if plain and all(isinstance(t.content, Json) and isinstance(t.end, str) for t in root.tags):
        tags = tuple(Tag(tag.begin, tag.content.schema, tag.end) for tag in root.tags)
        return Tags(root.triggers, tags, "format", root.at_least_one, root.stop_after_first)
    return Structure(root)


def legacy_tags(text):
    data = json.loads(text)
    return Tags(tuple(data["triggers"]), tuple(Tag(**tag) for tag in data["structures"]))


def styled_json(text):
    options = json.loads(text)
    content = {"type": "json", "schema": options.pop("schema")}
    return msgspec.convert({"content": content, **options}, Styled)


READERS = {
    "json_schema": lambda text: Json(json.loads(text)),
    "any_json": lambda text: AnyJson(),
    "regex": regex,
    "choice": lambda text: Choice(tuple(json.loads(text))),
    "styled_json": styled_json,
    "ebnf": partial(grammar, "ebnf"),
    "lark": partial(grammar, "lark"),
    "legacy_tags": legacy_tags,
    "format_tags": format_tags,
}
