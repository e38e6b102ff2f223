"""Reads regexes, EBNF and Lark back into constraints, for the test backends.

Left out, and so refused: directives other than `%json` and `%regex`, tokens by name, and budgets
of tokens.
"""

import codecs
import json
import re

from lark import Lark, Transformer, v_args

from conformance.core.constraint import Grammar, Json, Regex, Structure, ecma, formats, pattern
from conformance.core.constraint.pattern import Text, Token
from conformance.core.constraint.tree import nodes

SHARED = r"""
    start: _NL* rule (_NL+ rule)* _NL*
    attributes: ("[" attribute ("," attribute)* "]")?
    attribute: NAME ("=" (number | atom))?
    ?either: sequence (_BAR sequence)*
    ?item: atom | atom QUANTIFIER -> repeat
    ?shared: "(" either ")" | "(" ")" -> empty | NAME -> name | STRING -> text
    number: /\d{1,6}(\.\d+)?/
    NAME: /[A-Za-z]\w*(-\d+)?/
    STRING: /"(\\.|[^"\\\n])*"/
    _NL: /\n/
    %ignore /[ \t]+|(#|\/\/) [^\n]*/
"""
OWN = {
    "ebnf": r"""
    rule: NAME attributes "::=" either
    ?sequence: item+ | item+ "(=" STRING ")" -> hinted
    ?atom: shared | CLASS -> chars | "." -> dot | MACRO argument ("," argument)* ")" -> macro
    ?argument: NAME "=" argument -> keyword | "(" (argument ",")+ argument? ")" -> group
             | NAME -> word | STRING -> text | number
    CLASS: /\[(\\.|[^\]\\\n])*\]/
    MACRO.2: /\w+\(/
    QUANTIFIER: /[*+?]|\{\d+(,\d*)?\}/
    _BAR: /\|\n?/
    """,
    "lark": r"""
    rule: "?"? NAME attributes ":" either _ALIAS?
    ?sequence: item+
    ?atom: shared | "[" either "]" -> optional | REGEX -> regex | FOLDED -> folded
         | STRING ".." STRING -> span | TOKENS -> tokens | DIRECTIVE -> directive
         | "<[*]>" -> any_token
    REGEX: /\/(\\.|[^\/\\\n])+\/[isu]*/
    FOLDED.2: STRING /i\b/
    TOKENS: /<\[\^?\d{1,6}([,-]\d{1,6})*\]>/
    DIRECTIVE: /%(json|regex) \{.*?\}(?= ["|%]|[)\t\n]|$)/
    QUANTIFIER: /[*+?]|\{(\d+(,\d*)?|,\d+)\}|~\d+(\.\.\d+)?/
    _ALIAS: "-> alias"
    _BAR.2: /(\n +)?\|/
    """,
}
PARSERS = {syntax: Lark(SHARED + own, parser="lalr") for syntax, own in OWN.items()}
START = {"ebnf": "root", "lark": "start"}


def regex(text):
    first, *rest = (branch.pattern for branch in ecma.read(text))
    return Regex(pattern.Either((first, *rest)) if rest else first)


def unescaped(text):
    """With the escapes that only a grammar has in the form that Python and ECMA-262 share."""
    own = {"a": r"\x07", "b": r"\x08", "e": r"\x1b", "0": r"\x00", "/": "/", "?": "?", "'": "'"}
    return re.sub(r"\\U(.{8})|\\(.)", lambda n: own.get(n[2], n[0]) if n[2] else char(n[1]), text)


def char(digits):
    return pattern.numbered(chr(int(digits, 16)))


@v_args(inline=True)
class Patterns(Transformer):
    """For a grammar with no extension, whose rules may be recursive."""

    def __init__(self, bodies):
        self.bodies = bodies

    def either(self, *parts):
        return pattern.Either(parts)

    def sequence(self, *parts):
        return pattern.Sequence(parts)

    def hinted(self, *parts):
        return self.sequence(*parts[:-1])

    def repeat(self, part, mark):
        mark = re.sub(r"~(.*)", lambda n: "{" + n[1].replace("..", ",") + "}", mark)
        bounds = ecma.read("a" + mark.replace("{,", "{0,"))[0].pattern
        return pattern.Repeat(part, bounds.least, bounds.most)

    def optional(self, part):
        return self.repeat(part, "?")

    def empty(self):
        return Text("")

    def dot(self):
        return pattern.Dot()

    def name(self, name):
        return pattern.Rule(list(self.bodies).index(name))

    def text(self, quoted):
        escaped = unescaped(quoted[1:-1]).encode("latin-1", "backslashreplace")
        return Text(codecs.decode(escaped, "unicode_escape"))

    def span(self, low, high):
        return pattern.Chars((self.text(low).text + self.text(high).text,))

    def chars(self, text):
        return regex(unescaped(text)).pattern

    def regex(self, text):
        source, _, flags = text[1:].rpartition("/")
        return flagged(source, flags)

    def number(self, digits):
        return json.loads(digits)

    def tokens(self, text):
        spans = ([*map(int, each.split("-"))] for each in text.strip("<[^]>").split(","))
        listed = [[*map(Token, range(each[0], each[-1] + 1))] for each in spans if len(each) < 3]
        assert len(listed) == text.count(",") + 1 and all(listed)
        tokens = tuple(token for each in listed for token in each)
        return formats.ExcludeToken(tokens) if "^" in text else self.either(*tokens)

    def macro(self, name, *arguments):
        positional = [each for each in arguments if not isinstance(each, dict)]
        named = {k: v for each in arguments if isinstance(each, dict) for k, v in each.items()}
        return getattr(self, name[:-1])(*positional, **named)

    def Token(self, *ids):
        return self.either(*map(token, ids))


