"""The parts of a title: what the constraint has, what goes wrong, and when."""

from ....core.constraint import Constraint, Json, Structure, Styled, as_request, formats
from ....core.constraint.schema import KEYWORDS, subschemas
from ....core.constraint.tree import nodes
from ....core.faults import headline, plain_title
from ....core.text import code, listed
from ....core.violation import Valid, Violation
from ..traits import meaning
from .experiment import Experiments

_EFFECTS = {
    "invalid-output": "allows invalid output",
    "valid-masked": "rules out valid output",
    "allowed-but-refused": "makes the mask allow a token that accept refuses",
    "masked-but-accepted": "makes the mask lack a token that accept takes",
    "stuck": "leads to a state that allows no token",
    "forced-outside-mask": "forces a token that the grammar does not allow",
    "internal-error": "gets an internal error",
    "refused": "is now refused",
    "parts-refused": "is refused, though each of its parts is taken",
    "out-of-format": "allows a value that is not in that format",
    "crash": "crashes the process",
    "hang": "hangs the process",
    "memory": "exhausts the memory",
}
_CONDITIONS = {
    "not-special": "it is not marked special",
    "added-token": "it is an added token",
    "text-fits": "its text would fit there",
    "text-completes": "its text would complete the output",
    "in-base-vocabulary": "it is in the tokenizer's base vocabulary",
    "untold-eos": "it is the tokenizer's eos",
    "told-to-matcher": "the stop ids are overridden on the matcher",
    "extra-id": "it is not the first stop id",
    "angle-brackets": "its text is in angle brackets",
    "over-32-bits": "it does not fit in 32 bits",
    "over-stop": "a stop id is undone",
    "over-trigger": "a trigger is undone",
    "mask": "a mask was asked for before",
    "history-length": "it is rolled back further than it has gone",
    "rollback": "it is rolled back",
    "past-stop": "more tokens follow the stop id",
    "fatal-path": "the call is all or nothing",
    "draft-refuses-stop": "the output is complete, where only accept takes it",
    "overlap": "the trigger comes straight after a partial one",
    "trigger-ends-inside-token": "the trigger ends inside a token",
}
# What the headline of a clause says already.
_IMPLIED = {
    "state.rollback-restores": {"rollback"},
    "state.reset-is-fresh": {"reset"},
    "state.round-trips": {"reloaded"},
    "state.compiles-alike": {"kept-compiler"},
    "state.mask-is-pure": {"mask", "flags"},
    "state.masks-agree": {"other-call"},
    "state.forced-text-is-forced": {"jump-forward"},
    "draft.ends-at-stop": {"batch", "reaches-stop"},
    "draft.batch-equals-steps": {"batch"},
    "draft.validate-is-pure": {"validate"},
    "draft.rows-match-positions": {"draft", "mask"},
}


def effect(violation: Violation) -> str:
    if "not-json" in violation.traits:
        return "allows output that is not JSON"
    if "ill-formed-utf8" in violation.traits:
        return "allows bytes that are not UTF-8"
    return _EFFECTS.get(violation.symptom, "goes wrong")


def keywords_of(constraint: Constraint) -> list[str]:
    """Those of a schema but `type`, or a structural tag's options and its innermost formats."""
    if isinstance(constraint, Json):
        places = (each for _, each in subschemas(constraint.schema) if isinstance(each, dict))
        found = [key for each in places for key in each if key in KEYWORDS and key != "type"]
    elif isinstance(constraint, Styled):
        found = list(formats.options(constraint))
    elif isinstance(constraint, Structure) and constraint.syntax == "tag":
        own = [each for each in nodes(constraint) if type(each).__module__ == formats.__name__]
        found = [name for each in own for name in formats.options(each) if name != "named"]
        found = found or [formats.type_name(e) for e in own if isinstance(e, formats.Format)]
    else:
        return []
    return [each for each in dict.fromkeys(found) if each != "const_string"]


def subject(lab: Experiments) -> str:
    """The constraint by its keywords, or whole if it has none."""
    kind, text = as_request(lab.case.constraint)
    if names := keywords_of(lab.case.constraint):
        first, *rest = map(code, names[:4])
        return f"{first} with {listed(rest)}" if rest else first
    name = "grammar" if kind in ("ebnf", "lark") else kind
    return f"The {name.replace('json_', '').replace('_', ' ')} {code(text.replace(chr(10), '; '))}"


def example(lab: Experiments) -> str:
    return f"{code(lab.output)} under {code(as_request(lab.case.constraint)[1])}"


def uncured(lab: Experiments) -> str:
    """A title that says what was seen, and nothing of why."""
    violation = lab.violation
    if lab.case.decodes:
        return _of_output(lab)
    traits = violation.traits - _IMPLIED.get(violation.clause, set())
    traits -= {"text-fits"} if "text-completes" in traits else set()
    conditions = [text for trait, text in _CONDITIONS.items() if trait in traits]
    others = [meaning(each) for each in sorted(traits - {"error", *_CONDITIONS})]
    title = headline(violation.clause, violation.symptom)
    title += ", and raises an error" if "error" in traits else ""
    title += f" if {listed(conditions)}" if conditions else ""
    return title + (f", given {listed(others)}" if others else "")


def _of_output(lab: Experiments) -> str:
    violation, (kind, text) = lab.violation, as_request(lab.case.constraint)
    whole = f"The schema {code(text, 130)}" if kind == "json_schema" else subject(lab)
    if violation.check in ("malformed", "loads"):
        needs = [meaning(each) for each in sorted(violation.traits)]
        return plain_title(violation.clause, violation.symptom, needs)
    if "mask-error" in violation.traits:
        return "T" + violation.observed[1:].partition(". ")[0]
    if "other-token" in violation.traits:
        what = headline(violation.clause, violation.symptom)
        return f"{what}, depending on another token of the vocabulary"
    if not violation.claim:
        return f"{whole} {effect(violation)}"
    if not isinstance(violation.claim, Valid):
        return f"{whole} {effect(violation)}, such as {code(lab.output)}"
    silent = ", and the docs do not say so" if violation.symptom == "undocumented" else ""
    return f"{whole} rules out the valid output {code(lab.output)}{silent}"
