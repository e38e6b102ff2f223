"""What harms a schema's owner though the contract allows it: lost values, and ignored formats."""

import json
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from ..case import Op
from ..constraint import Json, Schema
from ..constraint.schema import without
from ..dialect import STANDARD
from ..judge.validity import is_valid
from ..report.text import shortened
from ..targets import Target
from ..transcript import Answer, Decoded
from ..vocabulary.tokens import readable
from .formats import FORMATS, has_outline, out_of_format
from .spelling import OPTIONS
from .subject import Subject

# The fields of a dialect that rule out values. The others rule out spellings, or `format`'s misses.
_LOSSES = {
    "unanchored_patterns": "it takes a `pattern` to match the whole string",
    "undeclared_keys": "it allows only declared keys",
    "undeclared_items": "it allows only declared items",
    "untyped_values": "it guesses a missing `type`",
    "fraction_digits": "it limits the digits after the point",
}


def produced(op: Op, answer: Answer) -> bool:
    return isinstance(answer, Decoded) and answer.allowed == len(op.tokens)


class Owner:
    def __init__(self, subject: Subject, target: Target) -> None:
        self._subject, self._target, self._schema = subject, target, subject.item.schema
        self._formatless = json.loads(json.dumps(self._schema), object_hook=_without_format)
        self._formatted = self._formatless != self._schema

    def quoted(self, op: Op) -> str:
        return shortened(readable(self._subject.text(op)), 300)

    def is_valid(self, op: Op) -> bool | None:
        return is_valid(self._subject.case.constraint, self._subject.text(op))

    def would_take(self, op: Op) -> bool:
        return bool(self.is_valid(op)) and not self.broken_format(op)

    def broken_format(self, op: Op, fits: Callable[[str, str], bool] = has_outline) -> str | None:
        """Of an output that is otherwise valid."""
        if not self._formatted or not self.is_valid(op):
            return None
        error = out_of_format(self._schema, self._subject.text(op), fits)
        if not error:
            return None
        return (
            f"it allows {error.instance!r:.80} for the format `{error.validator_value}` "
            f"at {error.json_path}, as in {self.quoted(op)}"
        )

    def loss(self, refused: list[Op]) -> str | None:
        """Of these valid outputs, the first that is refused for its value and not its spelling."""
        reasons = {op: why for op in refused if (why := self._why_lost(op))}
        excused = self.asked_to_refuse(list(reasons))
        if self._formatted and reasons:  # a backend may read a format more narrowly than we do
            excused |= self._produced_by(self._formatless, list(reasons))
        return next((why for op, why in reasons.items() if op not in excused), None)

    def asked_to_refuse(self, refused: list[Op]) -> set[Op]:
        """Those that only the schema's own options for the backend rule out."""
        if not (isinstance(self._schema, dict) and OPTIONS in self._schema):
            return set()
        return self._produced_by(without(self._schema, OPTIONS), refused)

    def _why_lost(self, op: Op) -> str | None:
        reference, text = self._subject.reference, self._subject.text(op)
        dialect = replace(self._target.profile.dialect, any_format=True)
        lost = f"it cannot produce {self.quoted(op)}, which is valid"
        if reference.terms.step(reference.language(dialect), text).accepts:
            return lost
        for name, cause in _LOSSES.items():
            dialect = replace(dialect, **{name: getattr(STANDARD, name)})
            if reference.terms.step(reference.language(dialect), text).accepts:
                return f"{cause}, so {lost}"
        return None

    def _produced_by(self, control: Schema, ops: list[Op]) -> set[Op]:
        if not ops:
            return set()
        case = replace(self._subject.case, constraint=Json(control), ops=tuple(ops))
        answers = self._target.play(case, case.ops)
        if not isinstance(answers, list):
            return set(ops)  # without a control there is no evidence against it
        return {op for op, answer in zip(ops, answers, strict=True) if produced(op, answer)}


def _without_format(part: dict[str, Any]) -> dict[str, Any]:
    return without(part, "format") if part.get("format") in [*FORMATS] else part
