"""Judges what a target takes: no malformed constraint, each whole of parts, each format exactly."""

import json
from collections.abc import Iterator
from contextlib import suppress

from ....core.constraint import Json, Raw, features
from ....core.constraint.parts import parts_of
from ....core.operations import Op
from ....core.violation import Held, Invalid, Observed, Ruling, Trial, Violation
from ....core.vocabulary.tokens import readable
from ....oracle.validators.string_formats import is_in_format
from ....targets.transcript import Answer, Decoded, Raised, Transcript
from .context import CaseContext, Play
from .output_causes import essence
from .outputs import is_internal

IN_NO_FORMAT = b'"? ?"'  # a string that is invalid under any `format`


def rulings(
    context: CaseContext, answers: list[Answer], play: Play, minimal: bool
) -> Iterator[Ruling]:
    match context.case.constraint:
        case Raw(flaw=flaw) if flaw:
            yield from _malformed(context, flaw, answers[0])
        case Json({"type": "string", "format": str(name), **rest}) if not rest:
            yield from _format(context, name, answers, play)
        case _:
            yield from _parts(context, answers[0], play, minimal)


def _is_taken(answer: Answer) -> bool:
    """A backend that compiles lazily may refuse at its first mask."""
    return isinstance(answer, Decoded) and bool(answer.masks)


def _taking(context: CaseContext) -> dict[str, Trial]:
    return {"is_taken": Trial(context.case.ops[:1], "bool({}.masks)", on_error=False)}


def _malformed(context: CaseContext, flaw: str, answer: Answer) -> Iterator[Ruling]:
    clause, traits = "admit.malformed-refused", features.of_constraint(context.case.constraint)
    if _is_taken(answer):
        words = f"it should be refused, since {flaw}", "it compiles, and gives a mask"
        yield Violation(
            clause,
            "malformed",
            "malformed-accepted",
            traits,
            *words,
            _taking(context),
            "not is_taken",
        )
    elif isinstance(answer, Raised | Decoded):
        yield Held(clause)


def _parts(context: CaseContext, answer: Answer, play: Play, minimal: bool) -> Iterator[Ruling]:
    clause, constraint = "admit.parts-compose", context.case.constraint
    if _is_taken(answer) and parts_of(constraint):
        yield Held(clause)
    if not isinstance(answer, Raised):
        return
    error = answer.message
    if is_internal(error, constraint) or context.profile.is_resource_limit(error):
        return
    parts, only_stop = parts_of(constraint), Op("decode", tokens=context.stop_ids[:1])
    if not parts or not context.at(()).promised:
        return
    if all(_is_taken(_first(play((only_stop,), each))) for each in parts):
        traits = features.of_constraint(constraint)
        words = "it should be taken, as each of its parts is", f"it is refused: {error}"
        about = clause, "parts", "parts-refused", essence(traits) if minimal else traits
        yield Violation(*about, *words, _taking(context), "is_taken")


def _first(transcript: Transcript) -> Answer:
    return transcript[0] if isinstance(transcript, list) else transcript


def _is_produced(op: Op, answer: Answer) -> bool:
    return isinstance(answer, Decoded) and answer.allowed == len(op.tokens)


def _producing(op: Op) -> Trial:
    return Trial((op,), f"{{}}.allowed == {len(op.tokens)}", on_error=False)


def _is_outside(name: str, output: bytes) -> bool:
    """Other clauses are about an output that is not even a string."""
    with suppress(ValueError):
        value = json.loads(output.decode())
        return isinstance(value, str) and not is_in_format(name, value)
    return False


def _format(context: CaseContext, name: str, answers: list[Answer], play: Play) -> Iterator[Ruling]:
    """Only a target that refuses a value in no format at all is taken to enforce this one."""
    clause, case = "admit.format-is-exact", context.case
    control = Op("decode", tokens=(*(context.spell(IN_NO_FORMAT) or ()), context.stop_ids[0]))
    ignored = _is_produced(control, _first(play((control,), case.constraint)))
    for op, answer in zip(case.ops, answers, strict=True):
        output = context.vocabulary.text(op.tokens[:-1])
        if not _is_outside(name, output):
            continue
        if ignored or not _is_produced(op, answer):
            yield Held(clause)
        else:
            yield Violation(
                clause,
                "format",
                "out-of-format",
                frozenset([f"format:{name}"]),
                f"{readable(output)} should be refused, since it is not a valid {name}",
                "the masks allow each of its tokens and then the stop id",
                {"faulty": _producing(op), "ignores_the_format": _producing(control)},
                "ignores_the_format or not faulty",
                Invalid(output, op.tokens[:-1]),
                drawn=(op.tokens, len(op.tokens) - 1),
                evidence=(Observed(answer=op, bits=1 << case.ops.index(op)),),
            )
