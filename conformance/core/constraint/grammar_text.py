"""Prints a grammar as EBNF (llama.cpp's GBNF, with xgrammar's `Token`) or as Lark."""

import json
import re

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
from .plain import Grammar

_ESCAPE = re.compile(r"\\(?:x([0-9a-f]{2})(?=[0-9a-fA-F])|.)")


def grammar_text(grammar: Grammar) -> str:
    lark = grammar.syntax == "lark"
    terminals = grammar.regular_rules() if lark and grammar.terminals else set()
    names = [f"{'R' if index in terminals else 'r'}{index}" for index in range(len(grammar.rules))]
    names[0] = "start" if lark else "root"

    def show(node: Pattern) -> str:
        match node:
            case Text(text, by_number):
                return _quoted(text, by_number, lark)
            case Dot() | Chars() if lark:
                return "/" + source(node).replace("/", r"\/") + "/"
            case Dot():
                return "."
            case Chars():
                return _ebnf_class(node)
            case Sequence(parts):
                return " ".join(f"({show(p)})" if isinstance(p, Either) else show(p) for p in parts)
            case Either(parts):
                return " | ".join(map(show, parts))
            case Repeat(part, least, most):
                grouped = isinstance(part, Sequence | Either | Repeat)
                body = f"({show(part)})" if grouped else show(part)
                if lark and most is not None and (least, most) != (0, 1):
                    return f"{body}~{least}" if least == most else f"{body}~{least}..{most}"
                return body + quantifier(node)
            case Group(part):
                return f"({show(part)})"
            case Rule(index):
                return names[index]
            case Token(token):
                return f"<[{token}]>" if lark else f"Token({token})"

    sign = ":" if lark else " ::="
    return "\n".join(
        f"{name}{sign} {show(rule)}" for name, rule in zip(names, grammar.rules, strict=True)
    )


def _quoted(text: str, by_number: bool, lark: bool) -> str:
    if lark:
        return json.dumps(text, ensure_ascii=by_number and max(text, default="") <= "\uffff")
    return _unambiguous('"' + "".join(_ebnf_char(char, '"\\', by_number) for char in text) + '"')


def _ebnf_class(chars: Chars) -> str:
    ends = (
        [numbered(c) if c in "^-" else _ebnf_char(c, "[]\\", chars.by_number) for c in span]
        for span in map(dict.fromkeys, chars.ranges)
    )
    listed = "".join([*map("-".join, ends), *("\\" + letter for letter in chars.shorthands)])
    return _unambiguous(f"[^{listed}]" if chars.negated else f"[{listed}]")


def _unambiguous(text: str) -> str:
    r"""xgrammar documents `\x` as taking any number of digits, where llama.cpp's takes two."""
    return _ESCAPE.sub(lambda found: f"\\u00{found[1]}" if found[1] else found[0], text)


def _ebnf_char(char: str, reserved: str, by_number: bool) -> str:
    if by_number or (char < " " and char not in "\n\r\t"):
        return f"\\U{ord(char):08x}" if char > "\uffff" else numbered(char)
    return "\\" + char if char in reserved else repr(char)[1:-1] if char < " " else char
