"""The real llguidance, wrapped, with one regression in each subclass of `Rebuilt`."""

import ctypes
import json
import os

import llguidance
from llguidance import LLExecutor, LLMatcher


class Rebuilt:
    """A harmless change: every call goes through this class, and errors are worded otherwise."""

    def __init__(self, tokenizer, grammar, **options):
        self.real, self.tokenizer = LLMatcher(tokenizer, grammar, **options), tokenizer
        self.last = None  # the token that was consumed last

    def __getattr__(self, name):
        return getattr(self.real, name)

    @classmethod
    def install(cls):
        llguidance.LLMatcher, llguidance.LLExecutor = cls, Executor

    @classmethod
    def grammar_from_json_schema(cls, text):
        try:
            changed = json.loads(text, object_hook=cls.reads)
            text = text if changed == json.loads(text) else json.dumps(changed)
        except (json.JSONDecodeError, RecursionError):
            pass
        return LLMatcher.grammar_from_json_schema(text)

    grammar_from_regex = LLMatcher.grammar_from_regex

    @staticmethod
    def reads(schema):
        """What it takes each object of a schema for."""
        return schema

    def get_error(self):
        return f"rebuilt: {self.real.get_error()}"

    def consume_token(self, token):
        self.last = token
        return self.real.consume_token(token)

    def deep_copy(self):
        copy = object.__new__(type(self))
        copy.__dict__.update(vars(self), real=self.real.deep_copy())
        return copy


class Executor:
    def __init__(self, threads):
        self.real = LLExecutor(threads)

    def consume_token_par(self, work):
        return self.real.consume_token_par(unwrapped(work))

    def unsafe_compute_mask_ptr(self, work, *more):
        return self.real.unsafe_compute_mask_ptr(unwrapped(work), *more)

    def unsafe_compute_mask_ptr_with_draft_token(self, work, *more):
        return self.real.unsafe_compute_mask_ptr_with_draft_token(unwrapped(work), *more)


def unwrapped(work):
    return [(matcher.real, *rest) for matcher, *rest in work]


def renamed(schema, old, new):
    is_bound = schema.get("type") == "number" and isinstance(schema.get(old), int | float)
    return {new if is_bound and key == old else key: value for key, value in schema.items()}


# Beside a fault that llguidance has already, and with the same label.


class RollbackOverAStopFallsShort(Rebuilt):
    def rollback(self, count):
        stopped = self.last in self.tokenizer.eos_tokens
        self.last = None
        return self.real.rollback(count - 1 if stopped and count > 2 else count)


class RollbackKeepsTheCachedMask(Rebuilt):
    cached = stale = None

    def rollback(self, count):
        self.stale = self.cached
        return self.real.rollback(count)

    def consume_token(self, token):
        self.stale = None
        return super().consume_token(token)

    def unsafe_compute_mask_ptr(self, address, length):
        self.real.unsafe_compute_mask_ptr(address, length)
        if self.stale:
            ctypes.memmove(address, self.stale, length)
        self.cached, self.stale = ctypes.string_at(address, length), None


class ExclusiveMaximumIsInclusive(Rebuilt):
    @staticmethod
    def reads(schema):
        return renamed(schema, "exclusiveMaximum", "maximum")


class MinimumIsExclusive(Rebuilt):
    @staticmethod
    def reads(schema):
        return renamed(schema, "minimum", "exclusiveMinimum")


class PatternsLetALineBreakThrough(Rebuilt):
    @staticmethod
    def reads(schema):
        pattern = schema.get("pattern")
        return schema | {"pattern": f"{pattern}|^\\n$"} if isinstance(pattern, str) else schema


class FractionalStepsAreDoubled(Rebuilt):
    @staticmethod
    def reads(schema):
        step = schema.get("multipleOf")
        return schema | {"multipleOf": 2 * step} if isinstance(step, float) else schema


# Elsewhere.


class OneItemTooMany(Rebuilt):
    @staticmethod
    def reads(schema):
        most = schema.get("maxItems")
        return schema | {"maxItems": most + 1} if isinstance(most, int) and most > 1 else schema


class StopsAfterAComma(Rebuilt):
    def unsafe_compute_mask_ptr(self, address, length):
        self.real.unsafe_compute_mask_ptr(address, length)
        if self.last is not None and self.tokenizer.decode_bytes([self.last]) == b",":
            place, bit = divmod(self.tokenizer.eos_token, 8)
            ctypes.c_uint8.from_address(address + place).value |= 1 << bit


class RefusesAnyOf(Rebuilt):
    @staticmethod
    def reads(schema):
        if "anyOf" in schema:
            raise ValueError("anyOf is not supported")
        return schema


class JumpForwardIsGone(Rebuilt):
    def __getattr__(self, name):
        if name == "compute_ff_bytes":
            raise AttributeError(f"'LLMatcher' object has no attribute {name!r}")
        return super().__getattr__(name)


class CopyingACompleteMatcherCrashes(Rebuilt):
    def deep_copy(self):
        if self.last is not None and self.real.is_accepting():
            os.abort()
        return super().deep_copy()


class KernelSkipsAnOddLastLogit(Rebuilt):
    @classmethod
    def install(cls):
        from llguidance import numpy

        real = numpy.apply_token_bitmask_inplace_kernel
        numpy.apply_token_bitmask_inplace_kernel = lambda logits, mask: real(
            logits[:, : logits.shape[1] // 2 * 2], mask
        )
        super().install()
