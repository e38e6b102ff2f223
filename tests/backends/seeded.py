"""The adapter for the test backends. `seeded` is correct, and `seeded:NAME` has one fault.

With this folder on PYTHONPATH, its entry point is found like any third party's.
"""

import broken
import builds
import correct
import cost_faults
import faults
import kernel_faults
import kind_faults
import obstinate
import unruly
import variants

CHOSEN = [correct.Matcher]


def select(variant):
    modules = broken, builds, faults, obstinate, unruly, variants
    modules += cost_faults, kernel_faults, kind_faults
    CHOSEN[0] = {name: each for m in modules for name, each in vars(m).items()}[variant]
    if "apply_mask" not in vars(CHOSEN[0]):  # sampling imports torch, which takes seconds
        globals().pop("apply_mask", None)


def describe():
    CHOSEN[0].reach("start")
    return {
        "version": "1.0",
        "stop_routes": {"tokenizer": "load()", "matcher": "Matcher()"},
        "single_stop_id": getattr(CHOSEN[0], "single_stop_id", False),
        "dialect": {n: getattr(CHOSEN[0].dialect, n) for n in CHOSEN[0].dialect.__struct_fields__},
        "documented": dict.fromkeys(CHOSEN[0].documented, "its docstring"),
        "kernels": CHOSEN[0].kernels,
        "resource_limits": ["out of fuel"],
    }


def load_tokenizer(tokenizer_json, size, eos, stop_ids):
    CHOSEN[0].reach("load")
    return CHOSEN[0].load(tokenizer_json, size, eos, stop_ids)


def new_compiler(tokenizer, threads, cache_bytes, on_demand):
    return correct.Compiler(tokenizer, {})


def compiler(kind):
    def compile_text(tokenizer, text):
        if isinstance(tokenizer, correct.Compiler):
            return tokenizer.compile(CHOSEN[0], kind, text)
        return correct.Grammar(CHOSEN[0], tokenizer, kind, text)

    return compile_text


compile_json_schema = compiler("json_schema")
compile_styled_json = compiler("styled_json")
compile_any_json = compiler("any_json")
compile_regex = compiler("regex")
compile_choice = compiler("choice")
compile_ebnf = compiler("ebnf")
compile_lark = compiler("lark")
compile_legacy_tags = compiler("legacy_tags")
compile_format_tags = compiler("format_tags")


def new_matcher(grammar, stop_ids):
    return CHOSEN[0](grammar, stop_ids)


def accept(matcher, token):
    return matcher.accept(token)


def accept_batch(matcher, tokens):
    return matcher.accept_batch(tokens)


def accept_all(matcher, tokens):
    return matcher.accept_all(tokens)


def accept_together(matchers, tokens):
    return CHOSEN[0].accept_together(matchers, tokens)


def accept_text_together(matchers, texts):
    return [matcher.accept_text(text) for matcher, text in zip(matchers, texts, strict=True)]


def rollback_together(matchers, count):
    CHOSEN[0].rollback_together(matchers, count)


def mask_otherwise(matcher, size):
    return matcher.mask_otherwise()


def forced_tokens(matcher):
    return matcher.forced_tokens()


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


def kernel_main():
    return CHOSEN[0].load_kernel()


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


def reprint_grammar(grammar):
    return CHOSEN[0].reprint_grammar(grammar)


def embed_grammar(grammar):
    return CHOSEN[0].embed_grammar(grammar)


def report(matcher):
    return matcher.report()


def forced_text(matcher):
    return matcher.forced_text()


def flags(matcher):
    return {"terminated": matcher.terminated}
