"""The part of a reply that its constraint is about, and what state it is in."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from json import loads
from typing import Literal

from ..constraint import Choice, Json, Raw, as_request
from ..engine.reading import start_of
from ..errors import UsageError
from ..judge.validity.patterns import UnspecifiedError, matches
from ..judge.validity.schemas import breaches
from ..reference import Position
from ..report.text import shortened
from ..vocabulary.markers import STOPS_BY_NAME
from .prefix import scan
from .request import ANY_JSON, Rule

# `open` can still become valid. `free` has no constraint that can be judged.
State = Literal["valid", "open", "invalid", "free"]

RUNAWAY = 10  # more white space than anywhere before, which no deeper indent explains

_UNJUDGED = Raw("json_schema", ())
_FENCE = re.compile(r"\s*(`{1,3}[json]*\Z|```(json)?\s*)")
_STOP_TEXT = re.compile(rf"({'|'.join(map(re.escape, STOPS_BY_NAME))})\Z")


@dataclass(frozen=True)
class Document:
    text: str
    rule: Rule | None  # as it was asked for
    state: State
    detail: str
    path: str | None = None
    in_string: bool = False

    @property
    def assumed(self) -> bool:
        """Whether it is taken for JSON only because it looks so."""
        return self.state != "free" and not _is_judged(self.rule)

    @property
    def runaway(self) -> int:
        """How much white space it ends in, if that is too much."""
        body = self.text.rstrip()
        before = max(map(len, re.findall(r"\s+", body)), default=0)
        run = len(self.text) - len(body)
        return run if run >= before + RUNAWAY else 0

    @property
    def doomed(self) -> bool:
        """Whether its schema already rules it out. That takes the reference, which is slow."""
        with suppress(UsageError, RecursionError):
            if isinstance(self.rule, Json) and self.path:
                return _start(as_request(self.rule)[1]).after(self.text.encode()).illegal
        return False

    def may_go_on_with(self, more: str) -> bool:
        return _judged(self.text + more, self.rule).state != "invalid"


def document(text: str, rule: Rule | None, finished: bool) -> Document:
    """Without any reasoning before it, or the stop token's own text after it."""
    text = _STOP_TEXT.sub("", text.encode(errors="replace").decode())
    _, marker, answer = text.partition("</think>")
    if text.lstrip().startswith("<think>") and not marker:
        return Document(text, rule, "open" if rule else "free", "It ends inside its reasoning.")
    if marker and _judged(text, rule).state in ("invalid", "free"):
        text = answer.lstrip()
    if not finished and (fence := _FENCE.match(text)):  # llama.cpp strips it only from a whole one
        text = text[fence.end() :]
    return _judged(text, rule)


@lru_cache(maxsize=4)
def _start(schema: str) -> Position:
    return start_of(Json(loads(schema)))


def _is_judged(rule: Rule | None) -> bool:
    return rule is not None and (not isinstance(rule, Raw) or rule.kind == "regex")


def _judged(text: str, rule: Rule | None) -> Document:
    if isinstance(rule, Json):
        return _as_json(text, rule, rule)
    if rule and _is_judged(rule):
        return _as_text(text, rule)
    if text.lstrip().startswith(("{", "[")) and (json := _as_json(text, rule, ANY_JSON)).path:
        return json
    return Document(text, rule, "free", f"The text is {_ending(text)}.")


def _as_json(text: str, rule: Rule | None, json: Json) -> Document:
    try:
        errors = breaches(json.schema, text.encode())
    except (UnspecifiedError, RecursionError):
        if (prefix := scan(text)).status == "whole":
            return Document(
                text, rule and _UNJUDGED, "valid", "It is whole JSON, but cannot be validated.", "$"
            )
    except ValueError:
        prefix = scan(text)
    else:
        for error in errors:
            detail = f"At {error.json_path}, {shortened(error.message, 200)}."
            return Document(text, rule, "invalid", detail, error.json_path)
        fits = ", and fits its schema" if json.schema else ""
        return Document(text, rule, "valid", f"It is whole JSON{fits}.", "$")
    if prefix.status == "broken":
        rest = text[prefix.offset :].lstrip()[:40]
        detail = f"It stops being JSON after {prefix.offset:,} characters, at {rest!r}."
        return Document(text, rule, "invalid", detail)
    path = shortened(prefix.path, 200)
    where = f"{'inside a string ' * prefix.in_string}at {path}"
    detail = f"It ends {where}, after {len(text):,} characters: {_ending(text.rstrip())}."
    return Document(text, rule, "open", detail, path, prefix.in_string)


def _as_text(text: str, rule: Rule) -> Document:
    kind, written = as_request(rule)
    try:
        if isinstance(rule, Choice):
            valid, begun = text in rule.options, any(o.startswith(text) for o in rule.options)
        else:
            valid, begun = (matches(written, text, True, partial) for partial in (False, True))
    except UnspecifiedError:
        return Document(text, rule, "free", "Its regex cannot be judged on this text.")
    verb = "fits" if valid else "is only the start of a match for" if begun else "does not fit"
    state: State = "valid" if valid else "open" if begun else "invalid"
    return Document(text, rule, state, f"The text, {_ending(text)}, {verb} its {kind}.")


def _ending(text: str) -> str:
    return f"{'...' * (len(text) > 40)}{text[-40:]!r}"
