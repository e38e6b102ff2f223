"""What a request asked for, in any server's fields."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from ..constraint import Choice, Json, Raw
from ..errors import UsageError
from ..judge.validity.schemas import check_schema

Rule = Json | Choice | Raw  # a raw regex is judged, and any other raw text is not

ANY_JSON, ANY_OBJECT = Json({}), Json({"type": "object"})
ASKING = frozenset({"messages", "prompt", "input"})  # the fields that make a request
ONLY_RULE = "$only the constraint"  # a field of ours, where the rest is not known
_GRAMMAR = Raw("ebnf", ())
_LIMITS = ("max_completion_tokens", "max_tokens", "max_output_tokens", "n_predict")


@dataclass
class Asked:
    known: bool = False  # whether there is a request, or a reply's echo of one
    whole: bool = False  # and not only its constraint
    rule: Rule | None = None
    tools: dict[str, Rule] = field(default_factory=dict)
    needs_a_call: bool = False
    stop_strings: list[str] = field(default_factory=list)
    stop_ids: list[int] = field(default_factory=list)
    limit: int | None = None
    greedy: bool = False


def asked(request: Any, echo: dict[str, Any]) -> Asked:
    if isinstance(request, str):
        with suppress(ValueError, RecursionError):
            request = json.loads(request)
    match request:
        case {"body": dict(fields)} | dict(fields):
            pass
        case _ if "grammar" in echo or isinstance(echo.get("text"), dict):
            fields = echo
        case _:
            return Asked()
    for name in ("extra_body", "sampling_params"):
        fields = fields | (fields[name] if isinstance(fields.get(name), dict) else {})
    return Asked(
        True,
        ONLY_RULE not in fields,
        _rule(fields),
        dict(
            filter(None, map(_tool, _listed(fields.get("tools") or fields.get("functions"), dict)))
        ),
        fields.get("tool_choice") == "required" or isinstance(fields.get("tool_choice"), dict),
        list(filter(None, _listed(fields.get("stop"), str))),
        _listed(fields.get("stop_token_ids"), int),
        next((n for name in _LIMITS for n in _listed(fields.get(name), int) if n > 0), None),
        fields.get("temperature") == 0,
    )


def _listed(value: Any, kind: type) -> list[Any]:
    return [each for each in (value if isinstance(value, list) else [value]) if type(each) is kind]


def _rule(fields: dict[str, Any]) -> Rule | None:
    match fields:
        case {"response_format": dict(wanted)} | {"text": {"format": dict(wanted)}} if (
            wanted.get("type") != "text"
        ):
            return _rule({"json_object": wanted.get("type") == "json_object", **wanted}) or _GRAMMAR
        case {"structured_outputs": dict(wanted)} | {"guided_decoding": dict(wanted)}:
            return _rule(wanted)
    for name, value in fields.items():
        match name.removeprefix("guided_"), value:
            case "json_schema", {"schema": schema}:
                return _json(schema)
            case (("json_schema" | "json" | "schema"), dict() | str()):
                return _json(value)
            case "regex", str():
                return Raw("regex", ((value, 1),))
            case "choice", [_, *_]:
                return Choice(tuple(map(str, value)))
            case (("grammar" | "ebnf" | "structural_tag"), _) if value:
                return _GRAMMAR
    return ANY_OBJECT if fields.get("json_object") else None


def _tool(tool: dict[str, Any]) -> tuple[str, Rule] | None:
    match tool.get("function", tool):
        case {"name": str(name), "parameters": dict(schema)}:
            return name, _json(schema)
        case {"name": str(name)}:
            return name, ANY_OBJECT
    return None


def _json(schema: Any) -> Rule:
    return _checked(schema if isinstance(schema, str) else json.dumps(schema))


@lru_cache(maxsize=64)
def _checked(text: str) -> Rule:
    with suppress(ValueError, RecursionError, UsageError):
        check_schema(schema := json.loads(text))
        return Json(schema)
    return Raw("json_schema", ())
