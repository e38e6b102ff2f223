"""Constraints with one flaw each, which no reading of their syntax takes."""

import json
from collections.abc import Iterator
from itertools import product
from typing import Any

from hypothesis import strategies as st

from ..core.constraint import (
    Constraint,
    ConstraintKind,
    Json,
    Raw,
    Schema,
    Structure,
    Styled,
    as_request,
)
from ..core.constraint.formats import Format
from ..core.constraint.schema import Path, put, without
from ..core.errors import UsageError
from ..oracle.validators.schemas import check_schema
from . import keywords, structures

Constraints = st.SearchStrategy[Constraint]

_OF_EACH_TYPE = "a", -1, 1.5, True, [1], {"a": 1}


def _flawed(kind: ConstraintKind, text: str, flaw: str) -> Constraint:
    return Raw(kind, ((text, 1),), flaw)


# Schemas, which the metaschema rules on.


def _schemas(schema: dict[str, Any], keyword: str) -> Iterator[Constraint]:
    for value in (*_OF_EACH_TYPE, 0):
        if flaw := _flaw_of(changed := schema | {keyword: value}):
            yield _flawed("json_schema", json.dumps(changed), flaw)


def _flaw_of(schema: Schema) -> str:
    """Empty for what an older draft allows, since the schema names no draft."""
    try:
        check_schema(schema)
    except UsageError as error:
        return "" if "older draft" in str(error) else str(error)
    return ""


def _of_keyword(keyword: str) -> st.SearchStrategy[list[Constraint]]:
    return keywords.PLAIN[keyword].map(lambda schema: list(_schemas(schema, keyword)))


# Structural tags: each field of each format, left out or of another type.

_OPTIONAL = {
    *("excludes", "exclude_tokens", "max_chars", "max_tokens", "at_least_one", "stop_after_first"),
    *("loop", "syntax", "style", "any_order", "max_whitespace_cnt", "type"),
}
# The fields that take more than one type.
_ALSO = {
    "end": (str, list, dict),
    "begin": (str, dict),
    "json_schema": (dict, bool),
    "token": (str, int),
}


def _tags(root: Format) -> list[Constraint]:
    sent = json.loads(as_request(Structure(root))[1])
    return [
        _flawed("format_tags", json.dumps(put(sent, ("format", *path), value)), flaw)
        for path, flaw, value in _broken_fields(sent["format"])
    ]


def _broken_fields(sent: dict[str, Any]) -> Iterator[tuple[Path, str, Any]]:
    for name, value in sent.items():
        if name not in _OPTIONAL:
            yield (), f"`{name}` is missing", without(sent, name)
        for other in _OF_EACH_TYPE:
            if type(other) not in _ALSO.get(name, (type(value),)):
                yield (name,), f"`{name}` has the wrong type", other
        if type(value) is int:
            yield (name,), f"`{name}` is negative", -2
        if isinstance(value, list) and value:
            yield (name, 0), f"`{name}` holds a null", None
        if name in ("content", "tags", "elements"):
            inner = (name,) if name == "content" else (name, 0)
            yield (*inner, "type"), "a format has an unknown `type`", "nothing"


# Regexes and grammars.

