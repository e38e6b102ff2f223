"""The adapter for the test backends. `seeded` is correct, and `seeded:NAME` has one fault.

With this folder on PYTHONPATH, its entry point is found like any third party's.
"""

import correct
import faults

CHOSEN = [correct.Matcher]


def select(variant):
    CHOSEN[0] = getattr(faults, variant)


def describe():
    return {"version": "1.0", "stop_routes": {"tokenizer": "load()", "matcher": "Matcher()"}}


def load_tokenizer(tokenizer_json, size, eos, stop_ids):
    return correct.load(tokenizer_json, size, eos, stop_ids)


def compile_json_schema(tokenizer, text):
    return correct.Grammar(tokenizer, "json_schema", text)


def compile_regex(tokenizer, text):
    return correct.Grammar(tokenizer, "regex", text)


def compile_legacy_tags(tokenizer, text):
    return correct.Grammar(tokenizer, "legacy_tags", text)


def compile_format_tags(tokenizer, text):
    return correct.Grammar(tokenizer, "format_tags", text)


def new_matcher(grammar, stop_ids):
    return CHOSEN[0](grammar, stop_ids)


def accept(matcher, token):
    return matcher.accept(token)


def accept_batch(matcher, tokens):
    return matcher.accept_batch(tokens)


def accept_text(matcher, text):
    return matcher.accept_text(text)


def validate(matcher, tokens):
    return matcher.validate(tokens)


def mask(matcher, size):
    return matcher.mask()


def mask_together(matchers, size):
    return CHOSEN[0].mask_together(matchers)


def draft_masks(matcher, tokens, parents, size):
    return matcher.draft_masks(tokens, parents)


def apply_mask(logits, bitmask):
    CHOSEN[0].apply_mask(logits, bitmask)


def rollback(matcher, count):
    matcher.rollback(count)


def reset(matcher):
    matcher.reset()


def fork(matcher):
    return matcher.fork()


def reload(matcher):
    return matcher.reload()


def reload_grammar(grammar):
    return CHOSEN[0].reload_grammar(grammar)


def forced_text(matcher):
    return matcher.forced_text()


def flags(matcher):
    return {"terminated": matcher.terminated}
