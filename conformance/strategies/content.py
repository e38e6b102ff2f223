"""Awkward content, for wherever text or a number can stand."""

from hypothesis import strategies as st

# Reserved by some syntax, control characters, and the edges of each length of UTF-8.
AWKWARD = [
    *"\"\\/'.*+?|()[]{}^$-#<> ",
    *"\n\t\r\x00\x08\x1f\x7f",
    *"\x80\xa0é\u07ff\u0800日\u2028\ud7ff\ue000\uffff\U00010000😀\U0010ffff",
]

# Over so few letters, words share prefixes and suffixes all the time.
plain_words = st.text("abc", min_size=1, max_size=3)
awkward_words = st.text(st.sampled_from(["a", "a", "b", "7", *AWKWARD]), min_size=1, max_size=2)
words = st.one_of(plain_words, plain_words, awkward_words)

integers = st.integers(-3, 12) | st.sampled_from(
    [-100, -10, 0, 99, 100, 255, 1000, 2**31, -(2**40)]
)
fractions = st.sampled_from([0.5, -0.5, 0.1, 1.5, -1.25, 2.75, 0.001, 9.99, 100.01, 2.0])
numbers = integers | fractions

_digits = st.text("0123456789" + "099", min_size=1, max_size=4)
long_numbers = st.one_of(
    st.builds(lambda sign, digits: sign * int(digits), st.sampled_from([1, -1]), _digits),
    st.builds("{}{}.{:.3}".format, st.sampled_from(["", "-"]), _digits, _digits).map(float),
    # RFC 8259 lets a backend keep to what a double holds.
    st.sampled_from([2**31 - 1, -(2**31), 2**32, 10**12, 1e-05]),
)


def many_words(count: int) -> st.SearchStrategy[list[str]]:
    """`count` distinct words, all derived from one drawn number so that they are cheap."""

    def spread(step: int) -> list[str]:
        return [f"{step * n % 100_003:x}" for n in range(1, count + 1)]

    return st.integers(7, 9999).map(spread)
