"""Whether a greedy lexer could go wrong on a tree of formats that is sent as a grammar."""

from msgspec.structs import replace

from ...core.constraint import Grammar, Json, Regex, formats
from ...core.constraint.formats import Format
from ...core.constraint.pattern import Token
from ...core.constraint.tree import nodes
from ...core.dialect import NARROWEST
from .formats import Ends, FormatLowering
from .terms import Term, Terms

END = 0xFF  # of a lexeme, as no text has this byte
MOST_STATES = 2000

_LEXEMES = (formats.ConstString | Regex | Json | Grammar | formats.AnyText) | (
    formats.Flagged | formats.Substring | formats.Imported
)
_LEXED = replace(NARROWEST, overlapping_lexemes=False, whitespace=" ")


class _Marking(FormatLowering):
    """Puts `END` after each lexeme."""

    def lower(self, node: Format, ends: Ends = ()) -> Term:
        terms = self._terms
        is_one = isinstance(node, formats.AttributedRule) and (node.lazy or node.marker)
        if not (is_one or isinstance(node, _LEXEMES)) or node == formats.ConstString(""):
            return super().lower(node, ends)
        whole = FormatLowering(terms, self._dialect, wide=True).lower(node, ends)
        return terms.seq(whole, terms.one_of([END]))


def greed_matters(root: Format) -> bool:
    """Whether, where a lexeme can end, it can also go on as the next would begin."""
    if any(isinstance(each, formats.TokenTriggeredTags) for each in nodes(root)):
        return True  # its free tokens are then a lexeme of text
    terms = Terms([n.token for n in nodes(root) if isinstance(n, Token)])
    states = [_Marking(terms, _LEXED, wide=False).lower(root)]
    seen = set(states)
    for state in states:
        if _firsts(state) & _after_an_end(terms, state) or len(seen) > MOST_STATES:
            return True
        new = [rest for rest in dict.fromkeys(rest for _, rest in state.moves) if rest not in seen]
        seen.update(new)
        states += new
    return False


def _firsts(state: Term) -> int:
    return sum(byte_set for byte_set, _ in state.moves) & ((1 << END) - 1)


def _after_an_end(terms: Terms, state: Term) -> int:
    firsts, seen = 0, {terms.dead}
    while (state := terms.step(state, [END])) not in seen:
        firsts |= _firsts(state)
        seen.add(state)
    return firsts
