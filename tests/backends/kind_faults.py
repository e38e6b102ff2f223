"""Backends with a fault that only one kind of input shows. `FOUND_BY` names the test for each."""

from correct import Grammar, Matcher
from faults import Misreads, RepeatsOnceMore, WrongMask
from msgspec.structs import replace
from parsing import parse

from conformance.core.constraint import Json, Styled, formats
from conformance.core.constraint.schema import without

FOUND_BY = {}


def found_by(test, clause):
    def register(fault):
        FOUND_BY[fault.__name__] = test, clause
        return fault

    return register


@found_by("each_spelling_and_notation", "mask.")
class FormFeedIsALetter(Matcher):
    @staticmethod
    def read(kind, text):
        return parse(kind, text.replace(r"\f", "f") if kind != "json_schema" else text)


@found_by("each_macro_and_extension", "mask.sound")
class LazyIsGreedy(Misreads):
    @staticmethod
    def instead(node):
        return replace(node, lazy=False) if isinstance(node, formats.AttributedRule) else node


@found_by("each_models_markup", "mask.sound")
class ArgumentsAreOptional(Misreads):
    @staticmethod
    def instead(node):
        is_its = isinstance(node, formats.Arguments) and node.style == "glm_xml"
        return replace(node, schema=without(node.schema, "required")) if is_its else node


@found_by("each_compile_option", "mask.sound")
class OneSpaceTooMany(Misreads):
    @staticmethod
    def instead(node):
        is_bounded = isinstance(node, Styled) and node.most_spaces
        return replace(node, most_spaces=node.most_spaces + 1) if is_bounded else node


@found_by("long_constants", "mask.")
class CutsLongConstants(Misreads):
    @staticmethod
    def instead(node):
        match node:
            case Json({"const": str(text)}):
                return Json({"const": text[:64]})
        return node


@found_by("large_numbers", "mask.")
class BoundsAreDoubles(Misreads):
    @staticmethod
    def instead(node):
        if not isinstance(node, Json) or not isinstance(node.schema, dict):
            return node
        return Json({k: int(float(v)) if type(v) is int else v for k, v in node.schema.items()})


@found_by("outputs_of_thousands", "mask.")
class StuckAfterAThousand(WrongMask):
    def tokens(self):
        return self.stop_ids if len(self.states) > 1000 else []


@found_by("rollback_by_thousands", "state.rollback-restores")
class RollsBack200AtMost(Matcher):
    def rollback(self, count):
        super().rollback(min(count, 200))


@found_by("vocabulary_of_real_size", "mask.")
class IdsHave16Bits(WrongMask):
    def tokens(self):
        return slice(1 << 16, None)


@found_by("matchers_in_any_state", "state.copies-independent")
class FourThreadsShareRows(Matcher):
    @staticmethod
    def mask_together(matchers):
        return [matchers[index % 4].mask() for index in range(len(matchers))]


def misread(grammar):
    return Grammar(RepeatsOnceMore, grammar.vocabulary, grammar.kind, grammar.text)


@found_by("round_trips and reprinted", "state.round-trips")
class PrintsBoundsOneTooHigh(Matcher):
    reprint_grammar = staticmethod(misread)


@found_by("round_trips and embedded", "state.round-trips")
class EmbedsBoundsOneTooHigh(Matcher):
    embed_grammar = staticmethod(misread)


@found_by("near_copies", "state.compiles-alike")
class CacheKeyLacksNumbers(Matcher):
    @staticmethod
    def cache_key(kind, text):
        return kind, "".join(char for char in text if not char.isdigit())
