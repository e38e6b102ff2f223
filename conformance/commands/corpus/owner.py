"""A target's answers as a schema's owner sees them, which is not quite as the contract does.

Another spelling of a value will do for the owner. A lost value or an ignored `format` will not.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from conformance.core.constraint import Json, Schema
from conformance.core.constraint.schema import without
from conformance.core.dialect import STANDARD
from conformance.core.operations import Op
from conformance.core.text import shortened
from conformance.core.violation import Violation
from conformance.core.vocabulary.tokens import readable
from conformance.oracle.validators import is_valid
from conformance.targets import Target
from conformance.targets.transcript import Decoded
from .formats import FORMATS, has_outline, out_of_format
from .orders import reorderings
from .spelling import COMPACT, OPTIONS, Spelling
from .subject import Subject

MOST_MOVES = 12  # of a key, in looking for an order that the target takes
MOST_EXCUSES = 20  # refused outputs that turn out to be a matter of spelling
_TOO_MANY = "it refuses more spellings than could be followed up"

# The fields of a dialect that rule out values. The others rule out spellings, or `format`'s misses.
_LOSSES = {
    "unanchored_patterns": "it takes a `pattern` to match the whole string",
    "undeclared_keys": "it allows only declared keys",
    "undeclared_items": "it allows only declared items",
    "untyped_values": "it guesses a missing `type`",
    "fraction_digits": "it limits the digits after the point",
}


class Owner:
    def __init__(self, subject: Subject, target: Target) -> None:
        self.spelling: Spelling = COMPACT
        self.doubt: str | None = None
        self._subject, self._target, self._schema = subject, target, subject.item.schema
        self._formatless = json.loads(json.dumps(self._schema), object_hook=_without_format)

    def quoted(self, op: Op) -> str:
        return shortened(readable(self._subject.text(op)), 300)

    def is_valid(self, op: Op) -> bool | None:
        return is_valid(self._subject.case.constraint, self._subject.text(op))

    def would_take(self, op: Op) -> bool:
        return bool(self.is_valid(op)) and not self.broken_format(op)

    def broken_format(self, op: Op, fits: Callable[[str, str], bool] = has_outline) -> str | None:
        """Of an output that is otherwise valid."""
        if self._formatless == self._schema or not self.is_valid(op):
            return None
        error = out_of_format(self._schema, self._subject.text(op), fits)
        if not error:
            return None
        return (
            f"it allows {error.instance!r:.80} for the format `{error.validator_value}` "
            f"at {error.json_path}, as in {self.quoted(op)}"
        )

    def that_matter(self, violations: list[Violation]) -> Iterator[Violation]:
        """Of the valid outputs that are masked, one for each cause that is no mere spelling."""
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
        """Of these valid outputs, the first that is refused for its value."""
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
        """Whether it is refused for the order of its keys, or as the schema's options ask."""
        best, schema = self._best_order(op), self._schema
        if all(self.produces([best], schema)):
            return True
        return isinstance(schema, dict) and self._is_due_to(without(schema, OPTIONS), best)

    def _is_due_to(self, control: Schema, op: Op) -> bool:
        """Whether a laxer schema lets this refused output through, in one spelling or the other."""
        if control == self._schema:
            return False
        compact = self._subject.decoding(COMPACT.write(self._subject.text(op)))
        return any(self.produces([op, compact or op], control))

    def _best_order(self, op: Op) -> Op:
        """Moves one key at a time, for as long as the target then takes more of the output."""
        subject = self._subject

        def furthest(ops: list[Op]) -> tuple[bytes, Op]:
            pairs = zip(ops, self._allowed(ops, self._schema), strict=True)
            taken = [(subject.words.text(each.tokens[:n]), each) for each, n in pairs]
            self._target.forget_answers()
            return max(taken, key=lambda pair: len(pair[0]))

        taken, op = furthest([op])
        for _ in range(MOST_MOVES):
            if len(taken) >= len(subject.text(op)):
                break
            texts = map(self.spelling.write, reorderings(subject.text(op), taken))
            before = op
            taken, op = furthest([op, *filter(None, map(subject.decoding, dict.fromkeys(texts)))])
            if op == before:
                break
        return op

    def _allowed(self, ops: list[Op], schema: Schema) -> list[int]:
        """How many of each output's tokens the masks allow."""
        unique = tuple(dict.fromkeys(ops))
        case = replace(self._subject.case, constraint=Json(schema), ops=unique)
        answers = self._target.play(case, unique) if ops else []
        by_op = dict(zip(unique, answers, strict=True)) if isinstance(answers, list) else {}
        return [a.allowed if isinstance(a := by_op.get(op), Decoded) else 0 for op in ops]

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


def _without_format(part: dict[str, Any]) -> dict[str, Any]:
    return without(part, "format") if part.get("format") in [*FORMATS] else part
