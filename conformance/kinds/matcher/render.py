"""A finding in words: the set-up, the steps in readable tokens, and what to do about it."""

from collections.abc import Callable
from typing import Any

from conformance.campaign.findings import Finding
from conformance.core import vocabulary
from conformance.core.constraint import Constraint, Raw, as_request
from conformance.core.contract import CLAUSES
from conformance.core.operations import Case, Op
from conformance.core.results import Report
from conformance.core.text import shortened
from conformance.core.violation import Invalid, Violation
from conformance.targets import Target
from conformance.targets.transcript import Profile
from . import drawing
from .judge.outputs.causes import breaches
from .traits import meaning

_KEYWORD_OF = {"then": "if", "else": "if", "allOf-of-several": "allOf", "named-ref": "$ref"}
_PHRASES = {
    "new": "new matcher",
    "new_reloaded": "new matcher on the grammar, serialised and loaded",
    "new_reshaped": "new matcher on the same tags in the other shape",
    "decode": "mask and accept in turn",
    "decode_forced": "with token forcing on, mask and accept in turn",
    "accept_batch": "accept in one call",
    "accept_all": "accept all, or fail,",
    "accept_text": "accept as one string",
    "accept_together": "accept in one call a token each,",
    "accept_text_together": "accept in one call a string each,",
    "rollback_together": "rollback in one call, each by",
    "reload": "serialise and load",
    "mask_otherwise": "mask by its other calls",
    "mask_together": "mask in one call",
    "draft_masks": "masks for the draft",
    "sample": "sample, favouring",
    "forced_text": "jump-forward text",
    "forced_tokens": "jump-forward tokens",
    "fork": "fork of",
}


def report_of(target: str, finding: Finding[Any], meaning: Callable[[str], str]) -> Report:
    """All but its files, and its set-up and steps, which depend on the kind of case."""
    violation = finding.violation
    excuse = f" Here it is a SHOULD, as {violation.excuse}." if violation.excuse else ""
    return Report(
        target=target,
        clause=violation.clause,
        level=violation.level,
        cause=violation.cause,
        in_baseline=False,
        found_by="search" if finding.first_seen else "baseline",
        vocabularies=finding.vocabularies,
        constraint=None,
        stop_ids=None,
        steps=[],
        expected=shortened(violation.expected),
        observed=shortened(violation.observed),
        needs=[meaning(trait) for trait in sorted(violation.traits)],
        witness=shortened(finding.witness),
        remedy=CLAUSES[violation.clause].remedy + excuse,
        stderr=violation.stderr,
        case="",
        repro="",
        blame=finding.blame,
        check=violation.check,
        first_seen=finding.first_seen,
    )


def tell(target: Target, finding: Finding[Case]) -> Report:
    case, report = finding.case, report_of(target.spec.id, finding, meaning)
    if report.clause == "stop.default-loading":
        report.remedy += " " + how_to_tell(target.profile)
    report.constraint, report.stop_ids = describe(case.constraint), _stop_ids(case, target.profile)
    report.steps = [_step(case, op) for op in finding.violation.ops]
    report.keywords = lost_keywords(case.constraint, finding.violation)
    report.tokens = drawing.of_matcher(case, finding.violation, target.profile)
    return report


def lost_keywords(constraint: Constraint | None, violation: Violation) -> list[str]:
    """The rows of the keyword table that a finding's invalid output gets past."""
    if not (constraint and isinstance(violation.claim, Invalid) and "invalid" in violation.symptom):
        return []
    names = {each.keyword for each in breaches(constraint, violation.claim.output)}
    names |= {_KEYWORD_OF.get(each or "") for each in (*names, *violation.traits)}
    tags = (each.removeprefix("tag:") for each in violation.traits if each.startswith("tag:"))
    names |= {row for name in tags for row in (f"tag: {name}", f"tag option: {name}")}
    return sorted(filter(None, names))


def describe(constraint: Constraint) -> str:
    kind, text = as_request(constraint)
    if isinstance(constraint, Raw):
        text = constraint.expression
    return f"{kind.replace('_', ' ')} {shortened(text)}".strip()


def how_to_tell(profile: Profile) -> str:
    if profile.single_stop_id or not profile.stop_routes:
        return "This one cannot be told more than one, so the engine has to mask the others itself."
    return f"Here, use {' or '.join(profile.stop_routes.values())}."


def _stop_ids(case: Case, profile: Profile) -> str:
    words = vocabulary.load(case.vocabulary)
    ids = case.stop_ids if case.told == "default" else profile.told(case, words.eos)
    listed = ", ".join(f"{words.kind(token)} {words.show(token)}" for token in ids)
    return f"{listed}; " + ("not told" if case.told == "default" else f"told to the {case.told}")


def _step(case: Case, op: Op) -> str:
    several = any(each.matcher != op.matcher for each in case.ops)
    parts = [
        f"m{op.matcher}:" if several else "",
        _PHRASES.get(op.op, op.op),
        str(op.count) if op.op.startswith("rollback") else "",
        shortened(vocabulary.load(case.vocabulary).show(*op.tokens)),
        "with" if op.op.endswith("_together") else "",
        *(f"m{other}" for other in op.others),
    ]
    return " ".join(filter(None, parts))
