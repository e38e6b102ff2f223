"""Every bit of every mask lies between what must be allowed and what may be."""

from random import Random

import pytest
from hypothesis import strategies as st

from conformance.core.constraint import Constraint, Json, Structure
from conformance.kinds.engine.case import Scenario
from conformance.kinds.engine.generate import valid
from conformance.kinds.engine.search import EngineSearch
from conformance.kinds.matcher.search import MatcherSearch
from conformance.strategies import (
    arguments,
    authored,
    characters,
    extensions,
    keywords,
    long,
    narrowings,
    notations,
    pairs,
    patterns,
    rule_boundaries,
    schemas,
    structures,
    styles,
    vocabularies,
)
from conformance.strategies.constraints import documents, lazy_tags

from .marks import clauses

exact_masks = clauses("mask.sound", "mask.complete", "mask.no-dead-end", "mask.matches-accept")


@exact_masks
def test_regexes(search: MatcherSearch) -> None:
    search.decode(patterns.regexes(), share=2)


@exact_masks
def test_grammars(search: MatcherSearch) -> None:
    search.decode(patterns.grammars(), share=2)


@exact_masks
def test_words_that_begin_and_end_alike(search: MatcherSearch) -> None:
    search.decode(patterns.word_grammars(), share=1.5)


@exact_masks
def test_terminals_that_can_run_into_each_other(search: MatcherSearch) -> None:
    search.once()
    search.decode(patterns.lexed_grammars(), share=0.3)


@exact_masks
def test_tokens_that_span_each_two_operators(search: MatcherSearch) -> None:
    search.decode_kinds(rule_boundaries.ADJACENT, tailored=True)


@exact_masks
def test_tokens_that_span_each_kind_of_recursion(search: MatcherSearch) -> None:
    search.decode_kinds(rule_boundaries.RECURSIVE, rounds=2, tailored=True)


@exact_masks
def test_tokens_that_span_the_end_of_a_long_count(search: MatcherSearch) -> None:
    search.decode_kinds(rule_boundaries.LONG_COUNTS, tailored=True)


@exact_masks
def test_rules_that_a_cache_may_take_for_each_other(search: MatcherSearch) -> None:
    search.decode_kinds(rule_boundaries.TWINS, tailored=True)


@exact_masks
def test_any_json(search: MatcherSearch) -> None:
    search.decode(schemas.any_json(), share=0.15)


@pytest.mark.parametrize("shape", schemas.SHAPES)
@exact_masks
def test_schemas(search: MatcherSearch, shape: str) -> None:
    search.decode(schemas.schemas(shape), share=0.5)


@exact_masks
def test_tokens_that_span_the_parts_of_schemas_and_tags(search: MatcherSearch) -> None:
    tags = {name: st.builds(Structure, each) for name, each in structures.ALONE.items()}
    search.decode_kinds({s: schemas.schemas(s) for s in schemas.SHAPES} | tags, tailored=True)


@exact_masks
def test_each_pair_of_keywords(search: MatcherSearch) -> None:
    search.decode_kinds(pairs.PAIRS)


@exact_masks
def test_contents_inside_or_beside_each_applicator(search: MatcherSearch) -> None:
    search.decode_kinds(pairs.APPLIED)


@exact_masks
def test_parts_that_allow_next_to_nothing(search: MatcherSearch) -> None:
    search.decode_kinds(authored.EMPTY_PARTS)


@exact_masks
def test_each_awkward_character_in_each_place(search: MatcherSearch) -> None:
    search.decode_kinds(characters.PLACED)


@exact_masks
def test_structural_tags(search: MatcherSearch) -> None:
    search.decode(structures.structures() | lazy_tags())


@exact_masks
def test_each_format_inside_each_other(search: MatcherSearch) -> None:
    search.decode_kinds(structures.NESTED)


@exact_masks
def test_the_tags_of_real_models(search: MatcherSearch) -> None:
    search.decode(structures.model_shapes(), share=0.3)


@exact_masks
def test_constraints_large_enough_to_be_optimised(search: MatcherSearch) -> None:
    search.decode(patterns.large_patterns() | schemas.large_schemas(), share=0.15)


@exact_masks
def test_each_quantifier_over_what_json_respells(search: MatcherSearch) -> None:
    search.decode_kinds(characters.REPEATED)


@exact_masks
def test_each_spelling_and_notation(search: MatcherSearch) -> None:
    search.decode_kinds(notations.SPELLED | notations.NOTED, rounds=2)


@exact_masks
def test_each_macro_and_extension_of_a_grammar(search: MatcherSearch) -> None:
    search.decode_kinds(extensions.EXTENDED, rounds=5, tailored=True)


@exact_masks
def test_each_kind_of_argument_in_each_models_markup(search: MatcherSearch) -> None:
    search.decode_kinds(arguments.ARGUMENTS, tailored=True)


@exact_masks
def test_each_compile_option(search: MatcherSearch) -> None:
    search.decode_kinds(styles.STYLED, rounds=2)


@exact_masks
def test_long_constants_and_large_numbers(search: MatcherSearch) -> None:
    search.decode_kinds(long.CONSTANTS | long.NUMBERS | long.WIDE)


@exact_masks
def test_outputs_of_thousands_of_tokens(search: MatcherSearch) -> None:
    search.decode_long(long.OUTPUTS)


@exact_masks
def test_a_vocabulary_of_real_size(search: MatcherSearch) -> None:
    entry = vocabularies.of_real_size(search.seed)
    search.decode_on({"large": entry}, documents() | lazy_tags(), rounds=5)


@exact_masks
def test_saved_cases(search: MatcherSearch) -> None:
    search.replay_saved()


@exact_masks
def test_mutants_of_the_cases_that_reached_new_code(search: MatcherSearch) -> None:
    search.evolve(share=3)


@clauses("mask.dialect-holds")
def test_each_narrowing_is_documented(search: MatcherSearch) -> None:
    search.once()
    search.probe(narrowings.PROBES)


@clauses("mask.dialect-holds")
def test_each_bit_in_which_targets_differ_is_explained(search: MatcherSearch) -> None:
    one_keyword = st.builds(Json, st.one_of(*keywords.ALONE.values()))
    one_format = st.builds(Structure, st.one_of(*structures.ALONE.values()))
    kinds = patterns.regexes(), patterns.grammars(), lazy_tags(), one_format
    search.compare(
        st.one_of(one_keyword, one_keyword, schemas.schemas("siblings"), *kinds), share=2
    )


@clauses("mask.no-dead-end")
def test_an_engine_whose_stop_id_is_part_of_the_output(engine: EngineSearch) -> None:
    def plan(constraint: Constraint, rng: Random) -> Scenario:
        request = valid(constraint, rng)
        return Scenario((request,), stop_ids=(rng.choice(request.script[:-2]),))

    engine(documents(), plan)
