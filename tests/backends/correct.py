"""A correct backend, built on the reference's *must* side."""

import copy
import gc
import json
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from parsing import parse

from conformance.core.constraint import named_tokens
from conformance.core.dialect import STANDARD
from conformance.core.vocabulary import Vocabulary
from conformance.oracle.reference import Position, Reference
from conformance.oracle.reference.masks import unpack

gc.set_threshold(1_000_000)  # as in the controller, since this has a reference too


@lru_cache(maxsize=4)
def start(backend, vocabulary, kind, text):
    constraint = backend.read(kind, text)
    if max(named_tokens(constraint), default=0) >= vocabulary.size:
        raise ValueError("there is no such token")
    position = Reference(constraint, vocabulary).start(backend.dialect)
    if not position.promised:
        raise ValueError("nothing in this dialect satisfies it")
    return position


class Grammar:
    def __init__(self, backend, vocabulary, kind, text):
        backend.reach("compile")
        self.vocabulary, self.kind, self.text = vocabulary, kind, text
        self.start = backend.start(vocabulary, kind, text)


class Compiler(NamedTuple):
    vocabulary: Vocabulary
    cache: dict

    def compile(self, backend, kind, text):
        if (key := backend.cache_key(kind, text)) not in self.cache:
            self.cache[key] = Grammar(backend, self.vocabulary, kind, text)
        return self.cache[key]


class State(NamedTuple):
    position: Position
    terminated: bool = False


class Matcher:
    dialect = STANDARD
    documented = ()
    kernels = {"main": {"style": "numpy", "takes": ["vocab_size", "indices"]}}  # noqa: RUF012
    read, start = staticmethod(parse), classmethod(start)

    def __init__(self, grammar, stop_ids):
        self.grammar = grammar
        self.vocabulary = grammar.vocabulary
        self.stop_ids = list(stop_ids or self.vocabulary.stop_ids)
        self.states = [State(grammar.start)]

    @staticmethod
    def load(tokenizer_json, size, eos, stop_ids):
        return Vocabulary(json.loads(tokenizer_json), size, eos, tuple(stop_ids or [eos]))

    @staticmethod
    def reach(stage):
        """For a variant to break at."""

    @property
    def position(self):
        return self.states[-1].position

    @property
    def terminated(self):
        return self.states[-1].terminated

    def allowed(self):
        allowed = self.position.must_mask.copy()
        named = self.position.reference.terms.symbols
        allowed[[token for token in self.vocabulary.ids("special") if token not in named]] = False
        allowed[self.vocabulary.ids("padding")] = False
        allowed[self.stop_ids] = self.position.complete
        return allowed

    def mask(self):
        # The reference is quick in a state that it has seen, so this keeps its steps steady.
        np.sort(np.sin(np.arange(self.vocabulary.size // 2)))
        bits = np.packbits(self.allowed(), bitorder="little").tobytes()
        return bits + bytes(-len(bits) % 4)

    def accept(self, token):
        if self.terminated or not 0 <= token < self.vocabulary.size or not self.allowed()[token]:
            return False
        if token in self.stop_ids:
            self.states.append(State(self.position, terminated=True))
        else:
            self.states.append(State(self.position.after_token(token)))
        return True

    def accept_batch(self, tokens):
        return self.take(tokens)

    def accept_all(self, tokens):
        return self.take(tokens) == len(tokens) or self.terminated

    def take(self, tokens):
        return next((i for i, token in enumerate(tokens) if not self.accept(token)), len(tokens))

    def accept_text(self, text):
        after = self.position.after(text)
        if after.promised:
            self.states.append(State(after))
        return after.promised

    def validate(self, tokens):
        return self.copy().take(tokens)

    def draft_masks(self, tokens, parents):
        nodes = [self.copy()]
        for token, parent in zip(tokens, parents, strict=True):
            nodes.append(nodes[parent + 1].copy())
            nodes[-1].accept(token)
        return [node.mask() for node in nodes]

    def rollback(self, count):
        if count >= len(self.states):
            raise ValueError("there is not that much history")
        del self.states[len(self.states) - count :]

    def reset(self):
        self.states = [State(self.grammar.start)]

    def copy(self):
        other = copy.copy(self)
        other.states = list(self.states)
        return other

    fork = reload = copy

    def forced_text(self):
        position = self.position
        while not position.complete and not any(m >> 256 for m, _ in position.must.moves):
            choices = [b for b in range(256) if any(m >> b & 1 for m, _ in position.must.moves)]
            if len(choices) != 1:
                break
            position = position.after(bytes(choices))
        return position.output[len(self.position.output) :]

    def forced_tokens(self):
        return list(self.vocabulary.spell_greedily(self.forced_text(), self.stop_ids) or ())

    def report(self):
        complete = bool(self.position.complete)
        return {"terminated": self.terminated, "complete": complete, "stop_ids": self.stop_ids}

    def mask_otherwise(self):
        return [self.mask()]

    @staticmethod
    def accept_together(matchers, tokens):
        return [matcher.accept(token) for matcher, token in zip(matchers, tokens, strict=True)]

    @staticmethod
    def rollback_together(matchers, count):
        for matcher in matchers:
            matcher.rollback(count)

    @staticmethod
    def mask_together(matchers):
        return [matcher.mask() for matcher in matchers]

    @staticmethod
    def reload_grammar(grammar):
        return copy.copy(grammar)

    reprint_grammar = embed_grammar = reload_grammar

    @staticmethod
    def cache_key(kind, text):
        return kind, text

    @classmethod
    def load_kernel(cls):
        return cls.kernel

    @staticmethod
    def kernel(logits, bitmask, vocab_size=None, indices=None):
        logits, bitmask = np.atleast_2d(logits, bitmask)
        ids = np.arange(min(logits.shape[1], 32 * bitmask.shape[1], vocab_size or 1 << 30))
        for row in range(len(logits)) if indices is None else indices:
            logits[row, ids[bitmask[row, ids // 32] >> ids % 32 & 1 == 0]] = -np.inf
            logits[row, len(ids) :] = -np.inf

    @staticmethod
    def apply_mask(logits, bitmask):
        logits[0, ~unpack(bytes(bitmask.numpy()))[: logits.shape[1]]] = float("-inf")
