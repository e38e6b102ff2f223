"""A correct backend, built on the reference's *must* side."""

import copy
import json
from functools import lru_cache
from re import _parser
from typing import NamedTuple

import numpy as np

from conformance import pattern
from conformance.constraint import Json, Regex, Tag, Tags
from conformance.dialect import Dialect
from conformance.reference import Position, Reference
from conformance.reference.masks import unpack
from conformance.vocabulary import Vocabulary


def load(tokenizer_json, size, eos, stop_ids):
    return Vocabulary(json.loads(tokenizer_json), size, eos, tuple(stop_ids or [eos]))


def parse_regex(nodes):
    def node(kind, value):
        match str(kind):
            case "LITERAL":
                return pattern.Text(chr(value))
            case "NOT_LITERAL":
                return pattern.Chars((chr(value) * 2,), negated=True)
            case "ANY":
                return pattern.Dot()
            case "IN":
                spans = [v if str(k) == "RANGE" else (v, v) for k, v in value if v is not None]
                negated = str(value[0][0]) == "NEGATE"
                return pattern.Chars(tuple(chr(lo) + chr(hi) for lo, hi in spans), negated)
            case "BRANCH":
                return pattern.Either(tuple(map(parse_regex, value[1])))
            case "SUBPATTERN":
                return parse_regex(value[3])
            case "MAX_REPEAT":
                most = None if value[1] is _parser.MAXREPEAT else value[1]
                return pattern.Repeat(parse_regex(value[2]), value[0], most)
        raise ValueError(kind)

    return pattern.Sequence(tuple(node(*each) for each in nodes))


def parse(kind, text):
    if kind == "regex":
        return Regex(parse_regex(_parser.parse(text)))
    data = json.loads(text)
    if kind == "json_schema":
        return Json(data)
    if kind == "legacy_tags":
        return Tags(tuple(data["triggers"]), tuple(Tag(**tag) for tag in data["structures"]))
    data = data["format"]
    tags = tuple(Tag(t["begin"], t["content"]["json_schema"], t["end"]) for t in data["tags"])
    return Tags(
        tuple(data["triggers"]), tags, "format", data["at_least_one"], data["stop_after_first"]
    )


@lru_cache(maxsize=4)
def start(vocabulary, kind, text):
    return Reference(parse(kind, text), vocabulary).start(Dialect())


class Grammar:
    def __init__(self, vocabulary, kind, text):
        self.vocabulary, self.kind = vocabulary, kind
        self.start = start(vocabulary, kind, text)


class State(NamedTuple):
    position: Position
    terminated: bool = False


class Matcher:
    def __init__(self, grammar, stop_ids):
        self.grammar = grammar
        self.vocabulary = grammar.vocabulary
        self.stop_ids = list(stop_ids or self.vocabulary.stop_ids)
        self.states = [State(grammar.start)]

    @property
    def position(self):
        return self.states[-1].position

    @property
    def terminated(self):
        return self.states[-1].terminated

    def allowed(self):
        allowed = self.position.must_mask.copy()
        allowed[self.vocabulary.ids("special")] = False
        allowed[self.stop_ids] = self.position.complete
        return allowed

    def mask(self):
        bits = np.packbits(self.allowed(), bitorder="little").tobytes()
        return bits + bytes(-len(bits) % 4)

    def accept(self, token):
        if self.terminated or not 0 <= token < self.vocabulary.size or not self.allowed()[token]:
            return False
        if token in self.stop_ids:
            self.states.append(State(self.position, terminated=True))
        else:
            self.states.append(State(self.position.after(self.vocabulary.texts[token])))
        return True

    def accept_batch(self, tokens):
        return self.take(tokens)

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
        while not position.complete:
            choices = [b for b in range(256) if any(m >> b & 1 for m, _ in position.must.moves)]
            if len(choices) > 1:
                break
            position = position.after(bytes(choices))
        return position.output[len(self.position.output) :]

    @staticmethod
    def mask_together(matchers):
        return [matcher.mask() for matcher in matchers]

    @staticmethod
    def reload_grammar(grammar):
        return copy.copy(grammar)

    @staticmethod
    def apply_mask(logits, bitmask):
        logits[0, ~unpack(bytes(bitmask.numpy()))[: logits.shape[1]]] = float("-inf")
