"""Changes to a constraint and its output, the smallest first. Each is yielded if it cures."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from ....core.constraint import Constraint, Grammar, Json, Raw, Regex, Structure, formats, pattern
from ....core.constraint.schema import DEFINITIONS
from ....core.constraint.tree import Node, nodes, rewrite
from ....core.faults import headline
from ....core.text import code
from ....core.violation import Invalid
from ....core.vocabulary import Generated, Token
from . import characters, keywords, titles
from .experiment import Cure, Experiments

_STOP_TEXT = "\x1e\x1e"  # of which no constraint has a use


def cures(lab: Experiments) -> Iterator[Cure]:
    violation, constraint = lab.violation, lab.case.constraint
    if violation.symptom == "undocumented" or isinstance(constraint, Raw):
        return
    if violation.check in ("format", "parts", "loads"):
        return  # whose traits name the cause
    if "other-token" in violation.traits or violation.check == "declined":
        return  # any change moves the tokens or the refusal, so none would be evidence
    if violation.check != "alive":
        yield from _respelled(lab)
        yield from characters.cures(lab)
        yield from _other_stop_text(lab)
    if isinstance(constraint, Json) and (violation.claim or violation.check == "alive"):
        yield from keywords.cures(lab, constraint.schema)
    if isinstance(constraint, Structure):
        yield from _unwrapped(lab, constraint)
    yield from _nested(lab)


def _respelled(lab: Experiments) -> Iterator[Cure]:
    """The same JSON value, without escapes that it does not need."""
    if b"\\u" not in lab.output or not isinstance(lab.case.constraint, Json):
        return
    with suppress(ValueError):
        plain = json.dumps(json.loads(lab.output), ensure_ascii=False, separators=(",", ":"))
        if lab.is_cured(case := lab.changed(lab.case.constraint, plain.encode())):
            is_key = re.search(rb'\\u[^"]*"\s*:', lab.output)
            what = (
                "gets past its schema" if isinstance(lab.violation.claim, Invalid) else "is masked"
            )
            where = "A key" if is_key else "A string"
            title = f"{where} that is written with a `\\u` escape {what}"
            yield Cure(("respelled", where), title, f"Writing it as {code(plain)} cures it.", case)


def _other_stop_text(lab: Experiments) -> Iterator[Cure]:
    source, stop = lab.case.vocabulary, lab.case.stop_ids[0]
    if isinstance(source, Generated) and isinstance(lab.violation.claim, Invalid):
        renamed = Token(_STOP_TEXT, "special")
        tokens = (renamed if source.id_at(n) == stop else t for n, t in enumerate(source.tokens))
        case = replace(lab.case, vocabulary=replace(source, tokens=tuple(tokens)))
        if lab.is_cured(case):
            title = f"The stop id's own text counts as output under {titles.subject(lab)}"
            evidence = "Giving the stop id another text cures it."
            yield Cure(("stop-text",), f"{title}, so it is allowed too early", evidence, case)


def _unwrapped(lab: Experiments, constraint: Structure) -> Iterator[Cure]:
    """A structural tag, with one format's content in place of that format."""
    for outer in nodes(constraint):
        if not isinstance(outer, formats.Repeat):  # without any other, the output would change
            continue
        bare = rewrite(constraint, partial(_content_for, outer))
        if lab.is_cured(case := lab.changed(bare)):
            inner, name = (code(formats.type_name(each)) for each in (outer.content, outer))
            reads_tokens = any(isinstance(each, pattern.Token) for each in nodes(outer))
            key = "unwrapped", "tokens" if reads_tokens else inner
            title = f"{inner} inside {name} {titles.effect(lab.violation)}"
            yield Cure(key, title, f"Taking {inner} out of {name} cures it.", case)


def _content_for(outer: formats.Repeat, node: Node) -> Node:
    return outer.content if node == outer else node


def _nested(lab: Experiments) -> Iterator[Cure]:
    """The constraint as a part of another, so that it is neither the root nor at the end."""
    output = lab.output
    inner: Constraint
    match lab.case.constraint:
        case Json(dict(schema)) if not {"$id", "$schema", *DEFINITIONS}.intersection(schema):
            inner, output = Json(_as_an_item(schema)), b"[" + output + b"]"
        case Regex(whole):
            inner, output = Regex(pattern.Sequence((whole, pattern.Text(";")))), output + b";"
        case Grammar(rules) as grammar:
            root = pattern.Sequence((pattern.Rule(1), pattern.Text(";")))
            inner, output = replace(grammar, rules=(root, *rewrite(rules, _shifted))), output + b";"
        case _:
            return
    if case := lab.changed(inner, output):
        opening, closing = (b"[", b"]") if isinstance(inner, Json) else (b"", b";")
        spell = partial(lab.vocabulary.spell, avoiding=case.stop_ids)
        tokens = *(spell(opening) or ()), *lab.tokens, *(spell(closing) or ()), case.stop_ids[0]
        if lab.is_cured(case := replace(case, ops=(replace(case.ops[0], tokens=tokens),))):
            violation = lab.violation
            what = headline(violation.clause, violation.symptom)
            where = "at the top level of a constraint"
            if violation.claim and violation.drawn and lab.is_valid(violation.drawn[1] or 0):
                where = "if it extends a complete one"
            title = f"{what} {where}, as with {titles.example(lab)}"
            evidence = "Nesting the constraint in another, so that more text follows it, cures it."
            yield Cure(("nested", violation.symptom), title, evidence, case)


def _as_an_item(schema: dict[str, Any]) -> dict[str, Any]:
    moved = json.loads(json.dumps(schema).replace('"$ref": "#', '"$ref": "#/$defs/item'))
    return {"type": "array", "items": {"$ref": "#/$defs/item"}, "$defs": {"item": moved}}


def _shifted(node: Node) -> Node:
    return pattern.Rule(node.index + 1) if isinstance(node, pattern.Rule) else node
