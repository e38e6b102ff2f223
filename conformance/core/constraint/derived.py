"""What each derived format means, in plainer ones. The reference and the validator share this."""

from functools import cache
from itertools import combinations

from lark import Lark
from msgspec.structs import replace

from . import ecma, formats, markup
from .formats import AttributedRule, ConstString, Format, Or, Repeat, Sequence
from .pattern import Chars, Dot, Either, Pattern, Text
from .pattern import Repeat as Run
from .pattern import Sequence as Row
from .plain import Regex
from .tree import Node, rewrite

Derived = (
    formats.Parameters
    | formats.Arguments
    | formats.Flagged
    | formats.Substring
    | formats.Imported
    | formats.Ignoring
    | AttributedRule
)
_ANY_CHARACTER = Chars(("\0\U0010ffff",))


def surely_meant(root: Format, syntax: str) -> Format:
    """Lark writes the free tokens between calls as a terminal, so only text is sure to be free."""
    if syntax != "lark" or not isinstance(root, formats.TokenTriggeredTags):
        return root
    text = Regex(Run(Chars(("\r\r", "\u2028\u2029"), negated=True), 0, None))
    return Sequence((Repeat(Sequence((text, Or(root.tags))), 0, None), text))


def spelled_out(node: Derived, loosely: bool) -> Format:
    """`loosely` adds what is left open. A rule that `ends_early` keeps its shortest matches."""
    match node:
        case formats.Parameters() | formats.Arguments():
            return markup.spelled_out(node.style, node.schema, loosely)
        case formats.Flagged(pattern, flags):
            return Regex(rewrite(pattern, lambda each: _flagged(each, flags)))
        case formats.Substring(chunks):
            runs = ("".join(chunks[a:b]) for a, b in combinations(range(len(chunks) + 1), 2))
            return Or(tuple(map(ConstString, dict.fromkeys(["", *runs]))))
        case formats.Imported(name):
            return Regex(_common(name))
        case formats.Ignoring((first, *rest), ignored, at_start):
            gap = Repeat(ignored, 0, None)
            inner = (first, *(part for each in rest for part in (gap, each)))
            # xgrammar ignores text after the last element too, and llguidance does not.
            return Sequence((*([gap] if at_start else []), *inner, *([gap] if loosely else [])))
    assert isinstance(node, AttributedRule)
    return _within_budget(node, loosely) if node.has_budget else _with_marker(node, node.content)


def ends_early(node: Derived, loosely: bool) -> bool:
    """Where a budget can end the rule before its marker, the loose reading takes every end."""
    if not isinstance(node, AttributedRule) or (loosely and node.has_budget):
        return False
    return bool(node.lazy or node.marker)


def _with_marker(rule: AttributedRule, body: Format) -> Format:
    return Sequence((body, rule.marker)) if rule.marker else body


def _within_budget(rule: AttributedRule, loosely: bool) -> Format:
    """Its body is a run of ASCII characters, so each token takes at least one of them."""
    assert isinstance(rule.content, Regex) and isinstance(rule.content.pattern, Run)
    run = rule.content.pattern
    marker = len(rule.marker.value) if isinstance(rule.marker, ConstString) else 0
    if loosely:
        most = None if rule.max_chars is None else max(rule.max_chars + marker, run.least)
        body = Regex(replace(run, most=most))
        return Or((body, _with_marker(rule, body)))
    budget = min(each for each in (rule.max_chars, rule.max_tokens) if each is not None)
    return _with_marker(rule, Regex(replace(run, most=budget - marker)))


def _flagged(node: Node, flags: str) -> Node:
    if isinstance(node, Dot) and "s" in flags:
        return _ANY_CHARACTER
    if isinstance(node, Text) and node.text and "i" in flags:
        return Row(tuple(_folded(Chars((char * 2,))) for char in node.text))
    return _folded(node) if isinstance(node, Chars) and "i" in flags else node


def _folded(chars: Chars) -> Chars:
    letters = [c for c in map(chr, range(128)) if any(r[0] <= c <= r[1] for r in chars.ranges)]
    others = (char.swapcase() * 2 for char in letters if char.isalpha())
    return replace(chars, ranges=(*chars.ranges, *others))


@cache
def _common(name: str) -> Pattern:
    """As Lark itself defines it."""
    (terminal,) = Lark(f"start: {name}\n%import common.{name}").terminals
    branches = ecma.read(terminal.pattern.to_regexp())
    assert branches, name
    return Either(tuple(each.pattern for each in branches))
