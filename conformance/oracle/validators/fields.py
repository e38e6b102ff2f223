"""The captures and the temperature that an output implies, read off its text with no parser.

That needs a grammar in which each rule with attributes stands between tags of its own, `<n>` and
`</n>`, and nothing else can spell a `<`.
"""

import re
from collections import defaultdict
from dataclasses import dataclass

from ...core.constraint import Constraint, Regex, Structure, formats
from ...core.constraint.formats import AttributedRule, ConstString, Tag
from ...core.constraint.pattern import Chars, Repeat, Sequence, Text
from ...core.constraint.tree import Node, nodes

# A marker whose length varies, and a body that is never mistaken for a part of it.
SHOUT = Regex(Sequence((Repeat(Text("!"), 1, None), Text(";"))))
WORD = Regex(Repeat(Chars(("ac", "éé")), 1, None))

_TAG = re.compile(rb"<(/?)(\w+)>")


@dataclass
class Fields:
    rules: dict[bytes, AttributedRule]  # by the name of the tags around each
    output: bytes

    @classmethod
    def of(cls, constraint: Constraint, output: bytes) -> "Fields | None":
        if not isinstance(constraint, Structure) or not all(map(_is_clear, nodes(constraint))):
            return None
        tags = [each for each in nodes(constraint) if isinstance(each, Tag)]
        rules = {str(t.begin)[1:-1].encode(): t.content for t in tags}
        listed = [each for each in nodes(constraint) if isinstance(each, AttributedRule)]
        names = [name for each in listed for name in (each.capture, each.stop_capture) if name]
        if not len(tags) == len(rules) == len(listed) > 0 or len({*names}) < len(names):
            return None
        return cls({k: v for k, v in rules.items() if isinstance(v, AttributedRule)}, output)

    def captures(self) -> dict[str, list[bytes]]:
        """By name. There are none to speak of while any rule is still open."""
        found: dict[str, list[bytes]] = defaultdict(list)
        texts, start = [b""], 0  # of the whole output, and of each rule that is open
        for tag in _TAG.finditer(self.output):
            texts[-1] += self.output[start : tag.start()]
            start = tag.end()
            if not tag[1]:
                texts[-1] += tag[0]
                texts.append(b"")
                continue
            rule, whole = self.rules[tag[2]], texts.pop()
            marker = rule.marker.value.encode() if isinstance(rule.marker, ConstString) else b""
            body = whole.rstrip(b"!;") if rule.marker == SHOUT else whole.removesuffix(marker)
            found[rule.capture].append(body)
            if body != whole:
                found[rule.stop_capture].append(whole[len(body) :])
            texts[-1] += (body if rule.stop else whole) + tag[0]
        names = (name for each in self.rules.values() for name in (each.capture, each.stop_capture))
        return {} if texts[1:] else {name: found[name] for name in names if name}

    def temperatures(self) -> set[float | None]:
        """The one that holds, or none where the next token may belong to either of two rules."""
        open_rules: list[AttributedRule] = []
        last = None
        for last in _TAG.finditer(self.output):
            open_rules = open_rules[:-1] if last[1] else [*open_rules, self.rules[last[2]]]
        has_just_opened = last and not last[1] and last.end() == len(self.output)
        if open_rules and not has_just_opened:
            return set()
        given = (each.temperature for each in reversed(open_rules) if each.temperature is not None)
        return {next(given, None)}


def _is_clear(node: Node) -> bool:
    """Whether the node keeps to that shape, in which no rule matches the empty text."""
    match node:
        case Tag(str(begin), AttributedRule(), end):
            return bool(re.fullmatch(r"<\w+>", begin)) and end == f"</{begin[1:]}"
        case AttributedRule(content):
            is_filled = isinstance(content, Regex | Tag | formats.Sequence)
            is_plain = isinstance(node.marker, ConstString | None)
            return (is_filled and is_plain) or (content, node.marker) == (WORD, SHOUT)
        case ConstString(text) | Text(text):
            return bool(text) and "<" not in text
        case Chars(ranges, False, ""):
            return not any(span[0] <= "<" <= span[1] for span in ranges)
        case Repeat(_, least) | formats.Repeat(_, least):
            return least > 0
    return isinstance(node, Structure | Regex | Sequence | formats.Sequence | formats.Or)
