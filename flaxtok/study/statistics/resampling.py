"""Bootstrap copies of a dev or test split, the same for every run that was scored on it.

Arrays end in axis letters: N examples, C classes, K tallied quantities, F runs, and R for the
observed split followed by its resampled copies.
"""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from scipy import sparse

RESAMPLES = 1000
# A larger split is dealt at random into this many blocks, which are resampled whole. That
# leaves the expected variance as it was, and makes the cost independent of its size.
MOST_BLOCKS = 1000
# Set by simulation: with none, arms a margin apart were called equivalent too often.
_UNSEEN_DISAGREEMENT = 0.25


def least_macro_variance(class_sizes: Iterable[int]) -> float:
    """The least that examples give a difference in a score that is averaged over classes.

    Two arms may agree on all of a rare class's examples by chance, and no resample then shows that
    they can differ there. So each class counts as if they had differed on part of an example,
    among two more than it has.
    """
    sizes_C = np.array([size for size in class_sizes if size])
    return float(_UNSEEN_DISAGREEMENT * np.sum((100 / len(sizes_C) / (sizes_C + 2)) ** 2))


class Resampler:
    """Resamples units: the texts or passages that one or more examples depend on."""

    def __init__(self, units: Sequence[Hashable], seed: int):
        distinct = list(dict.fromkeys(units))
        random = np.random.default_rng(seed)
        count = min(len(distinct), MOST_BLOCKS)
        blocks = random.permutation(len(distinct)) % count
        self._block_of = dict(zip(distinct, blocks.tolist(), strict=True))
        draws = random.integers(count, size=(RESAMPLES, count))
        weights = [np.ones(count), *(np.bincount(draw, minlength=count) for draw in draws)]
        self._weights = np.stack(weights)

    def split(self, units_N: Sequence[Hashable]) -> "ResampledSplit":
        """The copies of one task's split, given each example's unit."""
        used, blocks_N = np.unique([self._block_of[unit] for unit in units_N], return_inverse=True)
        membership = sparse.csr_array(
            (np.ones(len(blocks_N)), (blocks_N, np.arange(len(blocks_N))))
        )
        weights = self._weights[:, used]
        # A small task in a large corpus may be missed by a whole draw, which then has no score.
        weights[~weights.any(axis=1)] = 1
        return ResampledSplit(weights, membership)


class ResampledSplit:
    def __init__(self, weights: np.ndarray, membership: sparse.csr_array):
        self._weights, self._membership = weights, membership
        self.blocks = weights.shape[1]

    def totals_RK(self, tally_NK: np.ndarray | sparse.csr_array) -> np.ndarray:
        """The sum of a tally over the split as it is, and then over each copy."""
        by_block = self._membership @ tally_NK
        return self._weights @ (by_block.toarray() if sparse.issparse(by_block) else by_block)
