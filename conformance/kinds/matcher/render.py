"""A finding in words: the set-up, the steps in readable tokens, and what to do about it."""

from conformance.campaign.findings import Counterexample
from conformance.campaign.interfaces import Part
from conformance.campaign.render import new_finding, pieces
from conformance.core import vocabulary
from conformance.core.constraint import Constraint, describe
from conformance.core.operations import MatcherCase, Op
from conformance.core.results import Finding, Piece
from conformance.core.text import shortened
from conformance.core.violation import Invalid, Violation
from conformance.targets import Target
from conformance.targets.transcript import Profile
from .judge.outputs.causes import breaches
from .judge.setting import Setting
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


def format_finding(target: Target, found: Counterexample[MatcherCase]) -> Finding:
    case, finding = found.case, new_finding(target.spec.id, Part(), found, meaning)
    if finding.clause == "stop.default-loading":
        finding.remedy += " " + how_to_tell(target.profile)
    finding.constraint, finding.stop_ids = (
        describe(case.constraint),
        _stop_ids(case, target.profile),
    )
    finding.steps = [_step(case, op) for op in found.violation.ops]
    finding.keywords = lost_keywords(case.constraint, found.violation)
    finding.tokens = _tokens(case, found.violation, target.profile)
    return finding


def lost_keywords(constraint: Constraint | None, violation: Violation) -> list[str]:
    """The rows of the keyword table that a finding's invalid output gets past."""
    if not (constraint and isinstance(violation.claim, Invalid) and "invalid" in violation.symptom):
        return []
    names = {each.keyword for each in breaches(constraint, violation.claim.output)}
    names |= {_KEYWORD_OF.get(each or "") for each in (*names, *violation.traits)}
    tags = (each.removeprefix("tag:") for each in violation.traits if each.startswith("tag:"))
    names |= {row for name in tags for row in (f"tag: {name}", f"tag option: {name}")}
    return sorted(filter(None, names))


def how_to_tell(profile: Profile) -> str:
    if profile.single_stop_id or not profile.stop_routes:
        return "This one cannot be told more than one, so the engine has to mask the others itself."
    return f"Here, use {' or '.join(profile.stop_routes.values())}."


def _stop_ids(case: MatcherCase, profile: Profile) -> str:
    words = vocabulary.load(case.vocabulary)
    ids = case.stop_ids if case.told == "default" else profile.told(case, words.eos)
    listed = ", ".join(f"{words.kind(token)} {words.show(token)}" for token in ids)
    return f"{listed}; " + ("not told" if case.told == "default" else f"told to the {case.told}")


def _step(case: MatcherCase, op: Op) -> str:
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


def _tokens(case: MatcherCase, violation: Violation, profile: Profile) -> list[Piece]:
    setting = Setting(case, profile)
    given = [token for op in violation.ops for token in op.tokens]
    tokens, offending = violation.drawn or (given, None)
    if violation.tokens:  # a fresh matcher was fed the output, and asked about this one
        asked = violation.ops[-1].tokens
        tokens = [*given[: len(given) - len(asked)], violation.tokens[0]]
        offending = len(tokens) - 1
    elif violation.symptom == "invalid-output":
        doomed = (n for n in range(len(tokens) - 1) if setting.at(tuple(tokens[: n + 1])).illegal)
        offending = next(doomed, offending)
    return pieces(setting.vocabulary, tokens, offending)
