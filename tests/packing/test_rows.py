import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flaxtok.packing.rows import best_fit, split_between_words

quick = settings(derandomize=True, deadline=None, database=None)


def plain_best_fit(lengths, capacity):
    used = []
    for length in sorted(lengths, reverse=True):
        if fitting := [size for size in used if size + length <= capacity]:
            used[used.index(max(fitting))] += length
        else:
            used.append(length)
    return sorted(used)


@quick
@given(st.lists(st.integers(1, 70), max_size=60))
def test_best_fit_fills_rows_as_the_plain_algorithm_does(lengths):
    rows = best_fit(lengths, 70)
    assert sorted(index for row in rows for index in row) == list(range(len(lengths)))
    assert sorted(sum(lengths[i] for i in row) for row in rows) == plain_best_fit(lengths, 70)


@pytest.mark.parametrize("length", [0, 9])
def test_best_fit_refuses_what_cannot_fit(length):
    with pytest.raises(ValueError, match="from 1 to 8"):
        best_fit([3, length], 8)


@quick
@given(st.lists(st.lists(st.integers(1, 9), max_size=8), min_size=1, max_size=6))
def test_lines_are_split_as_late_as_words_allow(lines):
    expected, flags = [], []
    for words in lines:
        room = 0
        for word in words:
            flags += [True] + [False] * (word - 1)
            while word > room:
                expected.append(len(flags) - word)
                word, room = (word - 6, 0) if word > 6 else (word, 6)
            room -= word
    lengths = np.array([sum(words) for words in lines])
    assert split_between_words(lengths, np.array(flags, bool), 6).tolist() == expected
