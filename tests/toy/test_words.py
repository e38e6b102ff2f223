from conformance.suites.marks import clauses
from hypothesis import strategies as st


@clauses("admit.choice-is-literal")
def test_a_word_is_accepted(words):
    words(st.text("ab|", min_size=4))