_REGEXES = {
    "a group is not closed": ["(a", "(?:a", "(?", "(?<n"],
    "a group is not opened": ["a)"],
    "a class is not closed": ["[a", "[a-", "[^a\\"],
    "a range runs backwards": ["[z-a]", "[é-a]"],
    "a count runs backwards": ["a{3,1}"],
    "a quantifier has nothing to repeat": ["*a", "(+a)", "a|?b"],
    "an escape is not finished": ["a\\"],
}
_BODIES = {
    "a rule is not defined": ["other", '"a" OTHER'],
    "a literal is not closed": ['"a', '"a\\"'],
    "a bracket is not closed": ['("a"', '"a"{1', '"a"{1,2', '["a"'],
    "a bracket is not opened": ['"a")', '"a"]', '"a"}'],
    "a count runs backwards": ['"a"{3,1}'],
    "a count is no whole number": ['"a"{-1}', '"a"{x}', '"a"{1,x}'],
    "a quantifier has nothing to repeat": ['* "a"'],
    "an escape is not finished": ['"\\u12"', '"\\xg"'],
    "a character has no meaning there": ['"a" $', '"a" : "b"', '"a" = "b"', '"a" ! "b"', "-", "@"],
}
_NUMBERS = "-1", '"a"', "a", "99999999999999999999", ""
_ATTRIBUTES = {
    "an attribute has a bad value": [
        *(f"{name}={value}" for name, value in product(("max_tokens", "max_chars"), _NUMBERS)),
        *(f"temperature={value}" for value in ('"a"', "a", "")),
        *(f"{name}={value}" for name in ("capture", "suffix", "stop") for value in ("1", "")),
    ],
    "an attribute is unknown": ["nothing", "nothing=1", "lazy lazy", "1"],
}
_MACROS = {  # each with a good argument
    **dict.fromkeys(("Regex", "Substring"), '"a"'),
    **dict.fromkeys(("Token", "ExcludeToken"), "1"),
    "TagDispatch": '("a", r)',
    "TokenTagDispatch": "(1, r)",
}
_ARGUMENTS = (
    *("-1", "r", "(true,)", "(true, r)", '("a", 1)', "(1, 1)", '("a", other)', "(1, other)"),
    *("(1 1)", "[a]", "nothing=1"),
)
_EBNF = {
    "a class is malformed": ["[a", "[z-a]", "[\\u12]"],
    "a token id is out of range": ["Token(99999999)"],
    "a macro has a bad argument": [
        *(f"{macro}({each})" for macro, each in product(_MACROS, _ARGUMENTS)),
        *(f"{macro}({good} 1)" for macro, good in _MACROS.items()),
        *(f"{macro}()" for macro in ("Regex", "Token", "ExcludeToken")),
        *(f'Regex("a", {each})' for each in ('"b"', "flags=1", 'flags="q"', "json_string=1")),
        *(
            f"{macro}({_MACROS[macro]}, {each})"
            for macro in ("TagDispatch", "TokenTagDispatch")
            for each in ("loop_after_dispatch=1", "excludes=1", "excludes=(true,)")
        ),
    ],
}
_LARK = {
    "a range is malformed": ['"z".."a"', '"ab".."c"', '"a"..', '"a"~3..1', '"a"~'],
    "a flag is unknown": ["/a/q", '"a"q'],
    "a token is malformed": ["<[", "<[a]>", "<[3-1]>", "<[1-2-3]>", "<[]>", "<[^*]>", "<[*,1]>"],
    "a token does not exist": ["<|nothing|>", "<[99999999]>"],
    "a grammar does not exist": ["@other"],
    "a directive is malformed": [
        *("%nothing", "%json {", "%json [", '%json {"type": "nothing"}', "%lark {", "%lark { }"),
        *(f"%regex {each}" for each in ("{}", "[]", '{"nothing": 1}', '{"substring_chars": 1}')),
        *(f'%regex {{"substring_chunks": {each}}}' for each in ("1", "[1]")),
        '%regex {"substring_chars": "a", "substring_chunks": ["a"]}',
    ],
}
_NOT_IN_TERMINALS = "r", "T", "<[1]>", '%json {"type": "null"}', '%lark { start: "a" }', "@other"
_LINES = {
    "a line is no rule": ['"a"', 'x "a"', '{sign} "a"'],
}
_LARK_LINES = {
    "a rule is defined twice": ['r: "b"'],  # which llama.cpp allows in GBNF
    "a directive is malformed": [
        *("%import common.NOTHING", "%import nothing.INT", "%import", "%import common (INT"),
        *("%ignore OTHER", "%ignore r", "%grammar_options []", "%grammar_options {"),
        *(f'%grammar_options {{"{name}": 1}}' for name in ("allow_initial_skip", "nothing")),
    ],
}


def _each(flaws: dict[str, list[str]]) -> Iterator[tuple[str, str]]:
    return ((flaw, text) for flaw, texts in flaws.items() for text in texts)


def _grammars(kind: ConstraintKind, start: str, sign: str) -> Iterator[Constraint]:
    def flawed(flaw: str, body: str = "r", more: str = "", attributes: str = "") -> Constraint:
        terminal = "/a/" if kind == "lark" else '"a"'
        rules = [more, f"r{attributes}{sign} {terminal}", f"{start}{sign} {body}"]
        return _flawed(kind, "\n".join(filter(None, rules)), flaw)

    yield _flawed(kind, f'r{sign} "a"', f"it has no rule `{start}`")
    yield from (flawed(*each) for each in _each(_BODIES | (_LARK if kind == "lark" else _EBNF)))
    yield from (flawed(flaw, attributes=f"[{text}]") for flaw, text in _each(_ATTRIBUTES))
    yield from (flawed(flaw, more=text.format(sign=sign)) for flaw, text in _each(_LINES))
    for flaw, text in _each(_REGEXES):
        yield flawed(flaw, f"/{text}/" if kind == "lark" else f"Regex({json.dumps(text)})")
    if kind == "lark":
        yield from (flawed(flaw, more=text) for flaw, text in _each(_LARK_LINES))
        for each in _NOT_IN_TERMINALS:
            yield flawed("a terminal holds what only a rule can", "T", f'T: "a" {each}')
            yield flawed(
                "a terminal holds what only a rule can", "r", f'T: "a" {each}', "[suffix=T]"
            )


def texts() -> Iterator[Constraint]:
    for flaw, text in _each(_REGEXES):
        yield _flawed("regex", text, flaw)
        yield _flawed("json_schema", json.dumps({"type": "string", "pattern": text}), flaw)
    for target in ("#/$defs/other", "#/anyOf/7", "#/anyOf/a"):
        schema = {"anyOf": [{"type": "null"}, {"$ref": target}]}
        yield _flawed("json_schema", json.dumps(schema), "a `$ref` leads nowhere")
    for text in ("[]", "{}", '{"type": "nothing", "format": {}}', '{"format": 1}'):
        yield _flawed("format_tags", text, "it is no structural tag")
    yield from _grammars("ebnf", "root", " ::=")
    yield from _grammars("lark", "start", ":")


_WITH_OPTIONS = Styled(Json(True), most_spaces=2, any_order=True, excludes=("a",))
_FORMATS = structures.ALONE | {
    "style": structures.STYLES["qwen_xml"],
    "options": st.just(_WITH_OPTIONS),
}

# Each gives every way to break one field of one well-formed constraint.
FIELDS: dict[str, st.SearchStrategy[list[Constraint]]] = {
    **{name: _of_keyword(name) for name in keywords.PLAIN},
    **{f"tag: {name}": each.map(_tags) for name, each in _FORMATS.items()},
}