def flagged(source, flags):
    return formats.Flagged(regex(source).pattern, flags) if flags else regex(source).pattern


def token(number):
    assert type(number) is int
    return Token(number)


def as_format(node):
    return node if isinstance(node, formats.Format) else Regex(node)


@v_args(inline=True)
class Formats(Patterns):
    """For any other. Each rule stands in the place of its name."""

    def either(self, *parts):
        if any(isinstance(each, formats.Format) for each in parts):
            return formats.Or(tuple(map(as_format, parts)))
        return pattern.Either(parts)

    def sequence(self, *parts):
        if any(isinstance(each, formats.Format) for each in parts):
            return formats.Sequence(tuple(map(as_format, parts)))
        return pattern.Sequence(parts)

    def repeat(self, part, mark):
        run = super().repeat(part, mark)
        is_format = isinstance(part, formats.Format)
        return formats.Repeat(part, run.least, run.most) if is_format else run

    def name(self, name):
        _, attributes, body = self.transform(self.bodies[name]).children
        assert name.islower() or not any(isinstance(n, Token | Json) for n in nodes(body))
        assert name != "TEXT"  # where a call begins in free text is a lexer's own matter
        if isinstance(body, formats.AnyText) and {*attributes} == {"max_chars"}:
            return formats.AnyText(body.excludes, **attributes)
        return formats.AttributedRule(as_format(body), **attributes) if attributes else body

    def attributes(self, *pairs):
        return dict(pairs)

    def attribute(self, name, value=None):
        match str(name), value:
            case "lazy", None:
                return "lazy", True
            case (("capture" | "stop_capture"), Text(text)):
                return str(name), text
            case (("suffix" | "stop"), Text(text)):
                return str(name), formats.ConstString(text)
            case (("suffix" | "stop"), pattern.Either() | pattern.Chars() | formats.Flagged()):
                return str(name), as_format(value)
            case ("max_chars", int()) | ("temperature", float()):
                return str(name), value
        raise ValueError(name)

    def any_token(self):
        return formats.ExcludeToken()

    def folded(self, text):
        return formats.Flagged(self.text(text[:-1]), "i")

    def directive(self, text):
        match text[:5], json.loads(text.partition(" ")[2]):
            case "%json", schema:
                return Json(schema)
            case _, {"substring_chars": str(chunks), **rest} if not rest:
                return formats.Substring(tuple(chunks))
            case _, {"substring_chunks": [*chunks], **rest} if not rest:
                return self.Substring(*map(Text, chunks))
        raise ValueError(text)

    def word(self, name):
        return json.loads(name) if name in ("true", "false") else str(name)

    def keyword(self, name, value):
        return {str(name): value}

    def group(self, *parts):
        return parts

    def Regex(self, source, *, flags=Text("")):  # noqa: B008
        assert {*flags.text} <= {*"isu"}
        return flagged(source.text, flags.text)

    def Substring(self, *chunks):
        return formats.Substring(tuple("" + each.text for each in chunks))

    def ExcludeToken(self, first, *rest):
        return formats.ExcludeToken(tuple(map(token, (first, *rest))))

    def TagDispatch(self, *pairs, loop_after_dispatch, excludes=()):
        assert type(loop_after_dispatch) is bool
        rules = tuple((trigger.text, as_format(self.name(rule))) for trigger, rule in pairs)
        excluded = tuple(each.text for each in excludes)
        if not rules:
            return formats.AnyText(excluded)
        return formats.Dispatch(rules, loop_after_dispatch, excluded)

    def TokenTagDispatch(self, *pairs, loop_after_dispatch, excludes=()):
        assert type(loop_after_dispatch) is bool
        rules = tuple((token(trigger), as_format(self.name(rule))) for trigger, rule in pairs)
        return formats.TokenDispatch(rules, loop_after_dispatch, tuple(map(token, excludes)))


def grammar(syntax, text):
    assert text.count("(") < 200
    rules = PARSERS[syntax].parse(text).children
    named = {str(rule.children[0]): rule for rule in rules}
    assert len(named) == len(rules)
    bodies = {START[syntax]: named[START[syntax]]} | named
    assert all(is_plain(rule) for name, rule in bodies.items() if name.isupper())
    if not any(is_extension(each) for rule in rules for each in rule.iter_subtrees()):
        trees = (Patterns(bodies).transform(rule) for rule in bodies.values())
        return Grammar(tuple(each.children[-1] for each in trees), syntax)
    reader = Formats(bodies)
    root, *_ = map(reader.name, bodies)  # all of them, so that an unused one is checked too
    return Structure(as_format(root), syntax)


def is_extension(tree):
    first = str(tree.children[0]) if tree.children else ""
    match tree.data:
        case "regex":
            return not first.endswith("/")
        case "tokens":
            return "^" in first
        case "macro":
            return first != "Token("
    return tree.data in ("attribute", "any_token", "folded", "directive")


def is_plain(terminal):
    """A terminal has no token, and names no rule and not itself."""
    names = [each.children[0] for each in terminal.find_data("name")]
    is_text = not any(terminal.find_data("tokens"))
    return is_text and all(name.isupper() and name != terminal.children[0] for name in names)
