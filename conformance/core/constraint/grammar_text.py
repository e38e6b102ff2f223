"""Prints a grammar as EBNF (llama.cpp's GBNF, with xgrammar's `Token`) or as Lark."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from .pattern import (
    Chars,
    Dot,
    Either,
    Group,
    Pattern,
    Repeat,
    Rule,
    Sequence,
    Text,
    Token,
    numbered,
    quantifier,
    source,
)
from .plain import Grammar, Notation

_ESCAPE = re.compile(r"\\(?:x([0-9a-f]{2})(?=[0-9a-fA-F])|.)")
_BY_LETTER = {"\a": "a", "\b": "b", "\f": "f", "\v": "v", "\x1b": "e", "\0": "0"}
_BY_LETTER |= {char: char for char in "/'?"}

Definition = tuple[str, str]  # a rule's name with any attributes, and its body


def grammar_text(grammar: Grammar) -> str:
    lark = grammar.syntax == "lark"
    terminals = grammar.regular_rules() if lark and grammar.terminals else set()
    dash = "-" if "dashes" in grammar.notation else ""
    names = [f"{'R' if n in terminals else 'r'}{dash}{n}" for n in range(len(grammar.rules))]
    names[0] = "start" if lark else "root"
    printer = Printer(grammar.syntax, grammar.notation, tuple(names))
    return printer.rules(list(zip(names, map(printer.body, grammar.rules), strict=True)))


@dataclass
class Printer:
    syntax: Literal["ebnf", "lark"]
    notation: Collection[Notation]
    names: tuple[str, ...] = ()  # of the rules

    @property
    def lark(self) -> bool:
        return self.syntax == "lark"

    def rules(self, definitions: list[Definition]) -> str:
        lines = []
        for name, body in definitions:
            if self.lark and "aliases" in self.notation and name.islower() and name.isalnum():
                name, body = f"?{name}", f"{body} -> alias"
            lines.append(f"{name}{':' if self.lark else ' ::='} {body}")
        if "comments" in self.notation:
            comment = '// a "b\n\n' if self.lark else '# a "b\n\n'
            return comment + "".join(f"{line}\t# c | (\n" for line in lines)
        return "\n".join(lines)

    def body(self, node: Pattern) -> str:
        if isinstance(node, Either) and "lines" in self.notation:
            return ("\n  | " if self.lark else " |\n  ").join(map(self.show, node.parts))
        return self.show(node)

    def show(self, node: Pattern) -> str:
        match node:
            case Text("") if "bare-empty" in self.notation:
                return "( )"
            case Text():
                return self.literal(node)
            case Chars(ranges, False, "") if self.lark and "ranges" in self.notation:
                spans = ("..".join(self.literal(Text(end)) for end in each) for each in ranges)
                return f"({' | '.join(spans)})"
            case Dot() | Chars() if self.lark:
                return self.regex(source(node))
            case Dot():
                return "."
            case Chars():
                return _ebnf_class(node)
            case Sequence(parts):
                shown = (
                    f"({self.show(p)})" if isinstance(p, Either) else self.show(p) for p in parts
                )
                return " ".join(shown)
            case Either(parts):
                return self._token_set(parts) or " | ".join(map(self.show, parts))
            case Repeat(part):
                grouped = isinstance(part, Sequence | Either | Repeat)
                return self.repeat(f"({self.show(part)})" if grouped else self.show(part), node)
            case Group(part):
                return f"({self.show(part)})"
            case Rule(index):
                return self.names[index]
            case Token(token):
                return f"<[{token}]>" if self.lark else f"Token({token})"

    def repeat(self, atom: str, bounds: Repeat) -> str:
        least, most = bounds.least, bounds.most
        if self.lark and (least, most) == (0, 1) and "brackets" in self.notation:
            return f"[{atom}]"
        if not self.lark or most is None or (least, most) == (0, 1):
            return atom + quantifier(bounds)
        if "braces" in self.notation:
            return atom + quantifier(bounds).replace("{0,", "{,")
        return f"{atom}~{least}" if least == most else f"{atom}~{least}..{most}"

    def regex(self, text: str, flags: str = "") -> str:
        if self.lark:
            return (
                "/" + re.sub(r"\\.|/", lambda m: r"\/" if m[0] == "/" else m[0], text) + f"/{flags}"
            )
        options = f', flags="{flags}"' if flags else ""
        return f"Regex({self.literal(Text(text))}{options})"

    def literal(self, node: Text) -> str:
        text, by_letter = node.text, node.spelling == "letter"
        if self.lark:
            ascii_only = node.by_number and max(text, default="") <= "\uffff"
            quoted = json.dumps(text, ensure_ascii=ascii_only)
            return quoted.replace("/", r"\/") if by_letter else quoted
        characters = (_ebnf_char(char, '"\\', node.by_number, by_letter) for char in text)
        return _unambiguous('"' + "".join(characters) + '"')

    def _token_set(self, parts: tuple[Pattern, ...]) -> str:
        ids = [each.token for each in parts if isinstance(each, Token)]
        if "token-sets" not in self.notation or len(ids) < len(parts):
            return ""
        if not self.lark:
            return f"Token({', '.join(map(str, ids))})"
        is_run = len({*ids}) == max(ids) - min(ids) + 1
        return f"<[{min(ids)}-{max(ids)}]>" if is_run else f"<[{','.join(map(str, ids))}]>"


def _ebnf_class(chars: Chars) -> str:
    how = chars.by_number, chars.spelling == "letter"
    ends = (
        [numbered(c) if c in "^-" else _ebnf_char(c, "[]\\", *how) for c in span]
        for span in map(dict.fromkeys, chars.ranges)
    )
    listed = "".join([*map("-".join, ends), *("\\" + letter for letter in chars.shorthands)])
    return _unambiguous(f"[^{listed}]" if chars.negated else f"[{listed}]")


def _unambiguous(text: str) -> str:
    r"""xgrammar documents `\x` as taking any number of digits, where llama.cpp's takes two."""
    return _ESCAPE.sub(lambda found: f"\\u00{found[1]}" if found[1] else found[0], text)


def _ebnf_char(char: str, reserved: str, by_number: bool, by_letter: bool) -> str:
    if by_letter and char in _BY_LETTER:
        return "\\" + _BY_LETTER[char]
    if by_number or (char < " " and char not in "\n\r\t"):
        return f"\\U{ord(char):08x}" if char > "\uffff" else numbered(char)
    return "\\" + char if char in reserved else repr(char)[1:-1] if char < " " else char
