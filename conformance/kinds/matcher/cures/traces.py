"""Changes to the set-up of a case with operations. Each is yielded if it shows the cause."""

from collections.abc import Iterator

from msgspec.structs import replace

from ....core.constraint import Regex, Tag, Tags
from ....core.constraint.pattern import Text
from ....core.operations import MatcherCase
from ....core.vocabulary import Generated, Token
from ....oracle.reference.masks import unpack
from ....targets import Target
from ..judge.fresh import MASK, fresh_ops
from . import titles
from .experiment import Cure, Experiments

_TWO_STOPS = Generated(
    "byte-level", (Token("<eos>", "special"), Token("<end>", "special")), 0, 0, eos=256
)
UNREAD_STOP_IDS = Cure(
    ("unread", "stop ids"),
    "Stop ids after the first are ignored: neither masked in mid-output nor allowed after it",
    "With two stop ids, the mask after a complete output has only the first.",
)


def cures(lab: Experiments) -> Iterator[Cure]:
    case, violation = lab.case, lab.violation
    if violation.check in ("fresh", "alive", "declined"):
        return  # the reducer has tried each operation and setting, and the traits are what is left
    yield from _unread_schemas(lab)
    token = next(iter(violation.tokens), None)
    is_further = token in case.stop_ids[1:] and case.stop_id_source != "default"
    if is_further and not reads_further_stop_ids(lab.target):
        yield UNREAD_STOP_IDS
    if violation.symptom == "allowed" and token and lab.vocabulary.kind(token) == "special":
        stop_ids = tuple(dict.fromkeys((token, *case.stop_ids)))
        told = replace(case, stop_ids=stop_ids, stop_id_source="tokenizer")
        if violation.clause != "stop.masked-until-complete" and _is_masked(lab, told, token):
            evidence = "Giving it to the backend as a stop id cures it."
            yield Cure(("told", violation.cause), titles.uncured(lab), evidence, told)


def reads_further_stop_ids(target: Target) -> bool:
    ops = fresh_ops((ord("a"),), MASK)
    answers = target.play(
        MatcherCase(_TWO_STOPS, (256, 257), "tokenizer", Regex(Text("a")), ops), ops
    )
    mask = answers[-1] if isinstance(answers, list) else None
    return not isinstance(mask, bytes) or bool(unpack(mask)[257]) or not unpack(mask)[256]


def _is_masked(lab: Experiments, case: MatcherCase, token: int) -> bool:
    result = lab.executor.check(case)
    return result.is_answered and not any(token in each.tokens for each in result.violations)


def _unread_schemas(lab: Experiments) -> Iterator[Cure]:
    """A tag's schema is unread if the masks at its start are the same without it."""
    if not isinstance(tags := lab.case.constraint, Tags):
        return
    anything = replace(tags, tags=tuple(Tag(each.begin, {}, each.end) for each in tags.tags))
    nulls = replace(tags, tags=tuple(replace(each, schema={"type": "null"}) for each in tags.tags))
    opening = lab.vocabulary.spell(tags.tags[0].begin.encode(), lab.case.stop_ids) or ()
    at_the_start = replace(lab.case, constraint=nulls, ops=fresh_ops(opening, MASK))
    lax = replace(lab.case, constraint=anything)
    if lab.reads_alike(lax, at_the_start) and lab.reads_alike(lax):
        # A fault that the schema plays no part in is still there, and the same, without it.
        again = lab.executor.recheck(lax).violations
        if not any(
            each.is_like(lab.violation) and each.cause == lab.violation.cause for each in again
        ):
            evidence = "The masks are the same with `{}` in place of each tag's schema."
            yield Cure(
                ("unread", "schemas"), "A structural tag's schema is never enforced", evidence
            )
