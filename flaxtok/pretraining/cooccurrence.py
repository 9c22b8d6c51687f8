"""Word vectors from the tokens that occur near each other in the training rows.

They factorize the positive pointwise mutual information (PPMI), as in Levy et al. (2015).

Axes: V vocabulary, C contexts, K components, N text tokens of some rows, end to end.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd

from flaxtok.packing.store import TokenStore
from flaxtok.pretraining.order import rows_at

# A narrower window gave a lower masked LM loss, and a wider one better classifiers.
WINDOW = 5
# These two bound the time and the memory, whatever the sizes of the corpus and the model.
MOST_TOKENS = 2**24
_MOST_COMPONENTS = 256
_TOKENS_PER_CHUNK = 2**20
_FEWEST_PAIRS = 5 * 2 * WINDOW
_CONTEXT_SMOOTHING = 0.75

Chunk = tuple[NDArray[np.integer], NDArray[np.integer]]
"""Text tokens, and the number of each one's piece."""


def word_vectors(
    text: Iterable[Chunk], vocab_size: int, width: int = _MOST_COMPONENTS
) -> NDArray[np.float32]:
    """[V, K] with K at most `width`. A row has length 1, or is 0 if its token is too rare."""
    counts_VV = pair_counts(text, vocab_size)
    is_known_V = counts_VV.sum(axis=1) >= _FEWEST_PAIRS
    return factorized(positive_pmi(counts_VV), is_known_V, width)


def factorized(
    matrix_VC: scipy.sparse.csr_array | NDArray[np.floating],
    is_known_V: NDArray[np.bool_],
    width: int,
    power: float = 0.5,
) -> NDArray[np.float32]:
    """The rows' main components, weighted by this `power` of their singular values.

    The known rows are centred and have length 1. The others are 0.
    """
    components = min(width, _MOST_COMPONENTS, *matrix_VC.shape)
    if is_known_V.sum() < 2:
        return np.zeros((len(is_known_V), components), np.float32)
    left_VK, values_K, _ = randomized_svd(
        matrix_VC, components, n_oversamples=components, n_iter=2, random_state=0
    )
    vectors_VK = left_VK * values_K**power
    vectors_VK -= vectors_VK[is_known_V].mean(axis=0)
    vectors_VK /= np.linalg.norm(vectors_VK, axis=1, keepdims=True) + 1e-9
    return same_on_all_hosts(vectors_VK * is_known_V[:, None])


def same_on_all_hosts(array: NDArray[np.floating]) -> NDArray[np.float32]:
    """The last bits of a float64 result depend on the host's BLAS and its threads."""
    return array.astype(np.float16).astype(np.float32)


def sampled_text(store: TokenStore) -> Iterator[Chunk]:
    """The text of the training rows.

    Of a large corpus it reads a fixed sample, in which each corpus of a mix has its share.
    """
    tokenizer = store.tokenizer
    row_count = min(store.rows("train"), MOST_TOKENS // store.max_length)
    indices = np.sort(rows_at(np.arange(row_count), store.corpora("train"), 0))
    rows_per_chunk = _TOKENS_PER_CHUNK // store.max_length
    for first in range(0, row_count, rows_per_chunk):
        ids = store.read("train", indices[first : first + rows_per_chunk])[0].ravel()
        is_text = ~np.isin(ids, list(tokenizer.special_ids))
        yield ids[is_text], np.cumsum(ids == tokenizer.cls_id)[is_text] - 1


def pair_counts(text: Iterable[Chunk], size: int) -> scipy.sparse.csr_array:
    """How often two text tokens of a piece stand within `WINDOW` of each other, in either order."""
    counts_VV = scipy.sparse.csr_array((size, size))
    for ids_N, pieces_N in text:
        for distance in range(1, WINDOW + 1):
            in_one_piece = pieces_N[:-distance] == pieces_N[distance:]
            pairs = ids_N[:-distance][in_one_piece], ids_N[distance:][in_one_piece]
            counts_VV += scipy.sparse.csr_array((np.ones(len(pairs[0])), pairs), (size, size))
    return counts_VV + counts_VV.T


def positive_pmi(counts_VC: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    """The contexts' counts are smoothed, since PMI overrates rare contexts."""
    totals_V = counts_VC.sum(axis=1)
    contexts_C = counts_VC.sum(axis=0) ** _CONTEXT_SMOOTHING
    contexts_C /= max(1, contexts_C.sum())
    pairs = counts_VC.tocoo()
    pmi = np.log(pairs.data / totals_V[pairs.row] / contexts_C[pairs.col])
    kept = pmi > 0
    return scipy.sparse.csr_array((pmi[kept], (pairs.row[kept], pairs.col[kept])), counts_VC.shape)
