"""Structural tags as terms."""

from functools import partial

from ...core.constraint import Grammar, Json, Regex, Styled, formats
from ...core.constraint.derived import Derived, ends_early, spelled_out
from ...core.constraint.formats import Format
from ...core.constraint.pattern import Token
from ...core.dialect import Dialect
from .free_text import FreeText
from .grammar import GrammarLowering
from .json import JsonLowering
from .json.styles import lower_styled
from .regex import RegexLowering
from .terms import Term, Terms

Ends = tuple[str | Token, ...]


class FormatLowering:
    """Free text that is a tag's whole content stops at the tag's end marker. A `free_text` dialect
    allows what is left open: that marker in text nested deeper, and text before a required tag.
    """

    def __init__(self, terms: Terms, dialect: Dialect, wide: bool) -> None:
        self._terms = terms
        self._dialect = dialect
        self._wide = wide

    def lower(self, node: Format, ends: Ends = ()) -> Term:
        terms, dialect = self._terms, self._dialect
        inner_ends = () if dialect.free_text else ends
        inner = partial(self.lower, ends=inner_ends)
        if isinstance(node, Derived):
            term = self.lower(spelled_out(node, loosely=dialect.free_text))
            return terms.shortest(term) if ends_early(node, dialect.free_text) else term
        match node:
            case formats.ConstString(value):
                return terms.literal(value.encode())
            case Json(schema):
                return JsonLowering(terms, schema, dialect, self._wide).document()
            case Styled():
                return lower_styled(terms, node, dialect, self._wide)
            case Regex(pattern):
                return RegexLowering(terms, dialect.wide_classes).lower(pattern)
            case Grammar():
                return GrammarLowering(terms, node, dialect).start()
            case formats.AnyText(excludes, max_chars, max_tokens):
                if max_tokens is not None and not self._wide:
                    max_chars = min(max_tokens // 4, max_tokens if max_chars is None else max_chars)
                return FreeText(terms, dialect.free_text, excludes + _texts(ends)).start(max_chars)
            case Token(token):
                return terms.token(token)
            case formats.ExcludeToken(excluded):
                return self._token_except(*excluded, *inner_ends)
            case formats.AnyTokens(excluded, max_tokens):
                return terms.repeat(self._token_except(*excluded, *ends), 0, max_tokens)
            case formats.Sequence(elements):
                return terms.seq(*map(inner, elements))
            case formats.Or(elements):
                return terms.alt(*map(inner, elements))
            case formats.Repeat(content, least, most):
                return terms.repeat(inner(content), least, most)
            case formats.Tag():
                return self._tag(node)
            case formats.TagsWithSeparator(tags, separator, at_least_one, stop_after_first):
                tag = terms.alt(*map(self._tag, tags))
                later = terms.seq(terms.literal(separator.encode()), tag)
                some = terms.seq(tag, terms.repeat(later, 0, 0 if stop_after_first else None))
                return some if at_least_one else terms.optional(some)
            case formats.TriggeredTags(triggers, _, at_least_one, stop_after_first, excludes):
                bodies = {}
                for trigger in triggers:
                    rests = (self._tag(each, len(trigger)) for each in node.opened_by(trigger))
                    bodies[trigger] = terms.alt(*rests)
                excludes += _texts(inner_ends)
                return self._in_text(bodies, excludes, not stop_after_first, at_least_one)
            case formats.Dispatch(rules, loop, excludes):
                bodies = {trigger: inner(content) for trigger, content in rules}
                return self._in_text(bodies, excludes + _texts(inner_ends), loop, False)
            case formats.TokenTriggeredTags(tags, excluded, at_least_one, stop_after_first):
                free = self._token_except(*node.triggers, *excluded, *inner_ends)
                tag = terms.alt(*map(self._tag, tags))
                return self._in_tokens(free, tag, not stop_after_first, at_least_one)
            case formats.TokenDispatch(rules, loop, excluded):
                tokens = [token for token, _ in rules]
                free = self._token_except(*tokens, *excluded, *inner_ends)
                tag = terms.alt(*(terms.seq(self.lower(t), inner(content)) for t, content in rules))
                return self._in_tokens(free, tag, loop, False)

    def _token_except(self, *excluded: str | Token) -> Term:
        return self._terms.token_except(each.token for each in excluded if isinstance(each, Token))

    def _mark(self, mark: str | Token) -> Term:
        return self.lower(formats.ConstString(mark) if isinstance(mark, str) else mark)

    def _tag(self, tag: formats.Tag, skipped: int = 0) -> Term:
        begin = tag.begin[skipped:] if isinstance(tag.begin, str) else tag.begin
        end = self._terms.alt(*map(self._mark, tag.ends))
        return self._terms.seq(self._mark(begin), self.lower(tag.content, tag.ends), end)

    def _in_text(
        self,
        bodies: dict[str, Term],
        excludes: tuple[str, ...],
        loop: bool,
        needed: bool,
    ) -> Term:
        terms, left_open = self._terms, self._dialect.free_text

        def then(body: Term) -> Term:
            return terms.seq(body, text.start()) if loop else body

        exits = {trigger: partial(then, body) for trigger, body in bodies.items()}
        text = FreeText(terms, left_open, excludes, exits)
        if not needed:
            return text.start()
        tag = terms.alt(*(terms.seq(terms.literal(t.encode()), body) for t, body in bodies.items()))
        if tag is terms.dead or not left_open:
            return then(tag)
        return FreeText(terms, left_open, excludes, exits, until=tag.example).start()

    def _in_tokens(self, free: Term, tag: Term, loop: bool, needed: bool) -> Term:
        terms = self._terms
        if self._dialect.free_text:  # a tag can end inside a token, and the rest of that is free
            free = terms.alt(free, terms.between(0, 255))
        before = terms.empty if needed and not self._dialect.free_text else terms.repeat(free)
        first = terms.seq(tag, terms.repeat(terms.alt(free, tag)) if loop else terms.empty)
        return terms.seq(before, first if needed else terms.optional(first))


def _texts(ends: Ends) -> tuple[str, ...]:
    return tuple(end for end in ends if isinstance(end, str) and end)
