"""Lark's Earley parser, over single characters so that no lexer has a say."""

from collections.abc import Sequence as Listed
from functools import cache, lru_cache

from lark import Lark, UnexpectedInput
from lark.lexer import PatternRE, TerminalDef

from ...core.constraint import Grammar, named_tokens
from ...core.constraint.pattern import (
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
)
from ...core.constraint.tree import nodes
from .patterns import UnspecifiedError

FIRST_TOKEN = 0xD800  # a token stands as a surrogate, which no well-formed text has


def derives(grammar: Grammar, tokens: Listed[tuple[int, bytes]]) -> bool:
    marks = {token: chr(FIRST_TOKEN + n) for n, token in enumerate(named_tokens(grammar))}
    text, pending = "", b""
    for token, piece in tokens:
        if token in marks:
            text, pending = text + pending.decode() + marks[token], b""
        else:
            pending += piece
    text += pending.decode()
    for node in nodes(grammar):
        if isinstance(node, Dot) and set(text) & set("\n\r\u2028\u2029"):
            raise UnspecifiedError
        if isinstance(node, Chars) and node.shorthands:
            raise UnspecifiedError
    return _parses(grammar, text)


@lru_cache(maxsize=8192)  # each target of a test is asked about the same outputs
def _parses(grammar: Grammar, text: str) -> bool:
    try:
        _parser(grammar).parse(text)
    except UnexpectedInput:
        return False
    return True


@lru_cache(maxsize=8)
def _parser(grammar: Grammar) -> Lark:
    """A parser with a rule for each node, since Lark refuses a rule that repeats an alternative."""
    lines, named = ["start: r0"], named_tokens(grammar)
    classes: dict[str, str] = {}

    def define(*alternatives: str) -> str:
        lines.append(f"n{len(lines)}: " + " | ".join(dict.fromkeys(alternatives)))
        return f"n{len(lines) - 1}"

    @cache
    def one_of(*ranges: str, negated: bool = False) -> str:
        spans = ("-".join(f"\\U{ord(end):08x}" for end in span) for span in ranges)
        classes[terminal := f"C{len(classes)}"] = f"[{'^' if negated else ''}{''.join(spans)}]"
        return terminal

    def set_class(terminal: TerminalDef) -> None:  # bypasses Lark's own handling of escapes
        terminal.pattern = PatternRE(classes[terminal.name])

    def name(node: Pattern) -> str:
        match node:
            case Text(text):
                return define(" ".join(one_of(char) for char in text))
            case Dot():
                return one_of("\ud800\udfff", negated=True)
            case Chars(ranges, negated=True):
                return one_of(*ranges, "\ud800\udfff", negated=True)
            case Chars(ranges):
                return one_of(*ranges, negated=False)
            case Token(token):
                return one_of(chr(FIRST_TOKEN + named.index(token)))
            case Sequence(parts):
                return define(" ".join(map(name, parts)))
            case Either(parts):
                return define(*map(name, parts))
            case Repeat(part, least, most):
                each = name(part)
                more = define(f"{each}*" if most is None else "")
                for _ in range((most or least) - least):
                    more = define("", f"{each} {more}")
                return define(" ".join([each] * least + [more]))
            case Group(part):
                return name(part)
            case Rule(index):
                return f"r{index}"

    rules = [f"r{index}: {name(rule)}" for index, rule in enumerate(grammar.rules)]
    text = "\n".join([*lines, *rules, *(f'{name}: "{name}"' for name in classes)])
    return Lark(text, lexer="dynamic", ambiguity="forest", edit_terminals=set_class)
