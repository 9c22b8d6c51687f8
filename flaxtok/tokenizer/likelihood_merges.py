"""WordPiece as Schuster and Nakajima (2012) describe it: merge for the most likelihood.

With token counts c that sum to n, the corpus's unigram log-likelihood is sum(f(c)) - f(n), where
f(x) = x ln x. A merge's gain is the exact change in that sum.
"""

import collections
import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from flaxtok.tokenizer.frequency_merges import Merged
from flaxtok.tokenizer.word_counts import WordCounts, as_arrays

TIE = 1e-6
"""Gains closer than this many nats count as equal, and the pair with the lowest ids wins."""

Ints = NDArray[np.int64]
_SHIFT = 32
_LOW = (1 << _SHIFT) - 1
_GAP = -1


def merge_by_likelihood(
    counts: WordCounts, first_entries: Sequence[str], size: int, prefix: str, min_gain: float
) -> Merged:
    raise NotImplementedError
