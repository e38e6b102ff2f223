"""A target's answers as a schema's owner sees them, which differs a little from the contract.

The owner accepts another spelling of a value, but not a lost value or an ignored `format`.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from ...core.constraint import Json, Schema
from ...core.constraint.schema import without
from ...core.dialect import STANDARD
from ...core.operations import Op
from ...core.text import shortened
from ...core.violation import Violation
from ...core.vocabulary.tokens import readable
from ...oracle.validators import is_valid
from ...targets import Target
from ...targets.transcript import Decoded
from .formats import FORMATS, has_outline, out_of_format
from .prepared import PreparedSchema
from .spelling import COMPACT, OPTIONS, Spelling, reorderings

MOST_MOVES = 12  # of a key, while looking for an order that the target allows
MOST_EXCUSES = 20  # refused outputs that turn out to be a matter of spelling
_TOO_MANY = "it refuses more spellings than could be followed up"

# The dialect fields that rule out values. The others rule out spellings or ill-formatted strings.
_LOSSES = {
    "unanchored_patterns": "it takes a `pattern` to match the whole string",
    "undeclared_keys": "it allows only declared keys",
    "undeclared_items": "it allows only declared items",
    "untyped_values": "it guesses a missing `type`",
    "fraction_digits": "it limits the digits after the point",
}


class OwnerView:
    def __init__(self, prepared: PreparedSchema, target: Target) -> None:
        self.spelling: Spelling = COMPACT
        self.doubt: str | None = None
        self._prepared, self._target, self._schema = prepared, target, prepared.item.schema
        self._formatless = json.loads(json.dumps(self._schema), object_hook=_without_format)

    def quoted(self, op: Op) -> str:
        return shortened(readable(self._prepared.text(op)), 300)

    def is_valid(self, op: Op) -> bool | None:
        return is_valid(self._prepared.case.constraint, self._prepared.text(op))

    def should_allow(self, op: Op) -> bool:
        return bool(self.is_valid(op)) and not self.broken_format(op)

    def broken_format(self, op: Op, fits: Callable[[str, str], bool] = has_outline) -> str | None:
        """A message, if the output is valid except for a `format`."""
        if self._formatless == self._schema or not self.is_valid(op):
            return None
        error = out_of_format(self._schema, self._prepared.text(op), fits)
        if not error:
            return None
        return (
            f"it allows {error.instance!r:.80} for the format `{error.validator_value}` "
            f"at {error.json_path}, as in {self.quoted(op)}"
        )

    def relevant(self, violations: list[Violation]) -> Iterator[Violation]:
        """Keeps one `valid-masked` per cause that is not only spelling, and all other symptoms."""
        masked: dict[frozenset[str], list[Violation]] = {}
        for each in violations:
            if each.symptom == "valid-masked":
                masked.setdefault(each.traits, []).append(each)
            else:
                yield each
        for alike in masked.values():
            alike.sort(key=lambda each: len(each.ops[0].tokens))
            real = (each for each in alike[:MOST_EXCUSES] if not self._is_excused(each.ops[0]))
            if first := next(real, None):
                yield first
            elif alike[MOST_EXCUSES:]:
                self.doubt = _TOO_MANY

    def loss(self, refused: Iterable[Op]) -> str | None:
        """A message on the first of these valid outputs that is refused for its value."""
        for count, op in enumerate(refused):
            if count == MOST_EXCUSES:
                self.doubt = _TOO_MANY
                break
            best = self._best_order(op)
            why = self._why_lost(op) or self._why_lost(best)
            # A backend may rightly read a format more narrowly than its outline.
            if why and not self._is_excused(best) and not self._is_due_to(self._formatless, best):
                return why
        return None

    def produces(self, ops: list[Op], schema: Schema) -> list[bool]:
        return [n == len(op.tokens) for op, n in zip(ops, self._allowed(ops, schema), strict=True)]

    def _is_excused(self, op: Op) -> bool:
        """Whether the output is refused only for its key order, or for the schema's options."""
        best, schema = self._best_order(op), self._schema
        if all(self.produces([best], schema)):
            return True
        return isinstance(schema, dict) and self._is_due_to(without(schema, OPTIONS), best)

    def _is_due_to(self, control: Schema, op: Op) -> bool:
        """Whether a laxer schema lets this refused output through, in one spelling or the other."""
        if control == self._schema:
            return False
        compact = self._prepared.decode_op(COMPACT.write(self._prepared.text(op)))
        return any(self.produces([op, compact or op], control))

    def _best_order(self, op: Op) -> Op:
        """Moves one key at a time, for as long as the target then allows more of the output."""
        prepared = self._prepared

        def furthest(ops: list[Op]) -> tuple[bytes, Op]:
            pairs = zip(ops, self._allowed(ops, self._schema), strict=True)
            taken = [(prepared.vocab.text(each.tokens[:n]), each) for each, n in pairs]
            self._target.forget_answers()
            return max(taken, key=lambda pair: len(pair[0]))

        taken, op = furthest([op])
        for _ in range(MOST_MOVES):
            if len(taken) >= len(prepared.text(op)):
                break
            texts = map(self.spelling.write, reorderings(prepared.text(op), taken))
            before = op
            taken, op = furthest([op, *filter(None, map(prepared.decode_op, dict.fromkeys(texts)))])
            if op == before:
                break
        return op

    def _allowed(self, ops: list[Op], schema: Schema) -> list[int]:
        """How many of each output's tokens the masks allow."""
        unique = tuple(dict.fromkeys(ops))
        case = replace(self._prepared.case, constraint=Json(schema), ops=unique)
        answers = self._target.play(case, unique) if ops else []
        by_op = dict(zip(unique, answers, strict=True)) if isinstance(answers, list) else {}
        return [a.allowed if isinstance(a := by_op.get(op), Decoded) else 0 for op in ops]

    def _why_lost(self, op: Op) -> str | None:
        reference, text = self._prepared.reference, self._prepared.text(op)
        dialect = replace(self._target.profile.dialect, any_format=True)
        lost = f"it cannot produce {self.quoted(op)}, which is valid"
        if reference.terms.step(reference.language(dialect), text).accepts:
            return lost
        for name, cause in _LOSSES.items():
            dialect = replace(dialect, **{name: getattr(STANDARD, name)})
            if reference.terms.step(reference.language(dialect), text).accepts:
                return f"{cause}, so {lost}"
        return None


def _without_format(part: dict[str, Any]) -> dict[str, Any]:
    return without(part, "format") if part.get("format") in [*FORMATS] else part
