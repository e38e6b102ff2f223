"""What each trait of a cause means, for a reader who has not seen the docs."""

from ...core.constraint.schema import KEYWORDS
from ...core.errors import HarnessError

MEANINGS = {
    "mask": "an earlier call for a mask",
    "flags": "an earlier read of the matcher's status flags",
    "validate": "a validate call",
    "batch": "several tokens accepted in one call",
    "text": "text accepted as a string",
    "draft": "masks for a speculative draft",
    "jump-forward": "a request for jump-forward text",
    "rollback": "a rollback",
    "reset": "a reset",
    "fork": "a forked (copied) matcher",
    "reloaded": "a grammar or matcher that was serialised and loaded",
    "shared-call": "one call on several matchers",
    "other-call": "one of the backend's other calls for a mask",
    "as-tokens": "jump-forward that returns tokens, not text",
    "fatal-path": "the batch call after which a refusal may be fatal",
    "other-shape": "the same structural tags, written in the other request format",
    "sibling": "another matcher on the same compiled grammar",
    "refusal": "a refused token",
    "over-stop": "a rollback or reset that undoes a stop id",
    "over-trigger": "a rollback or reset that undoes a trigger",
    "history-length": "a rollback by more tokens than were accepted",
    "reaches-stop": "a batch of tokens that reaches a stop id",
    "past-stop": "a batch that has more tokens after its stop id",
    "from-awaiting": "a batch of tokens that begins in the free text outside a tag",
    "takes-more": "a call that takes more tokens than accepting them one at a time does",
    "takes-fewer": "a call that takes fewer tokens than accepting them one at a time does",
    "draft-takes-stop": "a stop id that validate or a batch takes, and accept refuses",
    "draft-refuses-stop": "a stop id that validate or a batch refuses, and accept takes",
    "error": "a call that raises an error",
    "not-special": "a token that is not marked special",
    "added-token": "an added token",
    "extra-id": "a stop id other than the first",
    "untold-eos": "the tokenizer's eos, left out of the stop ids",
    "angle-brackets": "a token whose text is in angle brackets",
    "in-base-vocabulary": "a special token that is also in the tokenizer's base vocabulary",
    "text-fits": "a token whose text would be legal here",
    "text-completes": "a token whose text would complete the output",
    "told-to-matcher": "stop ids given to the matcher, not the tokenizer",
    "only-in-accept": "a call to accept (the mask is right)",
    "only-in-sample": "sampling through the bitmask kernel (the mask is right)",
    "over-32-bits": "an id that does not fit in 32 bits",
    "bad-id": "an id outside the vocabulary",
    "awaiting": "free text outside any tag",
    "after-tag": "an earlier, finished tag",
    "overlap": "a trigger straight after a partial one",
    "trigger-ends-inside-token": "a trigger that ends inside a token",
    "format-shape": "structural tags written as `format`, not as `structures` and `triggers`",
    "at-least-one": "the tag option `at_least_one`",
    "stop-after-first": "the tag option `stop_after_first`",
    # Of an output.
    "at-end": "the stop id at the end of the output",
    "control": "a control character",
    "escape": "an escape in a JSON string",
    "forcing": "token forcing (the mask shrinks to one token where the text is forced)",
    "fraction": "a number with a fraction",
    "ill-formed-utf8": "bytes that are not well-formed UTF-8",
    "long-token": "a token of several bytes",
    "negative": "a negative id or number",
    "non-ascii": "a character beyond ASCII",
    "not-json": "output that is not JSON at all",
    "two-readings": "a token that the constraint matches both by its id and by its text",
    "mask-error": "an error in place of a mask",
    "other-token": "another token in the vocabulary, which the output does not use",
    # Of a schema.
    "allOf-of-several": "`allOf` with more than one branch",
    "constant": "`const` or `enum`",
    "dynamic-ref": "`$dynamicRef` or `$recursiveRef`",
    "false-schema": "the schema `false`",
    "integer": "the type `integer`",
    "item-count": "`minItems` or `maxItems`",
    "key-count": "`minProperties` or `maxProperties`",
    "length": "`minLength` or `maxLength`",
    "named-ref": "a `$ref` that is not a plain path into the document",
    "number": "the type `number`",
    "range": "a minimum or a maximum",
    "required-undeclared": "a required key that is not in `properties`",
    "type-list": "a list of types",
    "untyped": "a keyword for one type, in a schema that names no `type`",
    # Of any constraint.
    "alternation": "alternatives",
    "anchors": "`^` and `$`",
    "any-json": "the built-in JSON grammar",
    "digit-after-escape": "a hex digit straight after an escape such as `\\x1f`",
    "by-number": "a character written as a numeric escape",
    "choice": "a choice among fixed strings",
    "class": "a character class",
    "counted": "a counted repeat, such as `{2,5}`",
    "dot": "the wildcard `.`",
    "empty": "an empty alternative",
    "grammar": "a grammar",
    "group": "a group",
    "irregular": "a pattern with a lookaround, a back-reference or the like",
    "large": "a large constraint",
    "lark": "Lark syntax",
    "lazy": "a lazy quantifier",
    "negated": "a negated character class",
    "nul": "a NUL in the constraint",
    "operator-in-class": "a character class that contains one of its own operators, such as `\\^`",
    "recursion": "a recursive rule",
    "repeat": "a repeat",
    "shorthand": "a shorthand class such as `\\d`",
    "structural-tag": "a structural tag",
    "token": "a terminal that is a token id",
}

_BY_PREFIX = {
    "in-": "a call to {}",  # in which the process died
    "beside-": "another keyword beside `{}`",
    "tag:": "the tag format or option `{}`",
    "raw-": "raw, possibly malformed text sent as {}",
    "dialect:": "a restriction on valid output (`{}`) that the backend is not known to document",
}


def meaning(trait: str) -> str:
    if trait in MEANINGS:
        return MEANINGS[trait]
    if trait in KEYWORDS:
        return f"the keyword `{trait}`"
    if not (prefix := next(filter(trait.startswith, _BY_PREFIX), None)):
        raise HarnessError(f"the trait {trait!r} has no meaning in its kind's traits.py")
    text = _BY_PREFIX[prefix].format(trait.removeprefix(prefix))
    return text.replace("`constant`", MEANINGS["constant"])
