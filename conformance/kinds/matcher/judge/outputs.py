"""Judges whole outputs, decoded token by token: the `mask` and `admit` families.

An independent validator says whether an output is valid. The reference says only whether a valid
one is within the target's dialect.
"""

import re
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from ....core.constraint import Constraint, Raw, as_request, features
from ....core.operations import Op
from ....core.violation import Held, Observed, Ruling, Trial, Violation
from ....core.vocabulary.tokens import readable
from ....oracle.reference.masks import unpack
from ....targets.transcript import Answer, Decoded, Raised
from ....worker.portable import REPORT
from .context import CaseContext, Play
from .decoding import Decoding
from .output_causes import essence, of_tokenizer

# Errors that show a bug in the backend, not a refusal of the input.
INTERNAL_ERROR = re.compile(r"(?i)panic|internal (check|error)|^(System|Assertion|Key|Index)Error")


def rulings(context: CaseContext, answers: list[Answer], play: Play | None) -> Iterator[Ruling]:
    """`play` is given only for a reduced case, to run the controls that narrow down its cause."""
    by_op = dict(zip(context.case.ops, answers, strict=True))
    for op, answer in by_op.items():
        if isinstance(answer, Decoded):
            yield from Decoding(context, op, answer, play).rulings()
            unforced = by_op.get(replace(op, op="decode"))
            if op.op == "decode_forced" and isinstance(unforced, Decoded):
                yield from _forcing(context, op, answer, unforced)
    error = next((each.message for each in answers if isinstance(each, Raised)), None)
    if error and is_internal(error, context.case.constraint):
        yield _internal_error(context, error, minimal=bool(play))
        return
    if error:
        yield Held("admit.enforced-or-refused")
    if is_hostile(context.case.constraint) and (error or isinstance(answers[0], Decoded)):
        yield Held("admit.bad-input-refused")


def is_internal(error: str, constraint: Constraint) -> bool:
    """Text that also stands in the constraint does not count, since an error may quote that."""
    sent = as_request(constraint)[1]
    return any(found[0] not in sent for found in INTERNAL_ERROR.finditer(error))


def is_hostile(constraint: Constraint) -> bool:
    return isinstance(constraint, Raw) or "\0" in as_request(constraint)[1]


def _internal_error(context: CaseContext, error: str, minimal: bool) -> Violation:
    traits = features.of_constraint(context.case.constraint)
    return Violation(
        "admit.bad-input-refused",
        "output",
        "internal-error",
        essence(traits) if minimal else traits,
        "the constraint should work, or be refused with an ordinary error",
        f"the backend fails with an internal error: {error}",
        {"answer": Trial(context.case.ops[:1], "{}.taken", on_error=REPORT)},
        f"not re.search({INTERNAL_ERROR.pattern!r}, str(answer))",
    )


def _forcing(context: CaseContext, op: Op, forced: Decoded, unforced: Decoded) -> Iterator[Ruling]:
    """A forced mask must be a subset of the unforced one. Only ordinary tokens are compared."""
    vocab, twin = context.vocabulary, replace(op, op="decode")
    pairs = zip(forced.masks, unforced.masks[: unforced.allowed + 1], strict=False)
    for index, (narrow, wide) in enumerate(pairs):
        extra = (unpack(narrow) & ~unpack(wide))[: vocab.size] & vocab.ordinary
        if extra.any():
            token = int(extra.argmax())
            trial = partial(Trial, view=f"{{}}.masks[{index}]", bit=token)
            yield Violation(
                "mask.complete",
                "output",
                "forced-outside-mask",
                of_tokenizer(context.case) | {"forcing"},
                f"after {readable(vocab.text(op.tokens[:index]))}, the mask with token forcing "
                "should be a subset of the mask without it",
                f"{vocab.show(token)} is allowed only with token forcing",
                {"forced": trial((twin, op)), "unforced": trial((twin,))},
                "unforced or not forced",
                evidence=(Observed(op, 1 << index, answer=token),),
            )
            return
