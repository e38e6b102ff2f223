"""Masks over a whole vocabulary: walk its trie and the automaton together, a level at a time."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..vocabulary import Vocabulary
from ..vocabulary.tokens import Mask
from .terms import ALL_BYTES, UNNAMED, Term, Terms

Indices = NDArray[np.intp]


class Trie(NamedTuple):
    """Nodes are numbered breadth first from the root, so each node's children are consecutive."""

    byte: Indices
    first_child: Indices
    children: Indices
    node_of: Indices  # by token id


@lru_cache(maxsize=64)
def _trie(vocabulary: Vocabulary) -> Trie:
    prefixes = {text[:end] for text in vocabulary.texts for end in range(len(text) + 1)}
    nodes = sorted(prefixes, key=lambda prefix: (len(prefix), prefix))
    number = {prefix: node for node, prefix in enumerate(nodes)}
    children = np.bincount([number[prefix[:-1]] for prefix in nodes[1:]], minlength=len(nodes))
    return Trie(
        byte=np.array([prefix[-1] if prefix else 0 for prefix in nodes]),
        first_child=1 + np.cumsum(children) - children,
        children=children,
        node_of=np.array([number[text] for text in vocabulary.texts]),
    )


class Masks:
    def __init__(self, terms: Terms, vocabulary: Vocabulary) -> None:
        self._terms = terms
        self._vocabulary = vocabulary
        self._rows: dict[int, Indices] = {}
        self._masks: dict[Term, Mask] = {}

    def of(self, term: Term) -> Mask:
        """The tokens that keep `term` alive, whole or by their bytes read as text."""
        if term not in self._masks:
            mask = self._walk(term)
            self._masks[term] = self._with_whole(mask, term) if self._terms.reads_tokens else mask
        return self._masks[term]

    def _with_whole(self, as_text: Mask, term: Term) -> Mask:
        symbols = sum(symbol_set for symbol_set, _ in term.moves)
        whole = np.full(len(as_text), bool(symbols >> UNNAMED & 1))
        for token, symbol in self._terms.symbols.items():
            whole[token] = symbols >> symbol & 1
        as_text[self._vocabulary.ids("special")] = False
        as_text |= whole
        return as_text

    def _walk(self, term: Term) -> Mask:
        trie = _trie(self._vocabulary)
        alive = np.zeros(len(trie.byte), bool)
        nodes, states = np.array([0]), np.array([term.number])
        while len(nodes):
            distinct, which = np.unique(states, return_inverse=True)
            table = np.stack([self._row(state) for state in distinct.tolist()])
            counts = trie.children[nodes]
            offsets = trie.first_child[nodes] - (np.cumsum(counts) - counts)
            nodes = np.repeat(offsets, counts) + np.arange(counts.sum())
            states = table[np.repeat(which, counts), trie.byte[nodes]]
            living = states != self._terms.dead.number
            nodes, states = nodes[living], states[living]
            alive[nodes] = True
        return alive[trie.node_of]

    def _row(self, state: int) -> Indices:
        if state not in self._rows:
            row = self._rows[state] = np.full(256, self._terms.dead.number, np.intp)
            for byte_set, rest in self._terms.all[state].moves:
                row[unpack((byte_set & ALL_BYTES).to_bytes(32, "little"))] = rest.number
        return self._rows[state]


def unpack(bits: bytes) -> Mask:
    return np.unpackbits(np.frombuffer(bits, np.uint8), bitorder="little").view(bool)
