"""Prints a tree of formats as a grammar, with the macros of EBNF or the extensions of Lark.

Raises `ValueError` for a format that the syntax has no words for.
"""

import json
from collections.abc import Collection, Mapping
from typing import Literal

from . import formats, pattern
from .formats import AttributedRule, ConstString, Format
from .grammar_text import Definition, Printer, grammar_text
from .pattern import Text, Token, source
from .plain import Grammar, Json, Notation, Regex

_ANY_TEXT = r"/(\n|.)*/"


def format_text(
    root: Format,
    syntax: Literal["ebnf", "lark"],
    notation: Collection[Notation],
    names: Mapping[int, str],
) -> str:
    """`names` are those of the tokens that are not to be written by their ids."""
    return (_Lark if syntax == "lark" else _Ebnf)(Printer(syntax, notation), names).whole(root)


class _Writer:
    """What the two syntaxes share."""

    def __init__(self, printer: Printer, names: Mapping[int, str]) -> None:
        self.printer, self.names, self.notation = printer, names, printer.notation
        self.definitions: list[Definition] = []

    def whole(self, root: Format) -> str:
        raise NotImplementedError

    def define(self, body: str, attributes: str = "", prefix: str = "r") -> str:
        name = f"{prefix}{len(self.definitions) + 1}"
        self.definitions.append((f"{name}[{attributes}]" if attributes else name, body))
        return name

    def text(self, text: str) -> str:
        return self.printer.literal(Text(text))

    def show(self, node: Format) -> str:
        """As one element, which a quantifier can follow."""
        match node:
            case ConstString(value):
                return self.text(value)
            case Regex(whole) if "terminals" in self.notation:
                return self.define(self.printer.show(whole), prefix="R")
            case Regex(whole) if source(whole):
                return self.printer.regex(source(whole))
            case formats.Flagged(whole, flags):
                return self.printer.regex(source(whole), flags)
            case Token():
                return self.printer.show(node)
            case formats.Sequence(elements):
                return f"({' '.join(map(self.show, elements))})"
            case formats.Or(elements):
                return f"({' | '.join(map(self.show, elements))})"
            case formats.Repeat(content, least, most):
                bounds = pattern.Repeat(Text(""), least, most)
                return f"({self.printer.repeat(self.show(content), bounds)})"
            case formats.Tag(begin, content) if not formats.has_free_text(content):
                ends = " | ".join(map(self.mark, node.ends))
                return f"({self.mark(begin)} {self.show(content)} ({ends}))"
            case formats.AnyTokens(excluded, most) if most != 0:
                body = self.show(formats.ExcludeToken(excluded)) + "*"
                return self.define(body, _attributes(max_tokens=most))
            case AttributedRule(content):
                return self.define(self.show(content), self.attributes(node))
        raise ValueError(f"{self.printer.syntax} cannot spell this {formats.type_name(node)}")

    def mark(self, mark: str | Token) -> str:
        return self.show(ConstString(mark) if isinstance(mark, str) else mark)

    def attributes(self, rule: AttributedRule) -> str:
        if (rule.suffix or rule.stop) and not self.printer.lark:
            raise ValueError("only Lark has `suffix` and `stop`")
        return _attributes(
            capture=json.dumps(rule.capture) if rule.capture else None,
            lazy=rule.lazy or None,
            suffix=rule.suffix and self.show(rule.suffix),
            stop=rule.stop and self.show(rule.stop),
            stop_capture=json.dumps(rule.stop_capture) if rule.stop_capture else None,
            max_chars=rule.max_chars,
            max_tokens=rule.max_tokens,
            temperature=rule.temperature,
        )


def _attributes(**values: object) -> str:
    given = {name: value for name, value in values.items() if value is not None}
    return ", ".join(name if value is True else f"{name}={value}" for name, value in given.items())


