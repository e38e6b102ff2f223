"""Lazy structural tags as terms: a string search for the triggers, with a rule for each state."""

from typing import NamedTuple

from ..constraint import Tags
from .characters import UNICODE, points, utf8, without
from .json_schema import JsonLowering
from .terms import Term, Terms


class Awaiting(NamedTuple):
    """Names the rule for free text whose longest suffix that begins a trigger is `partial`."""

    partial: bytes
    may_stop: bool
    side: JsonLowering  # each side and dialect has rules of its own


def is_awaiting(term: Term) -> bool:
    return any(isinstance(option.key, Awaiting) for option in term.options)


def lower_tags(terms: Terms, constraint: Tags, json: JsonLowering, wide: bool) -> Term:
    # What follows each trigger, up to the end of its tag.
    bodies = {
        trigger.encode(): terms.alt(
            *(
                terms.seq(
                    terms.literal(tag.begin[len(trigger) :].encode()),
                    json.document(tag.schema),
                    terms.literal(tag.end.encode()),
                )
                for tag in constraint.opened_by(trigger)
            )
        )
        for trigger in constraint.triggers
    }
    whole_tag = terms.alt(*(terms.seq(terms.literal(t), body) for t, body in bodies.items()))

    # Ill-formed bytes in free text are unspecified: *may* reads bytes and *must* characters.
    alphabet = "".join(constraint.triggers)
    if wide:
        units = [bytes([byte]) for byte in dict.fromkeys(alphabet.encode())]
        other = terms.one_of(set(range(256)) - set(alphabet.encode()))
    else:
        units = [char.encode() for char in dict.fromkeys(alphabet)]
        other = utf8(terms, without(UNICODE, points(alphabet)))

    def after_tag() -> Term:
        return terms.empty if constraint.stop_after_first else awaiting(b"", True)

    def after_text(text: bytes, may_stop: bool) -> Term:
        while not any(trigger.startswith(text) for trigger in bodies):
            text = text[1:]
        return terms.seq(bodies[text], after_tag()) if text in bodies else awaiting(text, may_stop)

    def awaiting(partial: bytes, may_stop: bool) -> Term:
        def body() -> Term:
            return terms.alt(
                terms.seq(other, awaiting(b"", may_stop)),
                *(terms.seq(terms.literal(u), after_text(partial + u, may_stop)) for u in units),
            )

        example = b"" if may_stop else (other.example if partial else b"") + whole_tag.example
        return terms.rule(Awaiting(partial, may_stop, json), example, body)

    # Backends differ on whether `at_least_one` permits text before the first tag.
    if constraint.at_least_one and not wide:
        return terms.seq(whole_tag, after_tag())
    return awaiting(b"", not constraint.at_least_one)
