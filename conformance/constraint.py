"""What an output is constrained to: a JSON Schema, a regex or lazy structural tags."""

import json
from itertools import permutations
from typing import Any, Literal

from msgspec import Struct, structs

from .pattern import Pattern, source

Schema = dict[str, Any]


class _Constraint(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Json(_Constraint, frozen=True, tag="json"):
    schema: Schema


class Regex(_Constraint, frozen=True, tag="regex"):
    pattern: Pattern


class Tag(Struct, frozen=True, forbid_unknown_fields=True):
    begin: str
    schema: Schema
    end: str


class Tags(_Constraint, frozen=True, tag="tags"):
    """Free text until a trigger, then one of the tags that begin with it, and so on."""

    triggers: tuple[str, ...]
    tags: tuple[Tag, ...]
    shape: Literal["legacy", "format"] = "legacy"
    at_least_one: bool = False
    stop_after_first: bool = False

    def __post_init__(self) -> None:
        if not self.triggers or not all(self.triggers) or not all(tag.end for tag in self.tags):
            raise ValueError("tags need a trigger, and no trigger or end may be empty")
        if any(one in other for one, other in permutations(self.triggers, 2)):
            raise ValueError("one trigger contains another, so which one fires is unspecified")
        opened = [self.opened_by(trigger) for trigger in self.triggers]
        if not all(opened) or sum(map(len, opened)) != len(self.tags):
            raise ValueError("each tag must begin with a trigger, and each trigger begin a tag")
        if self.shape == "legacy" and self.has_options:
            raise ValueError("the legacy shape has no options")

    @property
    def has_options(self) -> bool:
        return self.at_least_one or self.stop_after_first

    def opened_by(self, trigger: str) -> list[Tag]:
        return [tag for tag in self.tags if tag.begin.startswith(trigger)]

    def reshaped(self) -> "Tags":
        return structs.replace(self, shape="format" if self.shape == "legacy" else "legacy")


Constraint = Json | Regex | Tags


def as_request(constraint: Constraint) -> tuple[str, str]:
    """The constraint's kind, and its text as a client would send it to an engine."""
    match constraint:
        case Json(schema):
            return "json_schema", _dumps(schema)
        case Regex(pattern):
            return "regex", source(pattern)
        case Tags(triggers, tags, "legacy"):
            structures = [structs.asdict(tag) for tag in tags]
            return "legacy_tags", _dumps({"structures": structures, "triggers": triggers})
        case Tags():
            return "format_tags", _dumps({"type": "structural_tag", "format": _format(constraint)})


def _format(constraint: Tags) -> dict[str, Any]:
    return {
        "type": "triggered_tags",
        "triggers": constraint.triggers,
        "tags": [
            {
                "type": "tag",
                "begin": tag.begin,
                "content": {"type": "json_schema", "json_schema": tag.schema},
                "end": tag.end,
            }
            for tag in constraint.tags
        ],
        "at_least_one": constraint.at_least_one,
        "stop_after_first": constraint.stop_after_first,
    }


def _dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