class _Ebnf(_Writer):
    def whole(self, root: Format) -> str:
        return self.printer.rules([("root", self.show(root)), *self.definitions])

    def show(self, node: Format) -> str:
        match node:
            case formats.Sequence((first, ConstString(after), *rest)) if (
                after and "lookahead" in self.notation
            ):
                hinted = self.define(f"{self.show(first)} (= {self.text(after)})")
                return f"({' '.join([hinted, self.text(after), *map(self.show, rest)])})"
            case formats.Substring(chunks):
                return f"Substring({', '.join(map(self.text, chunks))})"
            case formats.ExcludeToken(excluded) if excluded:
                return f"ExcludeToken({', '.join(str(each.token) for each in excluded)})"
            case formats.AnyText(excludes, max_chars, max_tokens) if max_tokens != 0:
                body = self._dispatch("TagDispatch", [], False, list(map(self.text, excludes)))
                return self.define(body, _attributes(max_chars=max_chars, max_tokens=max_tokens))
            case formats.Dispatch(rules, loop, excludes):
                pairs = [(self.text(trigger), content) for trigger, content in rules]
                return self._dispatch("TagDispatch", pairs, loop, list(map(self.text, excludes)))
            case formats.TokenDispatch(rules, loop, excluded):
                pairs = [(str(trigger.token), content) for trigger, content in rules]
                ids = [str(each.token) for each in excluded]
                return self._dispatch("TokenTagDispatch", pairs, loop, ids)
        return super().show(node)

    def _dispatch(
        self, macro: str, pairs: list[tuple[str, Format]], loop: bool, excludes: list[str]
    ) -> str:
        arguments = [f"({trigger}, {self.define(self.show(each))})" for trigger, each in pairs]
        arguments.append(f"loop_after_dispatch={json.dumps(loop)}")
        if excludes:
            arguments.append(f"excludes=({', '.join(excludes)},)")
        return f"{macro}({', '.join(arguments)})"


class _Lark(_Writer):
    def __init__(self, printer: Printer, names: Mapping[int, str]) -> None:
        super().__init__(printer, names)
        self.directives: list[str] = []

    def whole(self, root: Format) -> str:
        match root:
            case formats.Ignoring(elements, ignored, at_start):
                self.directives.append(f"%ignore {self.show(ignored)}")
                if at_start:
                    self.directives.append('%grammar_options {"allow_initial_skip": true}')
                start = " ".join(map(self.show, elements))
            case formats.TriggeredTags() | formats.TokenTriggeredTags() if not formats.options(
                root
            ):
                self.definitions.append(("TEXT", _ANY_TEXT))
                calls = " | ".join(self.define(self._call(root, tag)) for tag in root.tags)
                start = f"({calls})* {self.define('TEXT')}"
            case _:
                start = self.show(root)
        rules = self.printer.rules([("start", start), *self.definitions])
        return "\n".join([*dict.fromkeys(self.directives), rules])

    def _call(
        self, root: formats.TriggeredTags | formats.TokenTriggeredTags, tag: formats.Tag
    ) -> str:
        """Free text and then the tag, as both libraries' docs write a tool call."""
        rest: str = ""
        if isinstance(root, formats.TriggeredTags) and isinstance(tag.begin, str):
            trigger = next(filter(tag.begin.startswith, root.triggers))
            if "heads" in self.notation:
                head = self.define("TEXT", f"suffix={self.text(trigger)}")
            elif "terminals" in self.notation:
                head = self.define(
                    self.printer.regex(_ANY_TEXT[1:-1] + source(Text(trigger))), "lazy"
                )
            else:
                head = self.define(f"TEXT {self.text(trigger)}", "lazy")
            rest = tag.begin.removeprefix(trigger)
        elif "heads" in self.notation:
            head = self.define(f"TEXT {self.mark(tag.begin)}", "lazy")
        else:
            head = f"TEXT {self.mark(tag.begin)}"
        return f"{head} {self.show(formats.Tag(rest, tag.content, tag.end))}"

    def show(self, node: Format) -> str:
        match node:
            case Json(dict(schema)):
                return f"%json {json.dumps(schema, ensure_ascii=False)}"
            case Grammar(syntax="lark"):
                return f"%lark {{\n{grammar_text(node)}\n}}"
            case formats.Ignoring():
                return f"%lark {{\n{_Lark(self.printer, self.names).whole(node)}\n}}"
            case formats.Flagged(Text() as text, "i"):
                return self.printer.literal(text) + "i"
            case formats.Substring(chunks):
                fields: dict[str, object] = {"substring_chunks": chunks}
                if all(len(each) == 1 for each in chunks):
                    fields = {"substring_chars": "".join(chunks)}
                return self.define(f"%regex {json.dumps(fields, ensure_ascii=False)}", prefix="R")
            case formats.Imported(name):
                return self._import(name)
            case Token(token) if self.names.get(token, "").startswith("<"):
                return self.names[token]
            case formats.ExcludeToken(excluded):
                ids = ",".join(str(each.token) for each in excluded)
                return f"<[^{ids}]>" if ids else "<[*]>"
            case formats.AnyText((), max_chars, max_tokens) if max_tokens != 0:
                budgets = _attributes(max_chars=max_chars, max_tokens=max_tokens)
                return self.define(_ANY_TEXT, budgets)
        return super().show(node)

    def _import(self, name: str) -> str:
        if "aliases" in self.notation:
            self.directives.append(f"%import common.{name} -> MY_{name}")
            return f"MY_{name}"
        listed = "brackets" in self.notation
        self.directives.append(f"%import common ({name})" if listed else f"%import common.{name}")
        return name
