"""Judges what a matcher says beside its masks, against its own mask and the output's text."""

from collections.abc import Iterator

from ....core.violation import Held, Observed, Ruling, Trial, Violation
from ....core.vocabulary.tokens import readable
from ....oracle.reference.masks import unpack
from ....oracle.validators.fields import Fields
from ....targets.transcript import Report
from .context import CaseContext
from .follow import Observation
from .fresh import MASK, Fresh, fresh_ops

CLAUSE = "state.reports-are-true"

# A field of the report, what is said and what is true, and the same reading of it in a script.
Claim = tuple[str, object, object, str]


def rulings(context: CaseContext, seen: Observation, fresh: Fresh) -> Iterator[Ruling]:
    if not isinstance(seen.answer, Report) or fresh.get((seen.history, seen.query)) != seen.answer:
        return  # a difference from a fresh matcher is for `state` to report
    for field, said, true, view in _claims(context, seen, fresh):
        if said == true:
            yield Held(CLAUSE)
            continue
        ended = " and a stop id" if context.terminated(seen.history) else ""
        output = readable(context.at(seen.history).output)
        yield Violation(
            CLAUSE,
            "report",
            "misreported",
            frozenset([f"report:{field}"]),
            f"after {output}{ended}, it should report `{field}` as {true!r}",
            f"it reports {said!r}",
            {"said": Trial(fresh_ops(seen.history, seen.query), view)},
            f"said == {true!r}",
            evidence=(Observed(seen.step, 1 << Report.__struct_fields__.index(field), repr(said)),),
        )


def _claims(context: CaseContext, seen: Observation, fresh: Fresh) -> Iterator[Claim]:
    said, is_terminated = seen.answer, context.terminated(seen.history)
    if said.terminated is not None:
        yield "terminated", said.terminated, is_terminated, '{}["terminated"]'
    if said.stop_ids is not None and context.case.stop_id_source != "default":
        yield "stop_ids", {*said.stop_ids}, {*context.stop_ids}, 'set({}["stop_ids"])'
    if is_terminated:
        return
    mask, position = fresh.get((seen.history, MASK)), context.at(seen.history)
    if said.complete is not None and isinstance(mask, bytes):
        may_stop = bool(unpack(mask)[context.stop_ids[0]])
        # Where the mask is wrong about the stop id, another clause says so.
        if position.complete if may_stop else position.incomplete:
            yield "complete", said.complete, may_stop, '{}["complete"]'
    if position.illegal or not (fields := Fields.of(context.case.constraint, position.output)):
        return
    for name, values in fields.captures().items() if said.captures is not None else ():
        view = f'[*dict.fromkeys(v for name, v in {{}}["captures"] if name == {name!r})]'
        listed = (value for each, value in said.captures if each == name)
        # No docs say whether a value that is captured twice is listed twice.
        yield "captures", [*dict.fromkeys(listed)], [*dict.fromkeys(values)], view
    if said.temperatures and (settled := fields.temperatures()):
        yield "temperatures", {*said.temperatures}, settled, 'set({}["temperatures"])'
