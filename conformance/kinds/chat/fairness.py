"""Whether a parser can be blamed for a reply, or the format left the model's text open."""

import json

from ...core.violation import Violation
from .case import THINKING, Call, Chat, Turn, calls_of, text_of
from .judge import forbidden
from .route import Route, style_of

# Without a grammar in force, a text with one of these traits may not be well-formed.
_DELICATE = {"marker", "escapes", "punctuation", "odd-key", "padding", "marker-like", "json-text"}


def why_not_tried(route: Route, case: Chat) -> str | None:
    """What a plain chat has shown that this one cannot be judged for."""
    has_text = any(map(text_of, case.turns)) and not forbidden(case, case.turns[0])
    if has_text and not case.reasoning_parser and not route.keeps_plain_text:
        return "plain text does not pass through it, so its format must frame that"
    if case.opening not in (None, "skipped") and case.opening not in route.openings:
        return "a plain chat that begins this way does not pass through it"
    is_constrained = case.response_format or case.is_forced or case.strict
    if is_constrained and case.opening in THINKING and not route.thinks_under_a_grammar:
        return "under a grammar it allows no reasoning, or no switch for that is known"
    whole = route.whole(case)
    if not whole["limit"]:
        return "the cut leaves no token"
    # Only a grammar vouches for an odd spelling, and only with one is a schema promised.
    is_disobedient = forbidden(case, case.turns[0]) in ("schema-unenforced", "wrong-tool")
    needs_a_grammar = case.spacing or case.variant or is_disobedient
    if needs_a_grammar and whole["has_spoken"] and not whole["grammar"]:
        return "no grammar applies to it"
    return None


def is_another_reading(route: Route, case: Chat, violation: Violation) -> bool:
    """Whether the format writes the values that came just as it writes those that were due."""
    if violation.symptom != "value-changed":
        return False
    (choice,), (turn,) = route.whole(case)["choices"], case.turns
    if [each["name"] for each in choice["calls"]] != [each.name for each in calls_of(turn)]:
        return False
    got = (Call(each["name"], json.loads(each["arguments"])) for each in choice["calls"])
    return _reads_as(route, case, tuple(next(got) if isinstance(e, Call) else e for e in turn))


def is_well_formed(route: Route, case: Chat, violation: Violation) -> bool:
    turn = case.turns[0]
    if not calls_of(turn):
        return True
    if "several-arguments" in violation.traits:
        # A grammar that takes arguments in any order lets the writer stop after the first.
        first_only = tuple(
            each if isinstance(each, str) else Call(each.name, dict([*each.arguments.items()][:1]))
            for each in turn
        )
        if _reads_as(route, case, first_only):
            return False
    if (case.strict and route.whole(case)["grammar"]) or violation.traits.isdisjoint(_DELICATE):
        return True
    text, choice = route.written(case, turn).text, style_of(case, turn).choice
    return route.format_of(case).allows(text, case.tools, choice)


def _reads_as(route: Route, case: Chat, other: Turn) -> bool:
    turn = case.turns[0]
    return route.format_of(case).reads_as(route.written(case, turn), other, style_of(case, turn))
