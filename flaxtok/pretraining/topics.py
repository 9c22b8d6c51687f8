"""A second objective: the mean of a text's states should point at the text's topic.

Masked LM trains single positions, and a brief run learns mostly grammar. The mean, which a
classifier reads, then says little about the subject. Co-occurrence counts give each text a topic
vector cheaply, and the encoder is trained to predict it.

Axes: V vocabulary, C contexts, K components, S pieces, B rows, P picked columns, D width.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.typing import NDArray

from flaxtok.model.batch import Batch
from flaxtok.model.heads import mean_of_pieces
from flaxtok.packing.store import TokenStore
from flaxtok.pretraining.cooccurrence import (
    factorized,
    positive_pmi,
    same_on_all_hosts,
    sampled_text,
)

# Tokens times contexts. It bounds the time and the memory, whatever the vocabulary.
MOST_PAIRS = 2**25
_FEWEST_PIECES = 5
# Added to every count of pieces, so that the rarest tokens, with the least sure vectors, do not
# get the most weight.
_IDF_SMOOTHING = 50


class Topics(NamedTuple):
    vectors_VK: NDArray[np.float32]
    """From the tokens that share a piece. A row has length 1, or is 0 if its token is too rare."""
    pieces_V: NDArray[np.floating]
    """The number of pieces that hold each token."""
    pieces: int


def count_topics(store: TokenStore, width: int) -> Topics:
    holds_SV = _tokens_of_pieces(store)
    pieces_V = holds_SV.sum(axis=0)
    pmi_VC = positive_pmi(shared_pieces(holds_SV)).toarray()
    vectors_VK = factorized(pmi_VC, pieces_V >= _FEWEST_PIECES, width)
    return Topics(vectors_VK, pieces_V, holds_SV.shape[0])


def _tokens_of_pieces(store: TokenStore) -> scipy.sparse.csr_array:
    chunks = []
    for ids_N, pieces_N in sampled_text(store):
        shape = pieces_N.max(initial=0) + 1, store.tokenizer.vocab_size
        places = pieces_N.astype(np.int32), ids_N.astype(np.int32)
        chunks.append(scipy.sparse.csr_array((np.ones(len(ids_N)), places), shape).sign())
    return scipy.sparse.vstack(chunks, format="csr")


def shared_pieces(holds_SV: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    """[V, C]: the pieces that a token shares with each of the commonest tokens, but for itself."""
    by_frequency_V = np.argsort(-holds_SV.sum(axis=0), kind="stable")
    contexts_C = by_frequency_V[: MOST_PAIRS // holds_SV.shape[1]]
    counts_VC = (holds_SV.T @ holds_SV[:, contexts_C]).toarray()
    counts_VC[contexts_C, np.arange(len(contexts_C))] = 0
    return scipy.sparse.csr_array(counts_VC)


def with_topics(vectors_VK: NDArray[np.float32], topics: Topics, width: int) -> NDArray[np.float32]:
    """Word vectors that also hold the topics, which a rare token would have no time to learn."""
    both_VC = np.hstack([vectors_VK, topics.vectors_VK], dtype=np.float64)
    return factorized(both_VC, np.count_nonzero(both_VC, axis=1) > 0, width, power=1)


def topic_targets(topics: Topics, table_VD: NDArray[np.float32]) -> NDArray[np.float32]:
    """[V, D]: what each token adds to a text's topic, weighted by inverse document frequency."""
    vectors_VK, pieces_V = topics.vectors_VK.astype(np.float64), topics.pieces_V
    # Turned to lie nearest to the word table, so that the encoder starts close to its target.
    rotation_KD, _ = scipy.linalg.polar(vectors_VK.T @ table_VD)
    idf_V = np.log((topics.pieces + _IDF_SMOOTHING) / (pieces_V + _IDF_SMOOTHING))
    targets_VD = vectors_VK @ rotation_KD * idf_V[:, None]
    # What all texts have in common is no topic.
    targets_VD -= pieces_V @ targets_VD / max(1, pieces_V.sum())
    return same_on_all_hosts(targets_VD * vectors_VK.any(axis=1, keepdims=True))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class TopicLoss:
    """The cosine distance of a piece's vector from its topic, once for each of its picks."""

    targets_VD: NDArray[np.float32]
    weight: float = dataclasses.field(metadata={"static": True})

    def __call__(self, texts_BPD: jax.Array, batch: Batch) -> jax.Array:
        tokens_BTD = jnp.asarray(self.targets_VD)[batch["ids_BT"]]
        topics_BPD = mean_of_pieces(tokens_BTD, batch["segments_BT"], batch["picks_BP"])
        squares_BP = (texts_BPD**2).sum(-1) * (topics_BPD**2).sum(-1)
        # A piece without a known token has no topic, and so gives no gradient.
        cosines_BP = (texts_BPD * topics_BPD).sum(-1) * jax.lax.rsqrt(squares_BP + 1e-6)
        return self.weight * ((1 - cosines_BP) * batch["weights_BP"]).sum()
