"""Bugs in the libraries' matchers."""

import re
from typing import Any

from conformance.campaign.findings import Counterexample
from conformance.core import vocabulary
from conformance.core.constraint import Regex, as_request, schemas_in
from conformance.core.constraint.pattern import Chars, Either, Text
from conformance.core.constraint.schema import KEYWORDS, subschemas
from conformance.core.constraint.tree import nodes
from conformance.core.operations import MatcherCase
from conformance.core.vocabulary.tokens import is_utf8
from conformance.oracle.validators import is_valid

from .bug import Bug

Found = Counterexample[MatcherCase]

XGRAMMAR, LLGUIDANCE, OUTLINES = "xgrammar==0.2.9", "llguidance==1.9.1", "outlines-core==0.2.14"
INVALID_OUTPUT = "mask.sound admit.enforced-or-refused"


def _words(found: Found) -> vocabulary.Vocabulary:
    return vocabulary.load(found.case.vocabulary)


def _tokens(found: Found) -> list[int]:
    feeding = (op for op in found.case.ops if op.op.startswith(("accept", "decode")))
    return [token for op in feeding for token in op.tokens]


def _output(found: Found) -> bytes:
    return _words(found).text(each for each in _tokens(found) if each not in found.case.stop_ids)


def _schemas(found: Found) -> list[dict[str, Any]]:
    roots = schemas_in(found.case.constraint)
    return [each for root in roots for _, each in subschemas(root) if isinstance(each, dict)]


def _has(found: Found, *keywords: str) -> bool:
    return any(schema.keys() >= {*keywords} for schema in _schemas(found))


def _in_order(found: Found, *names: str) -> bool:
    ops = (op.op for op in found.case.ops)
    return all(any(op == name for op in ops) for name in names)


def _stops(found: Found) -> bool:
    return not {*_tokens(found)}.isdisjoint(found.case.stop_ids)


def _stop_told_only_to_the_matcher(found: Found) -> bool:
    return (
        found.case.stop_id_source == "matcher" and _words(found).eos not in found.violation.tokens
    )


def _stop_text_completes(found: Found) -> bool:
    texts = (_output(found) + _words(found).texts[token] for token in found.violation.tokens)
    return any(is_valid(found.case.constraint, text) for text in texts)


def _is_a_control_token(found: Found) -> bool:
    words = _words(found)
    return any(
        words.kind(each) == "special" and each != words.eos for each in found.violation.tokens
    )


def _escape_under_a_length(found: Found) -> bool:
    return (_has(found, "maxLength") or _has(found, "minLength")) and b"\\" in _output(found)


def _number_out_of_range(found: Found) -> bool:
    bounds = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
    return any(each.get("type") == "number" and bounds & {*each} for each in _schemas(found))


def _class_past_ascii(found: Found) -> bool:
    classes = (each for each in nodes(found.case.constraint) if isinstance(each, Chars))
    wide = any(not each.negated and not "".join(each.ranges).isascii() for each in classes)
    return wide and not _output(found).isascii()


def _beside_any_of(found: Found) -> bool:
    return any("anyOf" in each and len({*KEYWORDS} & {*each}) > 1 for each in _schemas(found))


def _alternatives(found: Found) -> bool:
    return any(isinstance(each, Either) for each in nodes(found.case.constraint))


def _only_words(found: Found) -> bool:
    kinds = {type(each).__name__ for each in nodes(found.case.constraint)}
    return _alternatives(found) and kinds <= {"Regex", "Grammar", "Either", "Sequence", "Text"}


def _goes_on_past_a_match(found: Found) -> bool:
    output, constraint = _output(found), found.case.constraint
    return _alternatives(found) and any(
        is_valid(constraint, output[:n]) for n in range(len(output))
    )


def _jumps_into_a_character(found: Found) -> bool:
    return _in_order(found, "forced_text") and "UnicodeDecodeError" in found.violation.observed


def _nul_in_a_regex(found: Found) -> bool:
    kind, text = as_request(found.case.constraint)
    return found.violation.symptom == "crash" and kind == "regex" and "\0" in text


def _batch_after_the_end(found: Found) -> bool:
    output, constraint = _output(found), found.case.constraint
    ends = any(is_valid(constraint, output[:n]) for n in range(len(output) + 1))
    return ends and (_in_order(found, "accept_batch") or _in_order(found, "validate"))


def _has_an_empty_alternative(found: Found) -> bool:
    choices = (each for each in nodes(found.case.constraint) if isinstance(each, Either))
    return isinstance(found.case.constraint, Regex) and any(Text("") in c.parts for c in choices)


def _has_a_long_constant(found: Found) -> bool:
    values = (v for each in _schemas(found) for v in (each.get("const"), *each.get("enum", ())))
    return any(isinstance(value, str) and len(value) > 30 for value in values)


def _day_past_the_month(found: Found) -> bool:
    return bool(re.match(rb'"\d{4}-(0[2469]|11)-(29|3[01])', _output(found)))


