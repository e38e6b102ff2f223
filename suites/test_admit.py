"""A constraint is enforced or refused. It is never ignored, and never takes the process down."""

from conformance.generate import features, hostile, patterns
from conformance.search import Search, clauses


@clauses("admit.enforced-or-refused")
def test_each_schema_keyword(search: Search) -> None:
    search.once()
    search.measure(features.keywords(), share=0.07)


@clauses("admit.enforced-or-refused")
def test_each_tag_feature(search: Search) -> None:
    search.once()
    search.measure(features.tag_features(), share=0.06)


@clauses("admit.bad-input-refused")
def test_empty_and_very_deep_constraints(search: Search) -> None:
    search.once()
    search.decode_each([*hostile.empty(), *hostile.very_deep()])


@clauses("admit.bad-input-refused")
def test_damaged_constraints(search: Search) -> None:
    search.decode(hostile.damaged(hostile.MARKS), share=3)


@clauses("admit.bad-input-refused")
def test_constraints_with_a_nul_in_them(search: Search) -> None:
    search.decode(hostile.damaged(["\0"]))


@clauses("admit.choice-is-literal")
def test_a_choice_allows_exactly_its_strings(search: Search) -> None:
    search.decode(patterns.choices())
