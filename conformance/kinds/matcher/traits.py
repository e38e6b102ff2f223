"""What each trait of a cause means, for a reader who has not seen the docs."""

from conformance.core.constraint.schema import KEYWORDS

MEANINGS = {
    "mask": "an earlier mask",
    "flags": "an earlier look at the flags",
    "validate": "a validate call",
    "batch": "several tokens accepted in one call",
    "text": "text accepted as a string",
    "draft": "masks for a draft",
    "jump-forward": "a request for jump-forward text",
    "rollback": "a rollback",
    "reset": "a reset",
    "fork": "a fork",
    "reloaded": "serialising and loading",
    "shared-call": "one call on several matchers",
    "other-call": "another of its calls for a mask",
    "as-tokens": "jump-forward as tokens",
    "fatal-path": "the call for a batch whose refusal is fatal",
    "other-shape": "the other shape of the same tags",
    "sibling": "another matcher on the same compiled grammar",
    "refusal": "a refused token",
    "over-stop": "going back across a stop",
    "over-trigger": "going back across a trigger",
    "history-length": "a rollback further than the output is long",
    "reaches-stop": "a batch that reaches a stop",
    "past-stop": "a batch that goes on after its stop",
    "from-awaiting": "a batch that begins in free text",
    "takes-more": "a call that takes more tokens than single steps do",
    "takes-fewer": "a call that takes fewer tokens than single steps do",
    "draft-takes-stop": "a stop id that validate or a batch takes, and accept refuses",
    "draft-refuses-stop": "a stop id that validate or a batch refuses, and accept takes",
    "error": "a call that fails outright",
    "not-special": "a token that is not marked special",
    "added-token": "an added token",
    "extra-id": "a stop id other than the first",
    "untold-eos": "the tokenizer's eos, left out of the stop ids",
    "angle-brackets": "a token whose text is in angle brackets",
    "in-base-vocabulary": "a special token that is also in the model's own table",
    "text-fits": "a token whose text would be legal here",
    "text-completes": "a token whose text would complete the output",
    "told-to-matcher": "stop ids given to the matcher, not the tokenizer",
    "only-in-accept": "accept, since the mask is right",
    "only-in-sample": "the kernel, since the mask is right",
    "over-32-bits": "an id that does not fit in 32 bits",
    "bad-id": "an id outside the vocabulary",
    "awaiting": "free text",
    "after-tag": "an earlier, finished tag",
    "overlap": "a trigger straight after a partial one",
    "trigger-ends-inside-token": "a trigger that ends inside a token",
    "format-shape": "the format shape",
    "at-least-one": "the option at_least_one",
    "stop-after-first": "the option stop_after_first",
    # Of an output.
    "at-end": "the stop after the output",
    "control": "a control character",
    "escape": "an escape in a JSON string",
    "forcing": "token forcing",
    "fraction": "a number with a fraction",
    "ill-formed-utf8": "bytes that are not well-formed UTF-8",
    "long-token": "a token of several bytes",
    "negative": "a negative id or number",
    "non-ascii": "a character beyond ASCII",
    "not-json": "output that is not JSON at all",
    "two-readings": "a token that fits both as a whole token and by its text",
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
    "by-number": "a character written by its number",
    "choice": "a choice",
    "class": "a character class",
    "counted": "a counted repeat",
    "dot": "`.`",
    "empty": "an empty alternative",
    "grammar": "a grammar",
    "group": "a group",
    "irregular": "a pattern with a lookaround, a back-reference or the like",
    "large": "a large constraint",
    "lark": "Lark syntax",
    "lazy": "a lazy quantifier",
    "negated": "a negated class",
    "nul": "a NUL in the constraint",
    "operator-in-class": "a class that lists one of its own operators, such as `\\^`",
    "recursion": "a recursive rule",
    "repeat": "a repeat",
    "shorthand": "a class such as `\\d`",
    "structural-tag": "a structural tag",
    "token": "a terminal that is a token id",
}

_BY_PREFIX = {
    "in-": "a call to {}",  # in which the process died
    "beside-": "another keyword beside `{}`",
    "tag:": "the tag format or option `{}`",
    "raw-": "text sent as {}",
    "dialect:": "what the dialect's `{}` rules out, which the adapter knows no documentation of",
}


def meaning(trait: str) -> str:
    if trait in MEANINGS:
        return MEANINGS[trait]
    if trait in KEYWORDS:
        return f"the keyword `{trait}`"
    prefix = next(prefix for prefix in _BY_PREFIX if trait.startswith(prefix))
    return (
        _BY_PREFIX[prefix]
        .format(trait.removeprefix(prefix))
        .replace("`constant`", MEANINGS["constant"])
    )