BUGS = [
    Bug(
        "xgrammar==0.2.7",
        "0.2.8",
        "A stop id told to the matcher is allowed early",
        "stop",
        "stop.masked-until-complete",
        _stop_told_only_to_the_matcher,
    ),
    Bug(
        XGRAMMAR,
        None,
        "A stop id's text completes the pattern",
        "stop",
        "stop.masked-until-complete",
        _stop_text_completes,
    ),
    Bug(
        XGRAMMAR,
        None,
        "Control tokens count as text",
        "special",
        "special.never-text",
        _is_a_control_token,
    ),
    Bug(
        XGRAMMAR,
        None,
        "Bits are set past the vocabulary",
        "special",
        "special.tail-bits-clear",
        lambda found: _words(found).size % 32,
    ),
    Bug(
        XGRAMMAR,
        None,
        "A bound on length drops escapes",
        "mask",
        "mask.complete",
        _escape_under_a_length,
    ),
    Bug(
        XGRAMMAR,
        None,
        "Ill-formed UTF-8 is allowed",
        "mask",
        "mask.sound",
        lambda found: not is_utf8(_output(found)),
    ),
    Bug(XGRAMMAR, None, "`anyOf` drops its siblings", "mask", INVALID_OUTPUT, _beside_any_of),
    Bug(
        "xgrammar==0.2.2",
        "0.2.3",
        "A number's range is unsound",
        "mask",
        INVALID_OUTPUT,
        _number_out_of_range,
    ),
    Bug(
        "xgrammar==0.1.29",
        "0.1.30",
        "A class loses characters past ASCII",
        "mask",
        "mask.complete",
        _class_past_ascii,
    ),
    Bug(
        "xgrammar==0.2.0",
        "0.2.1",
        "States of alternatives are merged",
        "mask",
        "mask.sound",
        _only_words,
    ),
    Bug(
        "xgrammar==0.2.3",
        "0.2.4",
        "A trigger that overlaps itself is missed",
        "trigger",
        "trigger.enforced-after",
        lambda found: "overlap" in found.violation.traits,
    ),
    Bug(
        "xgrammar==0.2.8",
        "0.2.9",
        "Jump-forward splits a character",
        "state",
        "state.forced-text-is-forced",
        _jumps_into_a_character,
    ),
    Bug(
        "xgrammar==0.2.5.post1",
        "0.2.6",
        "A NUL in a regex crashes it",
        "admit",
        "admit.bad-input-refused",
        _nul_in_a_regex,
    ),
    Bug(
        "llguidance==1.1.0",
        "1.1.1",
        "A batch after the end is an error",
        "draft",
        "draft.rejection-keeps-state draft.ends-at-stop",
        _batch_after_the_end,
    ),
    Bug(
        LLGUIDANCE,
        None,
        "Rolling back a stop takes back more",
        "state",
        "state.rollback-restores",
        lambda found: _in_order(found, "rollback") and _stops(found),
    ),
    Bug(
        LLGUIDANCE,
        None,
        "A mask is stale after a rollback",
        "state",
        "state.rollback-restores",
        lambda found: _in_order(found, "mask", "rollback", "mask") and not _stops(found),
    ),
    Bug(
        LLGUIDANCE,
        None,
        "Validating refuses a stop that is allowed",
        "stop",
        "stop.answers-agree",
        lambda found: _in_order(found, "validate"),
    ),
    Bug(
        "llguidance==1.7.0",
        "1.7.2",
        "`patternProperties` skips named keys",
        "mask",
        INVALID_OUTPUT,
        lambda found: _has(found, "properties", "patternProperties"),
    ),
    Bug(
        OUTLINES,
        None,
        "The stop id is allowed and refused",
        "stop",
        "stop.answers-agree",
        lambda found: found.violation.symptom == "allowed-but-refused",
    ),
    Bug(
        OUTLINES,
        None,
        "A reset keeps the history",
        "state",
        "state.reset-is-fresh",
        lambda found: _in_order(found, "reset", "rollback"),
    ),
    Bug(
        OUTLINES,
        None,
        "An alternative is lost behind its prefix",
        "mask",
        "mask.complete",
        _goes_on_past_a_match,
    ),
    Bug(
        OUTLINES,
        None,
        "`minimum` is ignored",
        "admit",
        "admit.enforced-or-refused",
        lambda found: _has(found, "minimum"),
    ),
    Bug(
        "xgrammar==0.2.3",
        "0.2.7",
        "`propertyNames` frees the values",
        "mask",
        INVALID_OUTPUT,
        lambda found: _has(found, "propertyNames", "additionalProperties"),
    ),
    Bug(
        "xgrammar==0.2.3",
        "0.2.6",
        "A stopped matcher in a batch ends the process",
        "state",
        "state.answers-in-time",
        lambda found: _in_order(found, "mask_together") and _stops(found),
    ),
    Bug(
        "xgrammar==0.2.3",
        "0.2.5.post1",
        "Spaces in a parameter cost ever more",
        "cost",
        "cost.steps-are-steady",
        lambda found: found.case.varies.startswith("spaces") and "xml" in str(found.case.subject),
    ),
    Bug(
        "xgrammar==0.2.8",
        "0.2.9",
        "Masks are slow under `maxLength`",
        "cost",
        "cost.steps-are-steady",
        lambda found: found.case.varies == "`maxLength`",
    ),
    Bug(
        "xgrammar==0.1.29",
        "0.2.3",
        "An empty alternative is refused",
        "admit",
        "admit.parts-compose",
        _has_an_empty_alternative,
    ),
    Bug(
        "llguidance==1.7.0",
        "1.7.2",
        "A long constant is cut",
        "mask",
        f"mask.complete {INVALID_OUTPUT}",
        _has_a_long_constant,
    ),
    Bug(
        "llguidance==1.7.0",
        "1.8.0",
        "A bound on white space is ignored",
        "mask",
        INVALID_OUTPUT,
        lambda found: getattr(found.case.constraint, "most_spaces", None),
    ),
    Bug(
        "llguidance==1.7.0",
        "1.7.3",
        "A decoder in a `Sequence` is not loaded",
        "admit",
        "admit.tokenizer-loads",
        lambda found: "tokenizer:decoder-sequence" in found.violation.traits,
    ),
    Bug(
        OUTLINES,
        None,
        "A month gets more days than it has",
        "admit",
        "admit.format-is-exact",
        _day_past_the_month,
    ),
]
