"""Which stored row comes at each position of a run: a function of the seed."""

import functools
import math
from collections.abc import Sequence

import numpy as np

_ROUNDS = 6


def rows_at(positions_B: np.ndarray, corpora: Sequence[tuple[int, float]], seed: int) -> np.ndarray:
    """The rows at these positions, for corpora of (row count, share) stored one after another.

    Each corpus takes its share of every stretch of positions, and goes through all of its rows,
    in a new order each time, before it repeats one.
    """
    corpus_B, turn_B = _interleave(positions_B, [share for _, share in corpora])
    sizes = np.array([size for size, _ in corpora], np.uint64)
    sides = np.array([math.isqrt(size - 1) + 1 for size, _ in corpora], np.uint64)
    keys = np.random.SeedSequence(seed).generate_state(len(corpora), np.uint64)
    epoch_B, index_B = np.divmod(turn_B.astype(np.uint64), sizes[corpus_B])
    key_B = _scramble(keys[corpus_B] + epoch_B)
    shuffled_B = _permute(index_B, sizes[corpus_B], sides[corpus_B], key_B)
    return (shuffled_B + (np.cumsum(sizes) - sizes)[corpus_B]).astype(np.int64)


class TextOrder:
    """As `rows_at`, but an epoch is sorted by a hash of the stretch of text that each row is from.

    So packs of one corpus go through its text in one order, whatever their tokenizers.
    """

    def __init__(self, stretches_N: np.ndarray, corpora: Sequence[tuple[int, float]], seed: int):
        self._stretches_N = stretches_N
        self._shares = [share for _, share in corpora]
        self._sizes = np.array([size for size, _ in corpora])
        self._keys = np.random.SeedSequence(seed).generate_state(len(corpora), np.uint64)
        # A batch can straddle two epochs of each corpus.
        self._epoch = functools.lru_cache(2 * len(corpora))(self._sorted_rows)

    def __call__(self, positions_B: np.ndarray) -> np.ndarray:
        corpus_B, turn_B = _interleave(positions_B, self._shares)
        epoch_B, index_B = np.divmod(turn_B, self._sizes[corpus_B])
        rows_B = np.empty(len(positions_B), np.int64)
        for corpus, epoch in sorted(set(zip(corpus_B.tolist(), epoch_B.tolist(), strict=True))):
            is_in_B = (corpus_B == corpus) & (epoch_B == epoch)
            rows_B[is_in_B] = self._epoch(corpus, epoch)[index_B[is_in_B]]
        return rows_B

    def _sorted_rows(self, corpus: int, epoch: int) -> np.ndarray:
        first = self._sizes[:corpus].sum()
        stretches_N = self._stretches_N[first : first + self._sizes[corpus]]
        key = _scramble(self._keys[corpus : corpus + 1] + epoch)
        return first + np.argsort(_scramble(key + stretches_N), kind="stable")


def _interleave(positions_B: np.ndarray, shares: list[float]) -> tuple[np.ndarray, np.ndarray]:
    """Each position's corpus, and how many earlier positions that corpus had.

    Of n positions the first corpus takes floor(n * share); the others divide the rest likewise.
    """
    corpus_B = np.zeros(len(positions_B), np.intp)
    turn_B = positions_B.astype(np.int64)
    for corpus, share in enumerate(shares[:-1]):
        is_undecided_B = corpus_B == corpus
        of_the_rest = share / sum(shares[corpus:])
        taken_B = (turn_B * of_the_rest).astype(np.int64)
        taken_after_B = ((turn_B + 1) * of_the_rest).astype(np.int64)
        takes_B = is_undecided_B & (taken_after_B != taken_B)
        passes_B = is_undecided_B & ~takes_B
        turn_B = np.where(takes_B, taken_B, turn_B)
        turn_B = np.where(passes_B, turn_B - taken_B, turn_B)
        corpus_B += passes_B
    return corpus_B, turn_B


def _permute(
    index_B: np.ndarray, size_B: np.ndarray, side_B: np.ndarray, key_B: np.ndarray
) -> np.ndarray:
    """A Feistel network on a square of `side`², applied again until it lands below `size`."""
    left_B, right_B = np.divmod(index_B, side_B)
    for round_number in range(_ROUNDS):
        noise_B = _scramble(key_B + (round_number << 32) + right_B) >> 1
        left_B, right_B = right_B, (left_B + noise_B) % side_B
    result_B = left_B * side_B + right_B
    out = result_B >= size_B
    if out.any():
        result_B[out] = _permute(result_B[out], size_B[out], side_B[out], key_B[out])
    return result_B


def _scramble(values: np.ndarray) -> np.ndarray:
    """The output function of SplitMix64."""
    values = (values ^ (values >> 30)) * 0xBF58476D1CE4E5B9
    values = (values ^ (values >> 27)) * 0x94D049BB133111EB
    return values ^ (values >> 31)
