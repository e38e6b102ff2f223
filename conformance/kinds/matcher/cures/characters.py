"""Changes that put plain letters in place of one sort of character, in constraint and output."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from ....core.constraint import Constraint, Json, ecma
from ....core.constraint.features import GROUPS
from ....core.constraint.pattern import CLASS_OPERATORS, Chars, Either, Sequence, Text, source
from ....core.constraint.tree import Node, rewrite
from ....core.text import code
from ....core.violation import Invalid
from . import titles
from .experiment import Cure, Experiments

LETTERS = "xa "  # several, since one of them has to be as valid as what it replaces
_SORTS = {"escaped": '["\\\\\x00-\x1f]', "non-ascii": "[^\x00-\x7f]"}
_IN_A_CLASS = {
    "operator": (f"[{re.escape(CLASS_OPERATORS)}]", "an escaped operator, such as `\\^`,"),
    "non-ascii": (_SORTS["non-ascii"], "a bound beyond ASCII"),
}
# Where a constraint holds text that it matches in one way.
_SITES = GROUPS | {"patternProperties": "pattern", "required": "properties"}
_STRING = re.compile(rb'"(?:\\.|[^"\\])*"', re.DOTALL)


def cures(lab: Experiments) -> Iterator[Cure]:
    constraint, effect = lab.case.constraint, titles.effect(lab.violation)
    for sort, (characters, what) in _IN_A_CLASS.items():
        for letter in LETTERS:
            plain = _rewritten(constraint, partial(_in_class, characters, letter), str)
            if plain == constraint:
                break
            outputs = dict.fromkeys([lab.output, _in_text(characters, letter, lab.output)])
            if case := next(filter(lab.is_cured, (lab.changed(plain, o) for o in outputs)), None):
                title = f"A character class with {what} {effect}"
                yield Cure(("class", sort), title, "A plain letter in its place cures it.", case)
    site = sorted({_SITES.get(each, each) for each in titles.keywords_of(constraint)})
    for sort, characters in _SORTS.items() if site and lab.violation.claim else ():
        for letter in LETTERS:
            swap = partial(re.sub, characters, letter)
            plain = _rewritten(constraint, partial(_in_literal, swap), swap)
            output = _STRING.sub(partial(_in_string, swap), lab.output)
            for each in dict.fromkeys([output, lab.output, _in_one_string(swap, lab.output)]):
                if lab.is_cured(case := lab.changed(plain, each)):
                    what = "beyond ASCII" if sort == "non-ascii" else "that JSON escapes"
                    evidence = f"Plain letters in place of the characters {what} cure it."
                    yield Cure((sort, *site), _title(lab, sort), evidence, case)


def _title(lab: Experiments, sort: str) -> str:
    violation, subject = lab.violation, titles.subject(lab)
    where = "key" if lab.output.startswith(b"{") else "string"
    escape = re.search(rb"\\(u....|.)", lab.output)
    if sort == "non-ascii":
        return f"{subject} {titles.effect(violation)} if a {where} has a character beyond ASCII"
    if "not-json" in violation.traits:
        is_control = re.search(rb"[\x00-\x1f]", lab.output)
        what = "raw control characters" if is_control else "an unescaped quote or backslash"
        return f"{subject} lets {what} into a {where}"
    example = f", such as {code(escape[0])}" if escape else ""
    if isinstance(violation.claim, Invalid):
        return f"{subject} allows an invalid {where} that has an escape{example}"
    return f"{subject} rules out a valid {where} that has an escape{example}"


def _in_class(characters: str, letter: str, node: Node) -> Node:
    if not isinstance(node, Chars):
        return node
    ranges = ("".join(sorted(re.sub(characters, letter, span))) for span in node.ranges)
    return replace(node, ranges=tuple(ranges))


def _in_literal(swap: Callable[[str], str], node: Node) -> Node:
    return replace(node, text=swap(node.text)) if isinstance(node, Text) else node


def _in_text(characters: str, letter: str, output: bytes) -> bytes:
    text = re.sub(characters, letter, output.decode(errors="surrogateescape"))
    return text.encode(errors="surrogateescape")


def _in_string(swap: Callable[[str], str], string: re.Match[bytes]) -> bytes:
    with suppress(ValueError):
        return json.dumps(swap(json.loads(string[0], strict=False)), ensure_ascii=False).encode()
    return string[0]


def _in_one_string(swap: Callable[[str], str], output: bytes) -> bytes:
    """For an output that would be one string, but for a raw quote inside it."""
    whole = re.fullmatch('"(.*)"', output.decode(errors="replace"), re.DOTALL)
    return f'"{swap(whole[1])}"'.encode() if whole else output


def _rewritten(
    constraint: Constraint, change: Callable[[Node], Node], swap: Callable[[str], str]
) -> Constraint:
    """With `change` applied to each pattern's nodes, and `swap` to a schema's other strings."""

    def in_pattern(text: str) -> str:
        branches = ecma.read(text) or ()
        old = tuple(each.pattern for each in branches)
        if (new := rewrite(old, change)) == old:
            return text
        whole = source(Sequence((Either(new),) if new[1:] else new))
        return f"{'^' if branches[0].starts else ''}{whole}{'$' if branches[0].ends else ''}"

    def in_schema(value: Any, keyword: str = "") -> Any:
        if isinstance(value, dict):
            name = in_pattern if keyword == "patternProperties" else swap
            return {name(key): in_schema(each, key) for key, each in value.items()}
        if isinstance(value, str):
            return in_pattern(value) if keyword == "pattern" else swap(value)
        return list(map(in_schema, value)) if isinstance(value, list) else value

    def visit(node: Node) -> Node:
        return Json(in_schema(node.schema)) if isinstance(node, Json) else change(node)

    return rewrite(constraint, visit)
