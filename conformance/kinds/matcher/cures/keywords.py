"""Changes to a schema's keywords, which show the one that the target skips, and what makes it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from ....core.constraint import Json, Schema
from ....core.constraint.features import GROUPS
from ....core.constraint.schema import (
    KEYWORDS,
    Path,
    implied_types,
    put,
    subschemas,
    types,
    without,
)
from ....core.operations import MatcherCase
from ....core.text import code, listed
from ....core.violation import Invalid
from ..judge.output_causes import breaches
from . import titles
from .experiment import Cure, Experiments

MOST_PLACES = 8
_NULL = {"type": "null"}
_DEPENDENTS = {"if": ("then", "else"), "contains": ("minContains", "maxContains")}
# What keeps a container from being open, which some backends take seconds to compile.
_SCALAR = {"anyOf": [{"type": each} for each in ("integer", "string", "boolean", "null")]}
_CONTENTS = {"array": {"items": _SCALAR}, "object": {"additionalProperties": _SCALAR}}


def cures(lab: Experiments, root: Schema) -> Iterator[Cure]:
    broken = breaches(Json(root), lab.output) if isinstance(lab.violation.claim, Invalid) else []
    lost = next((each.keyword for each in broken if each.keyword), None)
    lost = "if" if lost in _DEPENDENTS["if"] else lost
    for path, schema in subschemas(root)[:MOST_PLACES]:
        if isinstance(schema, dict):
            place = _Place(lab, root, path, schema, lost)
            for experiment in _EXPERIMENTS if place.is_read() else ():
                yield from experiment(place)


@dataclass
class _Place:
    """One subschema of the case. `lost` is the keyword that an invalid output breaks."""

    lab: Experiments
    root: Schema
    path: Path
    schema: dict[str, Any]
    lost: str | None

    @property
    def keywords(self) -> list[str]:
        """Those that mean something alone, but for `type`."""
        return [
            key for key in self.schema if key in KEYWORDS and key not in ("type", "then", "else")
        ]

    def holding(self, schema: dict[str, Any]) -> MatcherCase:
        return replace(self.lab.case, constraint=Json(put(self.root, self.path, schema)))

    def without(self, keyword: str) -> MatcherCase:
        return self.holding(without(self.schema, *_with_dependents(keyword)))

    def is_read(self) -> bool:
        others = ({**self.schema, "const": None}, _NULL, {"type": "boolean"})
        return not self.path or not all(self.lab.reads_alike(self.holding(e)) for e in others)

    def ignores(self, keywords: list[str], schema: dict[str, Any]) -> bool:
        """They are renamed and not removed, since some backends have a shortcut for a bare type."""
        names = {each for keyword in keywords for each in _with_dependents(keyword)}
        renamed = {f"x-{key}" if key in names else key: value for key, value in schema.items()}
        return self.lab.reads_alike(self.holding(renamed), self.holding(schema))

    def matters(self, keyword: str) -> bool:
        """Whether the output is valid, or invalid, because of it."""
        return keyword == self.lost or self.lab.is_right_on(self.without(keyword))

    def alone(self, keyword: str) -> dict[str, Any]:
        names = _with_dependents(keyword)
        schema = without(self.schema, *(each for each in self.keywords if each not in names))
        if not self.lab.affords(self.holding(schema)):
            for kind in types(schema):
                schema = {**_CONTENTS.get(kind, {}), **schema}
        return schema


def _with_dependents(keyword: str) -> tuple[str, ...]:
    return keyword, *_DEPENDENTS.get(keyword, ())


def _spelled_out(place: _Place) -> Iterator[Cure]:
    """The schema with what it implies written out."""
    lab, schema, effect = place.lab, place.schema, titles.effect(place.lab.violation)
    for kind in sorted(implied_types(schema)):
        case = place.holding(typed := {**schema, "type": kind})
        # A strict backend refuses the output for the type alone.
        if lab.is_cured(case) and not place.ignores(place.keywords, typed):
            title = f"{listed(map(code, place.keywords))} without `type` {effect}"
            yield Cure(("typed", kind), title, f'Adding `"type": "{kind}"` cures it.', case)
    declared, required = schema.get("properties", {}), schema.get("required")
    if isinstance(required, list) and (missing := [k for k in required if k not in declared]):
        for value in ({}, {"type": "integer"}, _NULL):
            properties = {**declared, **dict.fromkeys(missing, value)}
            if lab.is_cured(case := place.holding({**schema, "properties": properties})):
                what = "can be left out" if place.lost == "required" else effect
                title = f"A `required` key that is not in `properties` {what}"
                yield Cure(("declared",), title, "Listing the key in `properties` cures it.", case)


def _as_any_of(place: _Place) -> Iterator[Cure]:
    laxer = {"anyOf" if key == "oneOf" else key: value for key, value in place.schema.items()}
    if place.lost == "oneOf" and "oneOf" in place.schema:
        case = place.holding(laxer)
        if place.lab.reads_alike(case) and place.lab.is_right_on(case):
            title = "`oneOf` is silently treated as `anyOf`"
            yield Cure(("as anyOf",), title, "`anyOf` in its place gives the same masks.", case)


def _one_branch(place: _Place) -> Iterator[Cure]:
    for keyword in ("allOf", "anyOf", "oneOf"):
        branches = place.schema.get(keyword, [])
        cases = (place.holding({**place.schema, keyword: [each]}) for each in branches)
        if branches[1:] and (case := next(filter(place.lab.is_cured, cases), None)):
            title = f"{code(keyword)} with several branches {titles.effect(place.lab.violation)}"
            yield Cure(("one branch", keyword), title, "Keeping one branch cures it.", case)


def _unread(place: _Place) -> Iterator[Cure]:
    """The target treats a keyword as unknown, also where no other stands beside it."""
    for keyword in filter(place.matters, place.keywords):
        alone = place.alone(keyword)
        if all(place.ignores([keyword], each) for each in (place.schema, alone, alone | _NULL)):
            evidence = f"An unknown keyword in place of {code(keyword)} gives the same masks."
            yield Cure(("unread",), f"The compiler silently ignores {code(keyword)}", evidence)


def _shadowed(place: _Place) -> Iterator[Cure]:
    """The target picks one keyword of a subschema, and reads no other, not even `type`."""
    lab, schema = place.lab, place.schema
    for keyword in place.keywords:
        others = ["type", *(each for each in place.keywords if each != keyword)]
        mistyped = ({**schema, "type": kind} for kind in ("null", "boolean"))
        if not all(place.ignores(others, each) for each in (schema, *mistyped)):
            continue
        if (place.lost in others and place.lost in schema) or lab.is_cured(place.without(keyword)):
            evidence = f"The masks are those of {code(keyword)} alone, whatever stands beside it."
            title = f"The type and other keywords are silently dropped beside {code(keyword)}"
            yield Cure(("shadowed",), title, evidence, place.holding(without(schema, *others)))


def _beside(place: _Place) -> Iterator[Cure]:
    """The target is right without one keyword, so that keyword breaks another."""
    lab = place.lab
    for keyword in (each for each in place.keywords if each != place.lost):
        others = [each for each in place.keywords if each != keyword]
        others = [place.lost] if place.lost in others else others
        is_ignored = len(others) == 1 and place.ignores(others, place.schema)
        is_cured = lab.is_cured(case := place.without(keyword))
        if others and (is_cured or (is_ignored and others == [place.lost])):
            key = "beside", *sorted(GROUPS.get(each, each) for each in (keyword, *others))
            title = f"{code(others[0])} is silently ignored beside {code(keyword)}"
            evidence = f"Without {code(keyword)}, {'it is cured' if is_cured else 'it is read'}."
            yield Cure(key, title if is_ignored else titles.uncured(lab), evidence, case)


_EXPERIMENTS = _spelled_out, _as_any_of, _one_branch, _unread, _shadowed, _beside
